import pytest

from terrarium import load
from tests.report.simulated import edit_ledger, simulate_sweep

FORK = """
INSERT INTO handoffs (run, kind, from_engine, to_engine, stage, plateau_score, plateau_usd, plateau_tokens,
                      plateau_evals, plateau_seconds, final_score, first_gain_usd)
SELECT id, ?, 'gepa', ?, 1, 0.4, 0.2, 0, 1, 0, ?, ? FROM runs WHERE seed = ?"""


def test_fork_is_compared_with_the_controls_of_the_same_run(tmp_path):
    directory = simulate_sweep(tmp_path, tasks=1, optimizers=["gepa"], seeds=2, evals=4)
    for seed, finals in enumerate([(0.4, 0.5, 0.7), (0.6, 0.4, 0.4)]):
        for kind, final in zip(("stay", "restart", "continuation"), finals, strict=True):
            engine = "refine" if kind == "continuation" else "gepa"
            edit_ledger(directory, FORK, kind, engine, final, 0.3 if final > 0.4 else None, seed)
    study = load(directory)
    assert list(study.breakthroughs.query("kind == 'continuation'")["gain"]) == pytest.approx([0.3, 0])
    assert study.table("breakthroughs").rows == [
        ["continuation", "gepa", "refine", "1 of 2", "+15.0", "+5.0", "+10.0", "$0.30"],
        ["restart", "gepa", "gepa", "1 of 2", "+5.0", "-5.0", "\N{EN DASH}", "$0.30"],
        ["stay", "gepa", "gepa", "1 of 2", "+10.0", "\N{EN DASH}", "+5.0", "$0.30"],
    ]


def test_omnis_handoffs_are_marked_and_have_no_controls(tmp_path):
    directory = simulate_sweep(tmp_path, tasks=1, optimizers=["omni-gepa"], seeds=1, evals=4)
    edit_ledger(directory, "UPDATE handoffs SET from_engine = NULL, plateau_score = NULL")
    study = load(directory)
    assert study.breakthroughs[["kind", "from_engine", "broke_through"]].values.tolist() == [
        ["omni", "(seed)", True]
    ]
    assert "Over stay" not in study.table("breakthroughs").header
