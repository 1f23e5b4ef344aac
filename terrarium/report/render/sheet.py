"""A formatted table, and its export to Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from terrarium._util.formatting import MISSING, make_printable
from terrarium.report.render import latex


def escape_markdown(text: str) -> str:
    """Escape one line of `text` for Markdown. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", make_printable(text))


@dataclass(frozen=True)
class Sheet:
    """A table whose numbers are already rounded and formatted. `Study.table` returns one."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    """The number of leading columns that hold names. The other columns hold numbers."""
    best: frozenset[tuple[int, int]] = frozenset()
    """The (row, column) of each value that LaTeX sets in bold."""
    for_paper: tuple[str, ...] = ()
    """The columns that LaTeX shows, if not all."""

    @classmethod
    def from_columns(
        cls,
        columns: dict[str, Iterable[str]],
        labels: int = 1,
        best: Mapping[str, Iterable[bool]] | None = None,
        for_paper: Iterable[str] = (),
    ) -> Sheet:
        """Build a sheet, omitting value columns that are all `MISSING`. `best` has a row mask per column."""
        cells = {name: [make_printable(cell) for cell in column] for name, column in columns.items()}
        names = [name for index, name in enumerate(cells) if index < labels or set(cells[name]) - {MISSING}]
        rows = [list(row) for row in zip(*(cells[name] for name in names), strict=True)]
        flags = [(best or {}).get(name, ()) for name in names]
        bold = frozenset((y, x) for x, column in enumerate(flags) for y, flag in enumerate(column) if flag)
        return cls(names, rows, labels, bold, tuple(for_paper))

    def only(self, names: Iterable[str]) -> Sheet:
        """Return a sheet with the columns `names`, in that order. Unknown names are ignored."""
        indices = [self.header.index(name) for name in names if name in self.header]
        header, *rows = ([row[index] for index in indices] for row in (self.header, *self.rows))
        best = frozenset((y, indices.index(x)) for y, x in self.best if x in indices)
        return Sheet(header, rows, sum(index < self.labels for index in indices), best)

    def rename(self, labels: Mapping[str, str]) -> Sheet:
        """Return a sheet in which optimizer and task names are replaced by their `labels`."""

        def apply_labels(names: list[str]) -> list[str]:
            return [labels.get(name, name) for name in names]

        rows = [apply_labels(row[: self.labels]) + row[self.labels :] for row in self.rows]
        return replace(self, header=apply_labels(self.header), rows=rows)

    def to_markdown(self) -> str:
        def format_row(cells: Iterable[str]) -> str:
            return "| " + " | ".join(map(escape_markdown, cells)) + " |\n"

        rule = [":--"] * self.labels + ["--:"] * (len(self.header) - self.labels)
        return "".join(format_row(cells) for cells in (self.header, rule, *self.rows))

    def to_latex(self, width: float = latex.TEXT_WIDTH) -> str:
        """Return a `tabular` for the booktabs package, or several if one exceeds `width` inches or a page."""
        sheet = self.only(self.for_paper) if self.for_paper else self
        return latex.render_tabulars(sheet.header, sheet.rows, sheet.labels, sheet.best, width)

    def _repr_markdown_(self) -> str:
        return self.to_markdown()
