"""Property test: for a sweep in any state, the report is written and the leaderboard is consistent."""

import io
import random

import pytest
from rich.console import Console

from terrarium import load
from tests.report.simulated import NINE_OPTIMIZERS, edit_ledger, simulate_sweep

CHANGES = [
    "runs SET status = 'interrupted', score = NULL, usd = 0, tokens = 0, evals = 0",
    "runs SET status = 'failed'",
    "runs SET score = NULL, answer = NULL, selection_score = NULL",
    "runs SET score = 0",
    "runs SET score = 1",
    "runs SET score = -3e12 * score",
    "runs SET score = 1e-14 * score",
    "tasks SET low = NULL, high = NULL",
    "tasks SET low = -5, high = -1",
    "handoffs SET plateau_score = NULL, from_engine = NULL",
    "handoffs SET final_score = NULL",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_a_random_sweep(tmp_path, seed):
    rng = random.Random(seed)
    sizes = {"tasks": rng.choice([1, 2, 7]), "seeds": rng.choice([1, 3]), "evals": 4}
    directory = simulate_sweep(
        tmp_path, optimizers=rng.sample(NINE_OPTIMIZERS, rng.choice([1, 2, 4])), forks=True, **sizes
    )
    for change in rng.sample(CHANGES, 3):
        edit_ledger(directory, f"UPDATE {change} WHERE rowid % ? = 0", rng.choice([1, 2, 5]))
    study = load(directory)
    study.write(directory, quick=seed % 8 != 0)
    console = Console(file=io.StringIO(), width=100)
    study.show(console)
    assert "nan" not in console.file.getvalue()

    leaderboard, pairs = (
        study.leaderboard.dropna(subset="mean_rank"),
        study.comparisons.dropna(subset="p_value"),
    )
    assert leaderboard["wins"].sum() == pytest.approx(len(study.grid.tasks))
    assert leaderboard["mean_rank"].sum() == pytest.approx(len(leaderboard) * (len(leaderboard) + 1) / 2)
    assert leaderboard["runs"].nunique() <= 1
    assert not (leaderboard["ci_low"] > leaderboard["mean"]).any()
    assert not (leaderboard["ci_high"] < leaderboard["mean"]).any()
    assert ((pairs["p_smallest"] <= pairs["p_value"]) & (pairs["p_value"] <= pairs["p_holm"])).all()
