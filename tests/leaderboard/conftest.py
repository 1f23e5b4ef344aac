import pytest

BASELINES = "optimizers=[refine,best_of_n]"


@pytest.fixture
def board(lab):
    """A published leaderboard of two baselines, on two tasks and two seeds, with its ledger."""
    lab.write_task("number")
    lab.write_task("half", "def evaluate(candidate):\n    return float(candidate) / 2")
    lab.run_sweep(BASELINES, "tasks=[number,half]", "seeds=2", "budget.evals=3")
    done = lab.run("publish", lab.out, "board", "author=Publisher", "ledger=true")
    assert done.status == 0, done
    return lab.directory / "board"
