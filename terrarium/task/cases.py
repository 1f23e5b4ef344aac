"""Read a task's examples, and divide them into splits."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any
from unicodedata import normalize

from terrarium._util.datafiles import read_parquet
from terrarium._util.spreadsheet import MissingColumn, format_row_location, read_table
from terrarium._util.textfile import WORKBOOK_SUFFIXES, read_text
from terrarium.errors import UsageError
from terrarium.limits import JSON_DEPTH, exceeds_max_depth
from terrarium.task.settings import DatasetSettings, locate_path

SPLITS = ("train", "val", "test")

_TOTAL_LABEL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)

Case = dict[str, Any]
LocatedCases = list[tuple[str, Case]]
"""Each case with its location, such as "cases.csv, line 4"."""


class LeakedTestCase(UsageError):
    """A case of the test split also occurs in the train or val split."""


def read_cases(path: Path, columns: Sequence[str] = ()) -> LocatedCases:
    """Read a spreadsheet, Parquet or JSON file. Every case must have `columns`, matched in any case."""
    suffix = path.suffix.lower()
    rows: list[tuple[str, Any]]
    if suffix == ".parquet":
        rows = [(format_row_location(path, number), row) for number, row in enumerate(read_parquet(path), 1)]
    elif _is_json_file(path):
        rows = _read_json_rows(path, read_text(path), columns)
    else:
        rows = [(format_row_location(path, number), row) for number, row in read_table(path, columns=columns)]
        if rows and _has_total_row([row for _, row in rows]):
            raise UsageError(f"{rows[-1][0]}: this row is a total; delete it, or move it up if it is a case")
    cases = [(location, _normalize_case(location, value, columns)) for location, value in rows]
    if not cases:
        raise UsageError(f"{path} contains no cases")
    return cases


def _is_json_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        return False
    return "json" in suffix or read_text(path).lstrip().startswith(("{", "["))


def _has_total_row(rows: list[dict[str, str]]) -> bool:
    """Return whether the last row has a label such as "total" and a column's sum. The label may be data."""
    *previous_rows, last_row = rows
    if not any(_TOTAL_LABEL.fullmatch(cell.strip()) for cell in last_row.values()):
        return False
    for column, ignored_characters in product(last_row, (r"[^\d.-]", r"[^\d,-]")):
        with suppress(ValueError):
            numbers = [
                re.sub(ignored_characters, "", row[column]).replace(",", ".")
                for row in (*previous_rows, last_row)
            ]
            *parts, total = (float(number or 0) for number in numbers)
            if sum(map(bool, parts)) > 1 and math.isclose(sum(parts), total, rel_tol=1e-3) and numbers[-1]:
                return True
    return False


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        value = json.loads(text)
        # Engines and the ledger receive the value as JSON, so NaN and lone surrogates are rejected.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {first_line + error.lineno - 1}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}, line {first_line}: not valid JSON: {error}") from None
    if exceeds_max_depth(value):
        raise UsageError(f"{path}, line {first_line}: nested deeper than the limit of {JSON_DEPTH}")
    return value


def _read_json_rows(path: Path, text: str, columns: Sequence[str]) -> list[tuple[str, Any]]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    first_line = lines[0][1].strip() if lines else ""
    is_document = path.suffix.lower() == ".json" and (len(lines) == 1 or not first_line.endswith("}"))
    if not lines or not (is_document or first_line.startswith("[")):
        return [(f"{path}, line {number}", parse_json(line, path, number)) for number, line in lines]
    rows = _extract_case_list(path, parse_json(text, path), columns)
    return [(f"{path}, item {number}", row) for number, row in enumerate(rows, 1)]


def _extract_case_list(path: Path, value: Any, columns: Sequence[str]) -> list[Any]:
    """Return a JSON file's list of cases, which may be under a key, as in {"examples": [...]}."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        return [value]
    if value and all(isinstance(item, dict) for item in value.values()):
        raise UsageError(f"{path} must contain a list of cases; from pandas, write it with orient='records'")
    list_keys = [
        key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)
    ]
    if not list_keys or (columns and value.keys() >= set(columns)):
        return [value]
    if len(list_keys) > 1:
        raise UsageError(
            f"{path}: the cases could be {list_keys[0]!r} or {list_keys[1]!r}; save each in a separate file"
        )
    return list(value[list_keys[0]])


def _normalize_case(location: str, value: Any, columns: Sequence[str]) -> Case:
    if not isinstance(value, dict):
        raise UsageError(f'{location}: a case must be a JSON object, such as {{"input": ...}}')
    canonical_names = {column.casefold(): column for column in columns if column not in value}
    case: Case = {canonical_names.get(key.strip().casefold()) or key: field for key, field in value.items()}
    if missing := [column for column in columns if column not in case]:
        raise MissingColumn(f"{location}: the case has no {missing[0]!r}; it has {', '.join(case)[:200]!r}")
    return case


def load_splits(
    manifest: Path,
    settings: DatasetSettings,
    read: Callable[[Path], LocatedCases] = read_cases,
    question_columns: Sequence[str] = (),
) -> dict[str, list[Case]]:
    """Return the train, val and test splits. `question_columns` identify duplicates, as in `hash_case`."""
    file_names = {split: name for split in SPLITS if (name := getattr(settings, split))}
    if settings.cases and file_names:
        raise UsageError(f"{manifest}: set either cases, or train, val and test, not both")
    if settings.cases:
        path = locate_path(manifest, "cases", settings.cases)
        return _split_cases(path, [case for _, case in read(path)], question_columns)
    if list(file_names) == ["test"]:
        raise UsageError(f"{manifest}: a test split needs a train or val split to optimize on")
    cases_by_split = {
        split: read(locate_path(manifest, split, file_names[split])) if split in file_names else []
        for split in SPLITS
    }
    check_no_leak(cases_by_split["train"] + cases_by_split["val"], cases_by_split["test"], question_columns)
    return {split: [case for _, case in cases_by_split[split]] for split in SPLITS}


def check_no_leak(
    search_cases: LocatedCases, test_cases: LocatedCases, question_columns: Sequence[str] = ()
) -> None:
    """Raise `LeakedTestCase` if one of `test_cases` is also among `search_cases`."""
    test_locations = {hash_case(case, question_columns): location for location, case in test_cases}
    for location, case in search_cases if test_locations else ():
        if duplicate_location := test_locations.get(hash_case(case, question_columns)):
            raise LeakedTestCase(
                f"{duplicate_location}: this test case is also at {location}; remove one of the two"
            )


def hash_case(case: Case, question_columns: Sequence[str]) -> str:
    """Hash the `question_columns` of `case` (by default all), independently of the file's format."""
    texts = {column.casefold(): format_value(case[column]) for column in question_columns or case}
    return hash_json({column: normalize("NFKC", text).strip() for column, text in texts.items()})


def format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _split_cases(path: Path, cases: list[Case], question_columns: Sequence[str]) -> dict[str, list[Case]]:
    """Split `cases` into thirds by hash. Duplicates share a split, so none leaks into the test split."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(hash_case(case, question_columns), []).append(case)
    if len(groups) < len(SPLITS):
        raise UsageError(
            f"{path}: train, val and test need at least 3 different cases, got {len(groups)};"
            " or set only train"
        )
    sorted_hashes = sorted(groups)
    return {
        split: [case for key in sorted_hashes[i::3] for case in groups[key]] for i, split in enumerate(SPLITS)
    }
