"""Panels, line styles and the spend axis, shared by the figures of score against spend."""

import math
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from terrarium._util.formatting import SPEND_NAMES, format_spend
from terrarium.report.analysis.colours import Style
from terrarium.report.render.figures.canvas import Canvas, LegendEntries, Margins, get_size_inches
from terrarium.report.render.figures.chart import GRID_COLOUR

# The default (width, height) of a panel in inches, by column count.
PANEL_SIZES = {1: (6.2, 3.6), 2: (4.1, 2.8), 3: (3.1, 2.8), 4: (2.2, 1.6), 5: (2.2, 1.6)}
MIN_PANEL_WIDTH = 1.35


def create_curve_panels(
    canvas: Canvas,
    title: str,
    caption: str,
    legend_entries: LegendEntries,
    panel_count: int = 1,
    *,
    title_lines: int = 0,
) -> list[Axes]:
    """Return `panel_count` axes for curves, each with a top margin for `title_lines` lines of title."""
    columns = panel_count if panel_count <= 3 else min(5, math.ceil(math.sqrt(panel_count)))
    size, em = PANEL_SIZES[columns], canvas.em
    margins = Margins(
        4.4 * em, (0.6 + 1.25 * title_lines) * em, 1.2 * em, (3.2 if canvas.compact else 4) * em
    )
    if canvas.compact:
        # Up to three panels are more legible stacked vertically than at half a column's width.
        min_width = MIN_PANEL_WIDTH * (1.5 if panel_count <= 3 else 1)
        columns = max(1, min(panel_count, int(canvas.width / min_width)))
        columns = math.ceil(panel_count / math.ceil(panel_count / columns))
        width = canvas.width / columns - margins.left - margins.right
        aspect_ratio = 0.66 if panel_count == 1 else 0.5
        size = (width, min(max(aspect_ratio * width, 0.85), 2.8))
    return canvas.create_panels(title, caption, size, margins, panel_count, columns, legend_entries)


def get_line_style(canvas: Canvas, style: Style) -> dict[str, Any]:
    scale = 0.7 if canvas.compact else 1
    return {
        "color": style.colour,
        "linewidth": 1.6 * scale,
        "linestyle": (0, (3, 1.4)) if style.omni else "-",
        "marker": style.marker,
        "markersize": 5.5 * scale,
        "markeredgewidth": scale,
        "markeredgecolor": style.colour,
        "markerfacecolor": "white" if style.omni else style.colour,
    }


def build_legend_entries(canvas: Canvas, styles: dict[str, Style], names: Iterable[str]) -> LegendEntries:
    return [(name, Line2D([], [], **get_line_style(canvas, styles[name]))) for name in names]


def set_panel_title(canvas: Canvas, axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", size=canvas.font_size, pad=canvas.font_size / 2)


def estimate_title_length(canvas: Canvas, axes: Axes) -> int:
    """Return the approximate number of characters that fit in the title of `axes`."""
    return max(8, int((get_size_inches(axes)[0] / canvas.em + 1) / 0.58))


def configure_spend_axis(axes: Axes, resource: str, horizon: float) -> None:
    def format_tick(value: float, _: object) -> str:
        if resource == "usd":
            return f"${value:.2f}" if 0 < round(value % 1, 9) == round(value % 1, 1) < 1 else f"${value:g}"
        if resource == "tokens" and value >= 1000:
            return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k"
        return f"{value:g}" if value < 100 else format_spend(resource, value)

    width, height = get_size_inches(axes)
    steps, is_integer = [1, 2, 2.5, 5, 10], resource in ("evals", "tokens")
    axes.autoscale_view(scalex=False)
    axes.set_xlim(-0.01 * horizon, 1.03 * horizon)
    axes.set_xlabel(SPEND_NAMES[resource])
    axes.xaxis.set_major_locator(MaxNLocator(4 if width > 1.6 else 3, steps=steps, integer=is_integer))
    axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
    axes.yaxis.set_major_locator(MaxNLocator(5 if height > 1.1 else 3, steps=steps))
    axes.grid(axis="y", color=GRID_COLOUR)
    axes.spines["left"].set_visible(False)
