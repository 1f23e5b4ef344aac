"""Parse a column of numbers in spreadsheet notations."""

import re
from fractions import Fraction
from unicodedata import normalize

from terrarium.errors import UsageError

_DECIMAL_POINT_NUMBER = re.compile(
    r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?|[1-9]\d{0,2}(,\d{3})+(\.\d+)?|\d+/[1-9]\d*)", re.ASCII
)
_SWAP_SEPARATORS = str.maketrans(".,", ",.")
_MAX_LENGTH = 1000


def normalize_numbers(cells: list[tuple[str, str]]) -> list[str]:
    """Convert `cells`, which are (location, text) pairs, to strings that `Fraction` accepts.

    The decimal mark of the other cells determines whether 12,000 is twelve or twelve thousand.
    """
    column = [_parse_interpretations(text) for _, text in cells]
    decimal_marks = {
        mark for interpretations in column if len(interpretations) == 1 for mark in interpretations
    }
    normalized = []
    for (location, text), interpretations in zip(cells, column, strict=True):
        if not interpretations:
            raise UsageError(
                f"{location}: {text[:40]!r} is not a number, which the numeric scorer needs;"
                " for LaTeX, use math"
            )
        if len(set(map(Fraction, interpretations.values()))) == 1:
            normalized.append(next(iter(interpretations.values())))
        elif len(decimal_marks) == 1 or not (decimal_marks or "," in text):
            normalized.append(interpretations["," if "," in decimal_marks else "."])
        else:
            raise UsageError(
                f"{location}: {text!r} is ambiguous; write {' or '.join(interpretations.values())}"
            )
    return normalized


def _parse_interpretations(text: str) -> dict[str, str]:
    """Return the value of `text` for each decimal mark with which it is a valid number."""
    stripped = re.sub(r"[\s$€£%']", "", normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-")
    # Accounting notation writes -3 as (3) or 3-.
    stripped = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", stripped)
    if len(stripped) > _MAX_LENGTH:
        return {}
    spellings = {".": stripped, ",": stripped.translate(_SWAP_SEPARATORS)}
    return {
        mark: spelling.replace(",", "")
        for mark, spelling in spellings.items()
        if _DECIMAL_POINT_NUMBER.fullmatch(spelling)
    }
