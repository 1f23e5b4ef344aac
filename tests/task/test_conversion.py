import datetime
import enum
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import openai
import pandas as pd
import pytest
from openai.types.chat import ChatCompletionMessage

from terrarium import UsageError, make_task
from terrarium.task.result import read_result, to_json_value
from tests.support.prerequisites import require_extra


class Level(enum.Enum):
    HARD = "hard"


class Pair(NamedTuple):
    question: str
    level: Level


@dataclass
class Grade:
    score: float
    feedback: str


class Ticket:
    def __init__(self):
        self.text, self._lock = "Help.", threading.Lock()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Pair("Why?", Level.HARD), {"question": "Why?", "level": "hard"}),
        ([Grade(1, "Good.")], [{"score": 1, "feedback": "Good."}]),
        (Ticket(), {"text": "Help."}),
        (pd.Series({"a": 1, "b": 2}), {"a": 1, "b": 2}),
        ({"x": np.arange(2), "y": np.int64(3)}, {"x": [0, 1], "y": 3}),
        ((datetime.date(2020, 1, 2), PurePosixPath("a/b")), ["2020-01-02", "a/b"]),
    ],
)
def test_an_object_is_converted_to_its_fields(value, expected):
    assert to_json_value(value, strict=True) == expected


def test_a_chat_message_is_converted_to_its_fields():
    fields = to_json_value(ChatCompletionMessage(role="assistant", content="Hi"), strict=True)
    assert (fields["role"], fields["content"]) == ("assistant", "Hi")


@pytest.mark.parametrize("returned", [Grade(0.5, "Too long."), {"score": 0.5, "feedback": "Too long."}])
def test_an_object_with_a_score_keeps_its_feedback(returned):
    assert read_result(returned) == (0.5, {"feedback": "Too long."})


@pytest.mark.extras
def test_dspy_objects_are_converted_to_their_fields():
    require_extra(None if find_spec("dspy") else "dspy is not installed")
    import dspy

    example = dspy.Example(question="Why?", answer="So.").with_inputs("question")
    assert to_json_value(example, strict=True) == {"question": "Why?", "answer": "So."}
    assert read_result(dspy.Prediction(score=0.5, feedback="Too long.")) == (0.5, {"feedback": "Too long."})


def test_a_client_is_neither_opened_nor_shown_as_its_repr():
    client = openai.OpenAI(api_key="secret-key")
    with pytest.raises(UsageError, match=r"valset\[1\] holds an object of the type openai\.OpenAI"):
        make_task("0", evaluator=lambda candidate, example: 0, valset=[{"a": 1}, {"client": client}])
    score, info = read_result((1, {"client": client}))
    assert score == 1 and "openai.OpenAI, which has no fields" in info["client"]


@pytest.mark.parametrize("rows", [[{"q": 1}, {"q": 2}], [1, 2], [Grade(1, "a"), Grade(2, "b")]])
def test_a_test_example_that_is_also_searched_on_is_refused(rows):
    with pytest.raises(UsageError, match=r"test_set\[0\]: this test case is also at dataset\[1\]"):
        make_task("0", evaluator=lambda candidate, example: 0, dataset=rows, test_set=rows[1:])
    assert make_task("0", evaluator=lambda candidate, example: 0, dataset=rows[:1], test_set=rows[1:]).test
