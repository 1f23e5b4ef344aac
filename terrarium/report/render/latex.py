"""Rendering of tables as LaTeX that fits a page. The output requires only the booktabs package."""

import re
import textwrap
from collections.abc import Collection, Iterator

from terrarium._util.formatting import MISSING

TEXT_WIDTH = 6.5
MAX_LINES_PER_PAGE = 48
MAX_NAME_LENGTH, HEADING_WRAP_LENGTH = 24, 8
COLUMN_GAP_POINTS = 8
ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%#_{}"},
        # In text mode, a small TeX installation sets a dollar sign in a Type 3 font.
        "$": r"$\$$",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, LaTeX would read these as options of the \\ before them.
        "[": "{[}",
        "*": "{*}",
        MISSING: "--",
    }
)

Cell = list[str]
"""The lines of one cell."""


def render_tabulars(
    header: list[str],
    rows: list[list[str]],
    label_column_count: int,
    bold: Collection[tuple[int, int]],
    width: float,
) -> str:
    """Return one `tabular`, or several if one would be wider than `width` inches or longer than a page.

    Each repeats the header and the first `label_column_count` columns. `bold` holds (row, column) pairs.
    """
    body = [
        [
            _wrap_text(text, MAX_NAME_LENGTH) if x < label_column_count else [text]
            for x, text in enumerate(row)
        ]
        for row in rows
    ]
    column_lengths = [
        max((len(line) for row in body for line in row[x]), default=0) for x in range(len(header))
    ]
    head = [
        _wrap_heading(text, max(HEADING_WRAP_LENGTH, capacity))
        for text, capacity in zip(header, column_lengths, strict=True)
    ]
    widths = [
        max(_estimate_width_points(line) for row in (head, *body) for line in row[x]) + COLUMN_GAP_POINTS
        for x in range(len(head))
    ]
    capacity = width * 72.27 + COLUMN_GAP_POINTS - sum(widths[:label_column_count])
    heights = [max(map(len, row)) for row in body]

    alignments = ["l" if x < label_column_count else "r" for x in range(len(head))]
    parts = []
    for page in _partition_indices(heights, MAX_LINES_PER_PAGE):
        for block in _partition_indices(widths[label_column_count:], capacity):
            columns = [*range(label_column_count), *(label_column_count + x for x in block)]
            column_spec = "".join(alignments[x] for x in columns)
            headings = (_render_multiline_cell(head[x], "b", alignments[x]) for x in columns)
            lines = [rf"\begin{{tabular}}{{@{{}}{column_spec}@{{}}}}", r"\toprule"]
            lines += [" & ".join(headings) + r" \\", r"\midrule"]
            for y in page:
                cells = (
                    _render_multiline_cell(body[y][x], "t", "l")
                    if x < label_column_count
                    else _render_number(rows[y][x], (y, x) in bold)
                    for x in columns
                )
                lines.append(" & ".join(cells) + r" \\")
            parts.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}"]))
    start = rf"{{\footnotesize\setlength{{\tabcolsep}}{{{COLUMN_GAP_POINTS // 2}pt}}\noindent"
    return start + "\n" + "\n\\par\\medskip\\noindent\n".join(parts) + "}\n"


def _partition_indices(sizes: list[int] | list[float], capacity: float) -> Iterator[range]:
    """Split the indices of `sizes` into consecutive ranges whose sums are at most `capacity`."""
    start = 0
    for end in range(1, len(sizes)):
        if sum(sizes[start : end + 1]) > capacity:
            yield range(start, end)
            start = end
    yield range(start, len(sizes))


def _wrap_text(text: str, max_length: int) -> Cell:
    return textwrap.wrap(text, max_length) or [""]


def _wrap_heading(text: str, max_length: int) -> Cell:
    """Wrap at spaces and hyphens, and inside a word only if it exceeds `MAX_NAME_LENGTH`."""
    lines = textwrap.wrap(text, max_length, break_long_words=False) or [""]
    return [part for line in lines for part in _wrap_text(line, MAX_NAME_LENGTH)]


def _estimate_width_points(text: str) -> float:
    """Estimate a width in 8-point Computer Modern, which is about that of 9-point Times."""
    wide_count = sum(character in "mw%+<=" or character.isupper() for character in text)
    narrow_count = sum(character in " .,[]_iljft" for character in text)
    return 4.5 * len(text) + 2.2 * wide_count - 1.7 * narrow_count


def _render_multiline_cell(lines: Cell, anchor: str, alignment: str) -> str:
    text = r"\\".join(line.translate(ESCAPES) for line in lines)
    if len(lines) == 1:
        return text
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _render_number(text: str, bold: bool) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(ESCAPES))
    return rf"\textbf{{{text}}}" if bold else text
