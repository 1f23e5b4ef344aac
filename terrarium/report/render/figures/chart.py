"""The matplotlib style of all figures, and a `Figure` subclass that applies it when saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1F2328", "#59636E", "#E6E8EB"
SCREEN_FONT_SIZE, PAPER_FONT_SIZE, MIN_FONT_SIZE = 9, 7, 6
STYLE: dict[str, Any] = {
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "axes.edgecolor": "#B8BEC4",
    "axes.labelcolor": MUTED_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": GRID_COLOUR,
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "hatch.linewidth": 1.2,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "terrarium",
    # TrueType. Publishers refuse matplotlib's default, Type 3.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
}
METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def use_style(font_size: float) -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE, {"font.size": font_size}]), warnings.catch_warnings():
        # SVG stores a missing glyph as text, which the viewer renders with a system font.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Chart(Figure):
    """A figure that applies `STYLE` in `savefig`, and displays as a PNG in a notebook."""

    font_size: float = SCREEN_FONT_SIZE
    caption = ""
    """The explanatory text. It is drawn only at the default size, since a paper has a separate caption."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with use_style(self.font_size):
            super().savefig(*arguments, **options)

    def render(self, format: str, dpi: int = 150) -> bytes:
        """Return the figure encoded as `format`. The bytes are deterministic."""
        file = io.BytesIO()
        self.savefig(file, format=format, dpi=dpi, metadata=METADATA_WITHOUT_DATE.get(format))
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png", dpi=round(100 * SCREEN_FONT_SIZE / self.font_size))
