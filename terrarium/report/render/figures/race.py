"""The figure of the interim results of an `until=decided` sweep."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from terrarium.report.analysis.analysis import Analysis
from terrarium.report.render.figures.canvas import Canvas
from terrarium.report.render.figures.chart import GRID_COLOUR, MUTED_COLOUR, TEXT_COLOUR
from terrarium.report.render.figures.lines import build_legend_entries, create_curve_panels, get_line_style


def draw_race(study: Analysis, canvas: Canvas) -> list[Axes]:
    """Draw each optimizer's mean difference from the leader, after each block that it ran."""
    state = study.sequential_state
    if not state or not state.leader:
        return []
    design, leader = state.design, state.leader
    names = [name for name in canvas.optimizers if state.blocks.get(name)]
    caption = f"Each optimizer's mean difference from {canvas.format_label(leader)}, after each block. "
    caption += "A cross marks where one was stopped, being behind." if state.stopped_early else ""
    if design.margin:
        caption += (
            " The dotted line is the margin: the sweep must show that no rival's true mean is above it."
        )
    (axes,) = create_curve_panels(
        canvas, "The race", caption, build_legend_entries(canvas, study.styles, names)
    )
    differences = state.scores - state.scores[design.optimizers.index(leader)]
    for name in names:
        ends = np.array(design.rule.ends[: state.blocks[name]])
        means = differences[design.optimizers.index(name)].cumsum()[ends - 1] / ends
        unit_counts = [design.count_units(blocks + 1) for blocks in range(len(ends))]
        style = get_line_style(canvas, study.styles[name])
        axes.plot(unit_counts, means, markevery=1 + len(ends) // 25, **style)
        if name in state.stopped_early:
            size = 2.2 * style["markersize"]
            axes.plot(
                unit_counts[-1], means[-1], "x", color=TEXT_COLOUR, markersize=size, markeredgewidth=size / 9
            )
    if design.margin:
        axes.axhline(design.margin, color=MUTED_COLOUR, linestyle=":", linewidth=1)
    axes.set_xlim(left=0)
    axes.set_xlabel(f"{design.unit[1]} run, of at most {design.count_units(len(design.rule.ends))}")
    axes.set_ylabel(f"points from the {'challenger' if design.challenger else 'leader'}")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=GRID_COLOUR)
    axes.spines["left"].set_visible(False)
    return [axes]
