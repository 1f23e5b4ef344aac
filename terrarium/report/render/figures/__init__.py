"""The report's figures. Each function in `FIGURES` returns its axes, or an empty list if it has no data."""

from collections.abc import Callable, Iterator
from inspect import signature
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from terrarium.errors import UsageError
from terrarium.report.analysis.analysis import Analysis
from terrarium.report.analysis.colours import Style
from terrarium.report.analysis.curves import MAX_BANDS
from terrarium.report.render.figures import handoffs, progress, race, ranks, scores
from terrarium.report.render.figures.canvas import COLUMN_WIDTH, PAGE_WIDTH, Canvas, FigureTooSmallError
from terrarium.report.render.figures.chart import Chart, use_style

TASKS_PER_SHEET = 30

FIGURES: dict[str, Callable[..., list[Axes]]] = {
    "leaderboard": scores.draw_leaderboard,
    "scores": scores.draw_heat_map,
    "plateau": progress.draw_plateau,
    "targets": progress.draw_targets,
    "breakthroughs": handoffs.draw_breakthrough_matrix,
    "forks": handoffs.draw_forks,
    "race": race.draw_race,
    "ranks": ranks.draw_ranks_by_budget,
    "plateau-tasks": progress.draw_plateau_by_task,
}


def draw_figure(study: Analysis, name: str, **options: Any) -> Figure | None:
    """Draw the figure `name`. Return a `Chart`, the figure of the `ax` option, or None without data."""
    if name not in FIGURES:
        raise UsageError(f"figure name {name!r} is unknown; choose from {', '.join(FIGURES)}")
    common_options = list(signature(Canvas).parameters)[1:]
    known_options = common_options + list(signature(FIGURES[name]).parameters)[2:]
    if unknown := [option for option in options if option not in known_options]:
        raise UsageError(
            f"figure {name!r} has no option {unknown[0]!r}: expected one of {', '.join(known_options)}"
        )
    if not study.grid.tasks:
        return None
    canvas = Canvas(study, **{option: options.pop(option) for option in common_options if option in options})
    return _draw_with_style(canvas, lambda: FIGURES[name](study, canvas, **options))


def draw_side_by_side(
    first: Analysis, leaderboards: pd.DataFrame, styles: dict[str, Style], options: dict[str, Any]
) -> Figure | None:
    if unknown := options.keys() - {"title", "figsize", "ax", "legend"}:
        raise UsageError(
            f"this figure has no option {min(unknown)!r}: expected one of title, figsize, ax, legend"
        )
    canvas = Canvas(first, **options)
    return _draw_with_style(canvas, lambda: ranks.draw_ranks(canvas, leaderboards, styles, "sweep"))


def _draw_with_style(canvas: Canvas, draw_axes: Callable[[], list[Axes]]) -> Figure | None:
    with use_style(canvas.font_size):
        all_axes = draw_axes()
        if all_axes and canvas.user_axes and canvas.title:
            canvas.add_title_to_user_axes()
    return all_axes[0].figure.figure if all_axes else None


def draw_all(study: Analysis) -> Iterator[tuple[str, Chart]]:
    for file, name, options in _list_figure_jobs(study):
        if isinstance(chart := draw_figure(study, name, **options), Chart):
            yield file, chart


def draw_for_paper(study: Analysis) -> Iterator[tuple[str, Chart]]:
    """Yield each figure at `COLUMN_WIDTH`, or at `PAGE_WIDTH` if a column is too narrow for it."""
    for file, name, options in _list_figure_jobs(study):
        panel_count = len(options.get("tasks", study.grid.tasks)) if name == "plateau-tasks" else 1
        is_wide_heat_map = name == "scores" and len(study.grid.optimizers) > 20
        width = PAGE_WIDTH if panel_count > progress.MAX_TASK_PANELS or is_wide_heat_map else COLUMN_WIDTH
        try:
            chart = draw_figure(study, name, figsize=width, **options)
        except FigureTooSmallError:
            chart = draw_figure(study, name, figsize=PAGE_WIDTH, **options)
        if isinstance(chart, Chart):
            yield file, chart


def _list_figure_jobs(study: Analysis) -> list[tuple[str, str, dict[str, Any]]]:
    """Return (file name, figure name, options) for each figure file."""
    tasks = study.grid.tasks
    jobs: list[tuple[str, str, dict[str, Any]]] = [(name, name, {}) for name in FIGURES]
    if len(tasks) > TASKS_PER_SHEET:
        name = jobs.pop()[0]
        # These sheets are not on the page, so they need no transparent bands.
        bands = len(study.grid.optimizers) <= MAX_BANDS
        for sheet, start in enumerate(range(0, len(tasks), TASKS_PER_SHEET), 1):
            options = {"tasks": tasks[start : start + TASKS_PER_SHEET], "bands": bands}
            jobs.append((f"{name}-{sheet}", name, options))
    if len(study.contender_grid.runs) and len(study.contenders) < len(study.grid.optimizers):
        jobs.append(("plateau-contenders", "plateau", {"optimizers": study.contenders}))
    return jobs
