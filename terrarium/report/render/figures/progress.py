"""Figures of the running best score against spend."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from terrarium._util.formatting import format_count, format_list
from terrarium.errors import UsageError
from terrarium.report.analysis import curves
from terrarium.report.analysis.analysis import Analysis
from terrarium.report.data.grid import Grid
from terrarium.report.render.figures import lines
from terrarium.report.render.figures.canvas import Canvas, LegendEntries
from terrarium.report.render.figures.chart import MUTED_COLOUR
from terrarium.stats.inference import Array

SAMPLE_COUNT = 200
MAX_TASK_PANELS = 12
CURVE_CAPTION = (
    "A curve fades once half of its runs have ended, and stops with the last. A star is a plateau: "
    "the curve has made 95% of its gain, and most runs searched on."
)


def draw_plateau(
    study: Analysis, canvas: Canvas, against: Sequence[str] | str = (), bands: bool | None = None
) -> list[Axes]:
    """Draw the mean over anchored tasks, with a panel for each resource in `against`."""
    grid, records = study.select_grid(canvas.optimizers), study.records
    if not records.has_curves:
        return []
    if not grid.anchored.any():
        first = _select_resources(study, against, [records.resource])[0]
        return draw_plateau_by_task(study, canvas, grid.tasks[:MAX_TASK_PANELS], first, bands)
    one_panel = canvas.compact and len(canvas.user_axes) < 2
    resources = _select_resources(study, against, [records.resource] if one_panel else records.resources)
    plotter, tasks = CurvePlotter(study, grid, canvas, bands), int(grid.anchored.sum())
    caption = (
        f"Mean selection score on {study.scale_name}, over {format_count(tasks, 'task')}. {CURVE_CAPTION}"
    )
    if tasks > 1 and plotter.has_bands:
        caption += (
            f" Bands{plotter.band_caption} are one standard error, with each task's difficulty taken out."
        )
    all_axes = lines.create_curve_panels(
        canvas, "Best so far against spend", caption, plotter.build_legend_entries(), len(resources)
    )
    points = curves.select_run_points(study.curves, grid.runs)
    runs = grid.runs[grid.runs["task"].isin(np.array(grid.tasks)[grid.anchored])]
    for axes, resource in zip(all_axes, resources, strict=True):
        spends = plotter.sample_spends(resource)
        values = np.nan_to_num(curves.sample_curves(points, len(grid.runs), resource, spends, "scaled"))
        by_task = _aggregate_by_task(grid, values)[:, grid.anchored]
        means, errors = by_task.mean(axis=1), _compute_within_task_error(by_task)
        for name in canvas.optimizers:
            mean, error = (rows[grid.optimizers.index(name)] for rows in (means, errors))
            optimizer_runs = runs[runs["optimizer"] == name]
            plotter.draw(axes, name, optimizer_runs, resource, spends, mean, (mean - error, mean + error))
        lines.configure_spend_axis(axes, resource, spends[-1])
        if axes.bbox.x0 == all_axes[0].bbox.x0:
            axes.set_ylabel("score")
    return all_axes


def draw_plateau_by_task(
    study: Analysis,
    canvas: Canvas,
    tasks: Sequence[str] | str = (),
    against: str = "",
    bands: bool | None = None,
) -> list[Axes]:
    """Draw a panel of unscaled scores for each of `tasks`."""
    grid = study.select_grid(canvas.optimizers)
    if not study.records.has_curves:
        return []
    tasks = select_tasks(tasks, grid.tasks)
    resource, plotter = _select_resource(study, against), CurvePlotter(study, grid, canvas, bands)
    caption = f"Selection score in each task's own units. {CURVE_CAPTION}"
    if grid.scores.shape[-1] > 1:
        caption += " Lines are means over seeds."
        if plotter.has_bands:
            caption += f" Bands{plotter.band_caption} run from the lowest seed to the highest."
    title = "Best so far on each task"
    all_axes = lines.create_curve_panels(
        canvas, title, caption, plotter.build_legend_entries(), len(tasks), title_lines=1
    )
    runs = grid.runs[grid.runs["task"].isin(tasks)].reset_index(drop=True)
    spends = plotter.sample_spends(resource)
    values = curves.sample_curves(
        curves.select_run_points(study.curves, runs), len(runs), resource, spends, "score"
    )
    rows, spent = runs.groupby(["task", "optimizer"]).indices, runs[[resource, "proposals"]]
    for axes, task in zip(all_axes, tasks, strict=True):
        for name in canvas.optimizers:
            seeds, optimizer_runs = values[rows[task, name]], spent.take(np.asarray(rows[task, name]))
            band = seeds.min(axis=0), seeds.max(axis=0)
            plotter.draw(axes, name, optimizer_runs, resource, spends, seeds.mean(axis=0), band)
        lines.set_panel_title(
            canvas, axes, canvas.format_label(task, lines.estimate_title_length(canvas, axes))
        )
        lines.configure_spend_axis(axes, resource, spends[-1])
    return all_axes


def draw_targets(study: Analysis, canvas: Canvas, against: str = "") -> list[Axes]:
    """Draw the fraction of targets reached. Tasks without anchors are included."""
    grid = study.select_grid(canvas.optimizers)
    if not study.records.has_curves:
        return []
    resource, plotter = _select_resource(study, against), CurvePlotter(study, grid, canvas, bands=False)
    points = curves.select_run_points(study.curves, grid.runs)
    points["reached"] = curves.compute_targets_reached(points)
    improved_tasks = points.loc[points["reached"].notna(), "task"].unique()
    if not len(improved_tasks):
        return []
    spends = plotter.sample_spends(resource)
    values = np.nan_to_num(curves.sample_curves(points, len(grid.runs), resource, spends, "reached"))
    shares = _aggregate_by_task(grid, values)[:, np.isin(grid.tasks, improved_tasks)].mean(axis=1)
    task_count = format_count(len(improved_tasks), "task")
    caption = (
        f"Ten targets on each of {task_count}, evenly spaced from the starting score to "
        f"the best that any run reached. {CURVE_CAPTION}"
    )
    (axes,) = lines.create_curve_panels(
        canvas, "Share of targets reached", caption, plotter.build_legend_entries()
    )
    runs = grid.runs[grid.runs["task"].isin(improved_tasks)]
    for name in canvas.optimizers:
        share = shares[grid.optimizers.index(name)]
        plotter.draw(axes, name, runs[runs["optimizer"] == name], resource, spends, share, (share, share))
    lines.configure_spend_axis(axes, resource, spends[-1])
    axes.set_ylim(bottom=-0.01)
    axes.set_ylabel("targets reached", labelpad=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return [axes]


class CurvePlotter:
    """Draws one figure's curves, each up to the maximum spend of its runs."""

    def __init__(self, study: Analysis, grid: Grid, canvas: Canvas, bands: bool | None) -> None:
        self.study, self.grid, self.canvas = study, grid, canvas
        show_bands = len(canvas.optimizers) <= curves.MAX_BANDS if bands is None else bands
        self.band_alpha = min(0.18, 0.8 / len(canvas.optimizers)) if show_bands else 0
        # Default-size figures include transparent bands, which the page reveals for highlighted optimizers.
        self.has_bands = show_bands or (bands is None and not canvas.compact)
        self.band_caption = "" if show_bands else ", which the page shows for chosen optimizers,"
        self.star_style: dict[str, Any] = {
            "marker": "*",
            "markersize": 8 if canvas.compact else 11,
            "markeredgecolor": "white",
            "markeredgewidth": 0.4,
        }

    def build_legend_entries(self) -> LegendEntries:
        star = Line2D([], [], color=MUTED_COLOUR, linestyle="", **self.star_style)
        return [
            *lines.build_legend_entries(self.canvas, self.study.styles, self.canvas.optimizers),
            ("plateau", star),
        ]

    def sample_spends(self, resource: str) -> Array:
        runs, horizon = self.grid.runs, self.study.records.get_horizon(resource)
        max_spend = runs.loc[runs["optimizer"].isin(self.canvas.optimizers), resource].max()
        return np.linspace(0, max_spend if 0 < max_spend < 0.8 * horizon else horizon, SAMPLE_COUNT + 1)

    def draw(
        self,
        axes: Axes,
        name: str,
        runs: pd.DataFrame,
        resource: str,
        spends: Array,
        curve: Array,
        band: tuple[Array, Array],
    ) -> None:
        canvas, final_spends = self.canvas, runs[resource].to_numpy(float)
        length = int(np.searchsorted(spends * (1 + 1e-9), final_spends.max())) + 1
        spends = np.minimum(spends[:length], final_spends.max())
        curve, low, high = (values[:length] for values in (curve, *band))
        step = curves.find_plateau_step(spends, curve, final_spends, runs["proposals"].to_numpy())

        style = lines.get_line_style(canvas, self.study.styles[name]) | {"drawstyle": "steps-post"}
        colour = style["color"]
        change_points = _find_change_points(curve)
        x, y = spends[change_points], curve[change_points]
        majority_spend = curves.compute_majority_spend(final_spends)
        fades = majority_spend < final_spends.max()

        # An opaque line up to `majority_spend` carries the plateau marker. A second line is the full curve.
        if fades or step is not None:
            solid_count = int(np.searchsorted(x, majority_spend, side="right"))
            marked = [] if step is None else [int(np.searchsorted(change_points, step))]
            solid_style: dict[str, Any] = (
                style | self.star_style | {"markerfacecolor": colour, "markevery": marked}
            )
            solid_points = (
                np.append(x[:solid_count], majority_spend),
                np.append(y[:solid_count], y[solid_count - 1]),
            )
            axes.add_line(Line2D(*solid_points, gid=canvas.make_element_id(name, "solid"), **solid_style))
        full_style: dict[str, Any] = style | {"color": (colour, 0.35 if fades else 1), "markevery": [-1]}
        axes.add_line(
            Line2D(
                x, y, label=canvas.format_label(name), gid=canvas.make_element_id(name, "line"), **full_style
            )
        )

        if self.has_bands and (high > low).any():
            change_points = _find_change_points(low, high)
            fill: dict[str, Any] = {
                "facecolor": (colour, self.band_alpha),
                "linewidth": 0,
                "gid": canvas.make_element_id(name, "band"),
            }
            axes.fill_between(
                spends[change_points], low[change_points], high[change_points], step="post", **fill
            )


