"""The options that every figure takes, and the layout of its heading, legend and axes.

Margins are computed in inches instead of by constrained layout, which draws each figure twice. Figures also
need their final panel sizes before they are drawn, to choose tick counts, label lengths and number formats.
"""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from terrarium._util.formatting import format_list, make_printable
from terrarium.errors import UsageError
from terrarium.report.analysis.analysis import Analysis
from terrarium.report.render.figures.chart import MUTED_COLOUR, PAPER_FONT_SIZE, SCREEN_FONT_SIZE, Chart

COLUMN_WIDTH, PAGE_WIDTH, PAGE_HEIGHT = 3.3, 6.9, 8.2
MIN_PANEL_INCHES = 0.3
# Lengths are in units of the font size.
LEGEND_STYLE: dict[str, Any] = {
    "handlelength": 1.8,
    "handletextpad": 0.4,
    "columnspacing": 0.8,
    "labelspacing": 0.35,
    "borderpad": 0,
    "borderaxespad": 0,
}

LegendEntries = list[tuple[str, Line2D]]
"""The (name, handle) pairs of a legend."""


class FigureTooSmallError(UsageError):
    """The figure is too small for its labels."""


class Margins(NamedTuple):
    """The space around each panel for its labels, in inches."""

    left: float
    above: float
    right: float
    below: float


