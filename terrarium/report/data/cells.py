"""Parsing of the cells of users' tables: names, seeds and numbers, as spreadsheets save them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from terrarium._util.formatting import truncate_text
from terrarium._util.spreadsheet import format_row_location, read_table
from terrarium.errors import UsageError

NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
AMBIGUOUS_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
MISSING_VALUES = ("na", "nan", "n/a", "#n/a", "<na>", "null", "none")
"""The spellings of a missing value in R, pandas, spreadsheets and databases."""


class CellTable:
    """The cells of one file, by lower-case column name. An absent column reads as empty cells."""

    def __init__(self, path: Path, required: Sequence[str], spellings: dict[tuple[str, str], str]) -> None:
        """Read `path`. `spellings` collects the names of all files, to detect differences in letter case."""
        rows = read_table(path, columns=required)
        if not rows:
            raise UsageError(f"{path} has a header but no scores")
        self.path = path
        self.locations = [format_row_location(path, line) for line, _ in rows]
        self.columns = {name.casefold(): [row[name] for _, row in rows] for name in rows[0][1]}
        self._spellings = spellings

    def find_column(self, *names: str) -> str | None:
        return next((name for name in names if name in self.columns), None)

    def read_texts(self, column: str) -> list[str]:
        """Return each cell's text, or "" if it marks a missing value."""
        cells = self.columns.get(column, [""] * len(self.locations))
        return [
            "" if cell.strip().lower() in MISSING_VALUES else normalize("NFKC", cell).strip()
            for cell in cells
        ]

    def read_names(self, column: str) -> list[str]:
        cells = zip(self.columns[column], self.locations, strict=True)
        return [self._parse_name(cell, column, location) for cell, location in cells]

    def read_optional_names(self, column: str) -> list[str | None]:
        return [
            self._parse_name(self.columns[column][index], column, self.locations[index]) if text else None
            for index, text in enumerate(self.read_texts(column))
        ]

    def read_seeds(self) -> list[int]:
        return list(map(_parse_seed, self.columns["seed"], self.locations))

    def read_numbers(self, column: str, texts: list[str] | None = None) -> list[float]:
        """Parse `column`, or `texts` in its place. An empty cell is NaN."""
        texts = texts or self.read_texts(column)
        decimal_comma = any("," in text and not AMBIGUOUS_THOUSANDS_PATTERN.fullmatch(text) for text in texts)
        cells = zip(texts, self.locations, strict=True)
        return [_parse_number(text, column, location, decimal_comma) for text, location in cells]

    def _parse_name(self, cell: str, column: str, location: str) -> str:
        name = normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ").strip()
        if not name:
            raise UsageError(f"{location}: the {column} is empty; expected a name")
        first_spelling = self._spellings.setdefault((column, name.casefold()), name)
        if first_spelling != name:
            raise UsageError(
                f"{location}: {column}={name!r} differs only in case from an earlier row; "
                f"expected {first_spelling!r}"
            )
        return name


def _parse_seed(cell: str, location: str) -> int:
    text = normalize("NFKC", cell).strip()
    match = re.fullmatch(r"([+-]?\d{1,18})([.,]0{1,2})?", text)
    if not match:
        raise UsageError(f"{location}: seed={truncate_text(text, 40)!r} is invalid: expected an integer")
    return int(match[1])


def _parse_number(text: str, column: str, location: str, decimal_comma: bool) -> float:
    if not text:
        return math.nan
    if column.endswith(("usd", "budget")):
        text = text.removeprefix("$")
    if AMBIGUOUS_THOUSANDS_PATTERN.fullmatch(text) and not decimal_comma:
        raise UsageError(f"{location}: the comma in {text!r} could mark thousands or decimals; use a point")
    if "." in text and decimal_comma and AMBIGUOUS_THOUSANDS_PATTERN.fullmatch(text.replace(".", ",")):
        raise UsageError(
            f"{location}: the point in {text!r} could mark thousands, as other scores have commas"
        )
    normalized = text.replace("\N{MINUS SIGN}", "-").removesuffix("%").rstrip()
    number = float(normalized.replace(",", ".")) if NUMBER_PATTERN.fullmatch(normalized) else math.nan
    if not math.isfinite(number):
        alternative = ", or an empty cell for a missing run" if column == "score" else ""
        raise UsageError(
            f"{location}: the {column} {truncate_text(text, 40)!r} is not a number; "
            f"expected a finite number without thousands separators{alternative}"
        )
    return number
