"""Read a prompt task's cases, and reject any that its scorer cannot use."""

import re
from pathlib import Path
from typing import Any

from terrarium._util.spreadsheet import MissingColumn
from terrarium.errors import UsageError
from terrarium.task.cases import LocatedCases, format_value, read_cases
from terrarium.task.prompt.answers import extract_final_answer, is_unparsed_record, list_accepted_answers
from terrarium.task.prompt.numbers import normalize_numbers
from terrarium.task.prompt.settings import PromptSettings


def read_prompt_cases(path: Path, settings: PromptSettings) -> LocatedCases:
    answer = settings.answer_column
    try:
        cases = read_cases(path, [*settings.input, *filter(None, [answer])])
    except MissingColumn as error:
        raise MissingColumn(f"{error}; input and expected in task.yaml name the columns") from None
    for location, case in cases:
        if all(_is_blank(case[column]) for column in settings.input):
            raise UsageError(f"{location}: {settings.input[0]} is empty")
        if answer and _is_missing_answer(case[answer], settings):
            raise UsageError(f"{location}: {answer} is empty")
        if answer:
            _check_not_record(location, case[answer], settings)
        patterns = list_accepted_answers(case[answer]) if settings.scorer == "regex" else []
        for pattern in patterns:
            try:
                re.compile(format_value(pattern).strip())
            except (re.error, OverflowError, RecursionError) as error:
                raise UsageError(f"{location}: {answer} is not a regular expression: {error}") from None
    return _normalize_numeric_column(cases, answer) if settings.scorer == "numeric" else cases


def _check_not_record(location: str, expected: Any, settings: PromptSettings) -> None:
    """Refuse an object as the answer for a scorer that compares text, since no reply could match it."""
    if settings.scorer_file or settings.scorer == "rubric":
        return
    for answer in list_accepted_answers(expected):
        record = answer[0] if isinstance(answer, list) and answer else answer
        if is_unparsed_record(record) or (isinstance(record, dict) and settings.scorer != "exact"):
            keys = f" with the keys {', '.join(record)[:200]}" if isinstance(record, dict) else ""
            raise UsageError(
                f"{location}: {settings.answer_column} is an object{keys}; scorer: {settings.scorer} expects "
                "a text or a list of texts. Put the key that holds the answer in a column of its own"
            )


def _is_missing_answer(expected: Any, settings: PromptSettings) -> bool:
    if _is_blank(expected):
        return True
    # A custom scorer may accept an empty list as an answer.
    return not settings.scorer_file and not list_accepted_answers(expected)


def _normalize_numeric_column(cases: LocatedCases, column: str) -> LocatedCases:
    cells = [
        [
            (location, extract_final_answer(format_value(answer)))
            for answer in list_accepted_answers(case[column])
        ]
        for location, case in cases
    ]
    numbers = iter(normalize_numbers([cell for row in cells for cell in row]))
    answers = [[next(numbers) for _ in row] for row in cells]
    return [
        (location, case | {column: row if len(row) > 1 else row[0]})
        for (location, case), row in zip(cases, answers, strict=True)
    ]


def _is_blank(value: Any) -> bool:
    return value is None or not format_value(value).strip()