class Canvas:
    """Provides a figure's axes: those passed as `ax`, or those of a new `Chart`.

    With `figsize` or `ax` the figure is `compact`, for use in a paper: it has a smaller font, and no heading
    unless `title` is given.
    """

    def __init__(
        self,
        study: Analysis,
        *,
        optimizers: Iterable[str] | str | None = None,
        labels: Mapping[str, str] | None = None,
        title: str | None = None,
        figsize: Sequence[float] | float | None = None,
        ax: Axes | Iterable[Axes] | None = None,
        legend: bool = True,
    ) -> None:
        if figsize is not None and ax is not None:
            raise UsageError(f"figsize={figsize!r} conflicts with ax: expected one of them, not both")
        self.optimizers = _select_optimizers(study, optimizers)
        self.labels = study.validate_labels(labels)
        self.title, self.legend = title, legend
        self.width, self.height = _parse_figsize(figsize)
        self.user_axes = _parse_axes(ax)
        self.compact = bool(self.width or self.user_axes)
        if self.user_axes:
            self.width = sum(get_size_inches(axes)[0] for axes in self.user_axes)
        self.font_size = PAPER_FONT_SIZE if 0 < self.width < 8 else SCREEN_FONT_SIZE
        self.em = self.font_size / 72
        self.legend_font_size = self.font_size - 0.5
        self._optimizer_indices = {name: index for index, name in enumerate(study.styles)}
        self._element_count = 0

    def format_label(self, name: str, max_length: int = 0) -> str:
        """Return `labels[name]`, or `name` elided in the middle, since names often differ at the end."""
        if name in self.labels:
            return self.labels[name]
        name = make_printable(name)
        default_length = 22 if 0 < self.width < 5 else 32
        max_length = max_length or default_length
        if len(name) <= max_length:
            return name
        return f"{name[: max_length // 2 - 1]}\N{HORIZONTAL ELLIPSIS}{name[-max_length // 2 :]}"

    def measure_text_width(self, texts: Iterable[str], size: float = 0) -> float:
        lines = (line for text in texts for line in text.splitlines())
        return max(map(_measure_width_ems, lines), default=0) * (size or self.font_size) / 72

    def make_element_id(self, optimizer: str, part: str) -> str:
        """Return a unique SVG id for a `part` of the curve of `optimizer`. picker.js selects by these ids."""
        self._element_count += 1
        return f"optimizer{self._optimizer_indices[optimizer]}-{part}-{self._element_count}"

    def create_panels(
        self,
        title: str,
        caption: str,
        size: tuple[float, float],
        margins: Margins,
        panel_count: int = 1,
        columns: int = 1,
        legend_entries: LegendEntries | None = None,
        *,
        shrink: bool = True,
    ) -> list[Axes]:
        """Return `panel_count` axes in row-major order, each of `size` inches unless `figsize` overrides it.

        With `shrink`, a compact figure with no explicit height is limited to `PAGE_HEIGHT` where possible.
        """
        legend_entries = legend_entries if legend_entries and self.legend else []
        if self.user_axes:
            return self._prepare_user_axes(panel_count, legend_entries)
        rows, padding = math.ceil(panel_count / columns), 0.03 if self.compact else 0.2
        horizontal_margin, vertical_margin = margins.left + margins.right, margins.above + margins.below
        width = self.width or max(6.4, columns * (size[0] + horizontal_margin) + 2 * padding)
        available_width = width - 2 * padding

        texts, top = [], padding
        if self.title is not None:
            title = self.title
        elif self.compact:
            title = ""
        for text, style in (
            (title, {"size": self.font_size + (1 if self.compact else 3), "weight": "bold"}),
            ("" if self.compact else caption, {"size": 8.5, "color": MUTED_COLOUR}),
        ):
            points: Any = style["size"]
            characters_per_inch = 108 if "weight" in style else 130  # At a font size of one point.
            line_length = max(1, int(available_width * characters_per_inch / points))
            if lines := textwrap.wrap(text, line_length):
                texts.append((top, "\n".join(lines), style))
                top += (len(lines) * 1.3 + 0.5) * points / 72
        legend_top, legend_columns = top, self._count_legend_columns(legend_entries, available_width)
        if legend_entries:
            top += (math.ceil(len(legend_entries) / legend_columns) * 1.4 + 0.3) * self.em

        height = self.height or top + rows * (size[1] + vertical_margin) + padding
        if self.compact and not self.height and shrink:
            min_height = top + rows * (2 * MIN_PANEL_INCHES + vertical_margin) + padding
            height = min(height, max(PAGE_HEIGHT, min_height))
        panel_width = available_width / columns - horizontal_margin if self.compact else size[0]
        panel_height = (height - top - padding) / rows - vertical_margin
        if self.compact and min(panel_width, panel_height + 1e-9) < min(MIN_PANEL_INCHES, size[1]):
            raise FigureTooSmallError(
                f"figsize=({width:g}, {height:.3g}) is too small for this figure's labels; "
                "use a larger figsize, shorter labels, or fewer optimizers or panels"
            )

        chart = Chart(figsize=(width, height))
        chart.font_size, chart.caption = self.font_size, caption
        for y, text, style in texts:
            chart.text(padding / width, 1 - y / height, text, style, va="top", linespacing=1.3)
        if legend_entries:
            corner = (padding / width, 1 - legend_top / height)
            self._draw_legend(
                chart, legend_entries, loc="upper left", bbox_to_anchor=corner, ncols=legend_columns
            )
        all_axes = []
        for row, column in (divmod(index, columns) for index in range(panel_count)):
            left = padding + column * (panel_width + horizontal_margin) + margins.left
            bottom = height - top - row * (panel_height + vertical_margin) - margins.above - panel_height
            all_axes.append(
                chart.add_axes((left / width, bottom / height, panel_width / width, panel_height / height))
            )
        return all_axes

    def add_title_to_user_axes(self) -> None:
        """Draw `title` above the first of `user_axes`, and above that panel's existing title."""
        first = self.user_axes[0]
        text = "\n".join(filter(None, [self.title, first.get_title("left")]))
        text_top = max((annotation.get_window_extent().y1 for annotation in first.texts), default=0)
        pad = max(text_top - first.bbox.y1, 0) * 72 / first.figure.dpi + self.font_size / 2
        first.set_title(text, loc="left", size=self.font_size + 1, pad=pad)

    def _prepare_user_axes(self, panel_count: int, legend_entries: LegendEntries) -> list[Axes]:
        if len(self.user_axes) != panel_count:
            raise UsageError(
                f"this figure needs {panel_count} axes, one for each panel; ax has {len(self.user_axes)}"
            )
        for axes in self.user_axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_axisbelow(True)
            axes.tick_params(length=0, labelsize=self.font_size, colors=MUTED_COLOUR)
            for name in (axes.xaxis.label, axes.yaxis.label):
                name.set(size=self.font_size, color=MUTED_COLOUR)
        first = self.user_axes[0]
        figure: Any = first.figure
        if legend_entries:
            placement: dict[str, Any] = {"loc": "best"}
            # Only a layout engine reserves space for a legend outside the axes.
            if figure.figure.get_layout_engine():
                below_axes = first.transAxes + ScaledTranslation(0, -3.6 * self.em, figure.dpi_scale_trans)
                placement = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below_axes}
            self._draw_legend(
                first,
                legend_entries,
                ncols=self._count_legend_columns(legend_entries, get_size_inches(first)[0]),
                **placement,
            )
        return self.user_axes

    def _count_legend_columns(self, legend_entries: LegendEntries, available_width: float) -> int:
        """Return the minimum column count that minimizes the row count within `available_width` inches."""
        em = self.legend_font_size / 72
        entry_padding = (
            LEGEND_STYLE["handlelength"] + LEGEND_STYLE["handletextpad"] + LEGEND_STYLE["columnspacing"]
        ) * em
        widths = np.array(
            [
                self.measure_text_width([self.format_label(name)], self.legend_font_size) + entry_padding
                for name, _ in legend_entries
            ]
        )
        for rows in range(1, len(legend_entries)):
            columns = math.ceil(len(legend_entries) / rows)
            total_width = sum(column.max() for column in np.array_split(widths, columns))
            if total_width <= 0.98 * available_width + LEGEND_STYLE["columnspacing"] * em:
                return columns
        return 1

    def _draw_legend(self, parent: Axes | Chart, legend_entries: LegendEntries, **placement: Any) -> None:
        names, lines = zip(*legend_entries, strict=True)
        legend: Legend = parent.legend(
            lines,
            list(map(self.format_label, names)),
            fontsize=self.legend_font_size,
            **LEGEND_STYLE,
            **placement,
        )
        for name, *parts in zip(names, legend.get_lines(), legend.get_texts(), strict=True):
            if name in self._optimizer_indices:
                for part in parts:
                    part.set_gid(self.make_element_id(name, "key"))


