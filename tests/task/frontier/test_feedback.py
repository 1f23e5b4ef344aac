import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terrarium.sandbox import ProcessResult
from terrarium.task.frontier import feedback
from terrarium.task.frontier.case import CaseResult, read_ratio
from terrarium.task.frontier.redaction import MAX_NUMBERS, NUMBER, redact_message

VOCABULARY = {
    "Expected",
    "integer",
    "but",
    "found",
    "Cell",
    "is",
    "visited",
    "twice",
    "Value",
    "Invalid",
    "move",
}


@pytest.mark.parametrize(
    ("message", "ratio"),
    [
        ("points 0.5 Ratio: 0.25, RatioUnbounded: 3", 0.25),
        ("Ratio: 1e-05", 1e-05),
        ("Ratio: 0.5. Ratio: 1", 0.5),
        ("Ratio: -0.5", 0),
        ("Ratio: nan", 0),
        ("Ratio: 1e999", 0),
        ("RatioUnbounded: 2", None),
    ],
)
def test_the_ratio_is_the_first_complete_number(message, ratio):
    assert read_ratio(message, "Ratio") == ratio


@pytest.mark.parametrize(
    ("message", "redacted"),
    [
        ("Cell (4, 1) is visited twice\n", "Cell (4, 1) is visited twice"),
        ("points 0.22 Value: 8255. Ratio: 0.22, RatioUnbounded: 0.22", "Value: 8255."),
        ('Expected integer, but "5x17" found', 'Expected integer, but "..." found'),
        ("Invalid move: 5 17 23 88", "Invalid move ..."),
        ("Invalid move: abcab\x1b", "Invalid move: ..."),
        ("Invalid move " + "#." * 20, "Invalid move ..."),
    ],
)
def test_a_message_keeps_the_checkers_vocabulary(message, redacted):
    assert redact_message(message, VOCABULARY) == redacted


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from([*sorted(VOCABULARY), " ", ",", "'", "31", "4.5", "secret", "\n"]), max_size=200)
)
def test_echoed_output_is_redacted(pieces):
    redacted = redact_message("".join(pieces), VOCABULARY)
    assert "secret" not in redacted
    assert len(NUMBER.findall(redacted)) <= MAX_NUMBERS


def test_feedback_on_many_cases_is_bounded_and_includes_a_rare_verdict():
    results = [CaseResult("wrong answer", 0, 0, 0.1, 12, "long " * 999)] * 5000 + [
        CaseResult("partial", 0.5, 0.5, 1, 9, "")
    ]
    _, info = feedback.summarize_results(results)
    assert len(json.dumps(info)) < 4000
    assert info["cases"][-1] == "case 5001: partial, ratio 0.5, 1.00 s, 9 MB"


def test_a_compile_error_keeps_errors_and_drops_warnings():
    printed = "main.cpp:1:1: warning: unused\n  1 | int a;\n" + "main.cpp:2:1: error: no b\n  2 | b;\n" * 999
    info = feedback.describe_compile_error(ProcessResult("error", 1, b"", printed.encode(), 0, 0, 0))
    assert info["compiler"].startswith("main.cpp:2:1: error: no b\n  2 | b;")
    assert len(info["compiler"]) <= feedback.COMPILER_CHARACTERS
