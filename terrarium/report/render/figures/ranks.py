"""Each optimizer's rank under several budgets or models."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from terrarium.report.analysis.analysis import Analysis
from terrarium.report.analysis.colours import Style
from terrarium.report.render.figures.canvas import Canvas
from terrarium.report.render.figures.chart import GRID_COLOUR
from terrarium.report.render.figures.lines import (
    build_legend_entries,
    create_curve_panels,
    estimate_title_length,
    get_line_style,
)


def draw_ranks_by_budget(study: Analysis, canvas: Canvas) -> list[Axes]:
    if not study.smaller:
        return []
    styles = {name: study.styles[name] for name in canvas.optimizers}
    return draw_ranks(canvas, study.budgets, styles, "budget")


def draw_ranks(
    canvas: Canvas, leaderboards: pd.DataFrame, styles: dict[str, Style], column: str
) -> list[Axes]:
    """Draw each optimizer's rank against `column`, which labels the concatenated `leaderboards`."""
    settings = list(leaderboards[column].unique())
    ranks = leaderboards.pivot(index="optimizer", columns=column, values="rank").reindex(columns=settings)
    names = [name for name in styles if name in ranks.index and ranks.loc[name].notna().any()]
    if not names:
        return []
    caption = "Each optimizer's place on each leaderboard. A change of place may be chance."
    (axes,) = create_curve_panels(
        canvas, f"Rank against {column}", caption, build_legend_entries(canvas, styles, names)
    )
    for name in names:
        axes.plot(ranks.loc[name].to_numpy(float), **get_line_style(canvas, styles[name]))
    max_length = max(6, estimate_title_length(canvas, axes) // len(settings) - 2)
    labels = [textwrap.fill(canvas.format_label(setting, 2 * max_length), max_length) for setting in settings]
    axes.set_xticks(range(len(settings)), labels)
    axes.set(xlim=(-0.5, len(settings) - 0.5), ylim=(ranks.max().max() + 0.5, 0.5), ylabel="rank")
    axes.yaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.grid(axis="y", color=GRID_COLOUR)
    axes.spines["left"].set_visible(False)
    return [axes]