def get_size_inches(axes: Axes) -> tuple[float, float]:
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


@lru_cache(maxsize=4096)
def _measure_width_ems(text: str) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=10), False)[0] / 10


def _select_optimizers(study: Analysis, optimizers: Iterable[str] | str | None) -> list[str]:
    ranked = list(study.leaderboard.dropna(subset="mean_rank")["optimizer"])
    if optimizers is None:
        return ranked
    names = [optimizers] if isinstance(optimizers, str) else list(dict.fromkeys(optimizers))
    unknown = [name for name in names if name not in ranked]
    if unknown or not names:
        problem = f"the optimizer {unknown[0]!r} is not ranked" if unknown else "optimizers is empty"
        raise UsageError(f"{problem}; choose from {format_list(ranked, 20)}")
    return names


def _parse_figsize(figsize: Any) -> tuple[float, float]:
    """Return (width, height) in inches, with 0 for an unspecified dimension."""
    if figsize is None:
        return 0, 0
    dimensions = list(np.ravel(figsize))
    is_in_range = all(isinstance(value, Real) and 0 < float(value) <= 100 for value in dimensions)
    if len(dimensions) not in (1, 2) or not is_in_range:
        raise UsageError(
            f"figsize={figsize!r} is invalid: expected a width or (width, height), in inches up to 100"
        )
    return float(dimensions[0]), float(dimensions[1]) if len(dimensions) == 2 else 0


def _parse_axes(ax: Any) -> list[Axes]:
    all_axes = [] if ax is None else list(np.ravel(ax))
    if ax is not None and not (all_axes and all(isinstance(axes, Axes) for axes in all_axes)):
        raise UsageError(f"ax={ax!r} is invalid: expected matplotlib axes, or a list of them")
    return all_axes