def _find_change_points(*rows: Array) -> np.ndarray:
    """Return the first and last index, and each at which a row changes. Omitting others shrinks the files."""
    changes = np.diff(np.nan_to_num(rows, nan=np.finfo(float).min / 4), axis=1).any(axis=0)
    return np.union1d(np.flatnonzero(changes) + 1, [0, len(rows[0]) - 1])


def select_tasks(requested: Sequence[str] | str, known_tasks: list[str]) -> list[str]:
    tasks = [requested] if isinstance(requested, str) else list(requested) or known_tasks
    if unknown := [task for task in tasks if task not in known_tasks]:
        raise UsageError(f"tasks: {unknown[0]!r} is not among the compared tasks: {format_list(known_tasks)}")
    return tasks


def _select_resources(study: Analysis, against: Sequence[str] | str, default: list[str]) -> list[str]:
    requested = [against] if against and isinstance(against, str) else list(against)
    if unknown := [name for name in requested if name not in study.records.resources]:
        resources = ", ".join(study.records.resources)
        raise UsageError(f"against={unknown[0]!r} has no recorded spend; choose from {resources}")
    return requested or default or ["evals"]


def _select_resource(study: Analysis, against: str) -> str:
    resource, *others = _select_resources(study, against, [study.records.resource])
    if others:
        raise UsageError(f"against={against!r} is invalid: expected a single resource for this figure")
    return resource


def _aggregate_by_task(grid: Grid, values: Array) -> Array:
    """Average runs x spends over seeds, into optimizers x tasks x spends."""
    keys = [grid.runs[name].to_numpy() for name in ("optimizer", "task")]
    order = pd.MultiIndex.from_product([grid.optimizers, grid.tasks])
    means = pd.DataFrame(values).groupby(keys).mean().reindex(order)
    return means.to_numpy().reshape(len(grid.optimizers), len(grid.tasks), -1)


def _compute_within_task_error(values: Array) -> Array:
    """Return the standard error after removing each task's mean, which shifts all curves equally."""
    optimizers, tasks, _ = values.shape
    if tasks < 2:
        return np.zeros_like(values[:, 0])
    if optimizers > 1:
        values = (values - values.mean(axis=0)) * math.sqrt(optimizers / (optimizers - 1))
    return np.asarray(values.std(axis=1, ddof=1) / math.sqrt(tasks))
