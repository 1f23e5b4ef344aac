import io
import re

import pytest
from rich.console import Console

from terrarium import load
from tests.report.simulated import edit_ledger, simulate_sweep


@pytest.fixture
def directory(tmp_path):
    return simulate_sweep(tmp_path, tasks=1, optimizers=["gepa", "refine"], seeds=1, evals=5)


def render_summary(directory, width=200):
    console = Console(file=io.StringIO(), width=width)
    load(directory).show(console)
    return console.file.getvalue()


def test_a_clean_sweep_has_only_its_bill(directory):
    assert load(directory).notes == ["Billed $2.00; runs were charged $2.00."]


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ("runs SET proposals = 0 WHERE optimizer = 'gepa'", "1 run made no proposal: gepa (1)"),
        ("slices SET proposals = 0", "2 runs had a stage that made no proposal"),
        ("runs SET diverged = 1 WHERE optimizer = 'refine'", "1 run could not retrace every step"),
        ("runs SET status = 'failed'", "2 runs failed"),
        ("calls SET state = 'reserved' WHERE id = 1", "1 call lost"),
        ("calls SET empty = 1", "Replies that gave no candidate"),
        ("runs SET usd = 1.5", "Billed $2.00; runs were charged $3.00"),
        ("calls SET picousd = 0", " tokens; runs were charged "),
        ("runs SET evaluator_usd = 0.25, evaluator_tokens = 10", "of which evaluators spent $0.50"),
    ],
)
def test_caveats_are_reported(directory, change, expected_text):
    edit_ledger(directory, f"UPDATE {change}")
    assert expected_text in render_summary(directory)


def test_evaluator_spend_has_a_separate_column(directory):
    assert "Evaluator's dollars" not in load(directory).table("leaderboard").header
    edit_ledger(directory, "UPDATE runs SET evaluator_usd = 0.25, evaluator_tokens = 10")
    assert load(directory).table("leaderboard").only(["Evaluator's dollars"]).rows == [["$0.25"]] * 2


def test_second_compiler_is_reported_after_its_first_evaluation(directory):
    edit_ledger(directory, """INSERT INTO launches VALUES (2, '', '{}', '{}', '{"compiler": "g++ 11"}')""")
    assert "compilers" not in render_summary(directory)
    edit_ledger(directory, "UPDATE evaluations SET launch = 2 WHERE id = 1")
    assert "2 compilers and may not be comparable: g++ 11 and g++ 12" in render_summary(directory)


@pytest.mark.parametrize(("name", "small"), [("SmolLM2-360M-Instruct", True), ("large.gguf@12ab", False)])
def test_embedded_model_gets_a_ranking_warning(tmp_path, name, small):
    free = {"model": {"provider": "local", "name": name}, "prices": None, "budget": {"evals": 4}}
    directory = simulate_sweep(tmp_path, tasks=1, evals=4, **free)
    load(directory).write(directory, quick=True)
    for text in (render_summary(directory), (directory / "report.html").read_text()):
        assert ("does not rank optimizers" in text) == small
    assert load(directory).runs["usd"].isna().all()


def test_names_stay_text_in_the_terminal_and_no_number_is_truncated(tmp_path):
    directory = simulate_sweep(
        tmp_path, tasks=2, optimizers=["[red]x[/red]\x1b[2J", "a-long-name-" * 5], evals=4
    )
    text = render_summary(directory, width=60)
    assert "[red]x[/red]" in text
    assert "\x1b" not in text
    assert "\N{HORIZONTAL ELLIPSIS}" not in text


@pytest.mark.parametrize(
    ("tasks", "seeds", "expected_interval"), [(3, 3, "seeds"), (5, 1, "tasks"), (6, 3, "tasks")]
)
def test_few_tasks_use_the_interval_over_seeds(tmp_path, tasks, seeds, expected_interval):
    directory = simulate_sweep(tmp_path, tasks=tasks, optimizers=["gepa", "refine"], seeds=seeds, evals=5)
    assert re.findall(r"95% over (\w+)", render_summary(directory)) == [expected_interval]
