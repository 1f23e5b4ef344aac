import pytest

from terrarium import Call, call_python, python_session


def test_calls_have_separate_values_or_errors_and_output_is_discarded():
    code = "def f(x):\n    print('[\"value\", 99]')\n    return [6 // x]\n"
    assert call_python(code, "f", [[2], [0], [3]]) == [
        Call([3]),
        Call(error="ZeroDivisionError: integer division or modulo by zero (line 3: return [6 // x])"),
        Call([2]),
    ]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import re\ndef f(:", "SyntaxError: invalid syntax (line 2: def f(:)"),
        ("def g(): pass", "defines no function f"),
        ("def f(): return float('nan')", "ValueError"),
        ("def f(): return {1}", "not JSON serializable"),
        ("def f(): exit(0)", "Error"),
        ("def f(): return input()", "EOFError"),
        ("import os\ndef f(): os._exit(0)", "ended its process"),
        ("def f():\n    while True: pass", "limit on time"),
    ],
)
def test_a_broken_candidate_gives_a_reason(code, error):
    (call,) = call_python(code, "f", [[]], seconds=0.5)
    assert call.value is None
    assert error in call.error


def test_the_candidate_cannot_read_the_task_directory(tmp_path):
    sealed = tmp_path / "test.jsonl"
    sealed.write_text("answers")
    calls = call_python("def f(path): return open(path).read()", "f", [[str(sealed)], [__file__]])
    assert [call.error.partition(":")[0] for call in calls] == ["FileNotFoundError"] * 2


def test_random_follows_the_seed():
    draws = [
        call_python("from random import random", "random", [[]], seed=seed)[0].value for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]


def test_a_session_keeps_state_and_calls_back():
    code = "seen = []\ndef f(g, x):\n    seen.append(g(x, 1))\n    return seen\n"
    with python_session(code) as session:
        assert session.call("f", lambda a, b: a + b, 1).value == [2]
        assert session.call("f", lambda a, b: a - b, 1).value == [2, 0]


def test_a_terminated_session_reports_its_exit_status_on_every_call():
    with python_session("import os\ndef f(): os._exit(3)") as session:
        assert all("status 3" in session.call("f").error for _ in range(2))
