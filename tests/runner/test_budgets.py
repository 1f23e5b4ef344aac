import pytest

from terrarium import load

COLUMNS = ["task", "optimizer", "seed", "score", "usd", "tokens", "evals", "stop_reason"]
OPTIMIZERS = ("optimizers=[blind,aware,both]", "compositions.both={sequential: [blind, aware]}")


@pytest.fixture(autouse=True)
def engines(lab):
    lab.write_task()
    lab.write_engine("blind", ignores_cap=True)
    lab.write_engine("aware")


def test_a_budget_list_gives_the_same_runs_as_separate_sweeps(lab):
    lab.run_sweep(*OPTIMIZERS, "budget.evals=[4,8]")
    lab.run_sweep(*OPTIMIZERS, "budget.evals=[4,8,16]", "report=quick")
    study, sweep_directory = load(lab.out), lab.out
    assert list(study.budgets["budget"].unique()) == [f"$100, {evals} evals" for evals in (4, 8, 16)]
    assert not study.verdict.exploratory
    assert (sweep_directory / "budgets/100usd_4evals/leaderboard.csv").is_file()
    assert len(study.figure("ranks").axes[0].lines) == 3
    for evals, part in zip((4, 8, 16), (*study.smaller.values(), study), strict=True):
        lab.out = lab.directory / f"alone{evals}"
        lab.run_sweep(*OPTIMIZERS, f"budget.evals={evals}")
        assert part.runs[COLUMNS].equals(load(lab.out).runs[COLUMNS])

    calls = len(lab.endpoint.billed)
    assert lab.run("sweep", "--config", sweep_directory, f"model.base_url={lab.endpoint.url}").status == 0
    assert len(lab.endpoint.billed) == calls

    result = lab.run("report", "alone4", "alone16", "quick=true")
    assert "each is ranked by itself" in result.out
    assert (lab.directory / "merged-report/leaderboards.csv").read_text().count("\n") == 7


def test_a_larger_budget_extends_the_default_directory_for_the_bill_of_the_largest(lab):
    def run_sweep(*arguments):
        common = ("optimizers=[blind]", "tasks=[number]", "model.max_output_tokens=20", "report=none")
        result = lab.run("sweep", *lab.endpoint.arguments, *common, *arguments)
        assert result.status == 0, result.err
        return result.out

    assert "This can cost at most $0.00" in run_sweep("budget.usd=[0.001,0.002]")
    run_sweep("budget.usd=[0.002,0.003]")
    [directory] = (lab.directory / "sweeps").iterdir()
    study = load(directory)
    assert list(study.smaller) == ["$0.001", "$0.002"]
    assert lab.endpoint.usd == pytest.approx(study.runs["usd"].sum())
    assert (study.budgets["usd"] <= [0.001, 0.002, 0.003]).all()
    assert "3 budgets = 3 runs" in run_sweep(f"out={directory}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["budget.usd=[2,1]"], "from the smallest to the largest"),
        (["budget.usd=[1,1]"], "from the smallest to the largest"),
        (["budget.usd=[]"], "budget.usd"),
        (["budget.usd=[0,1]"], "budget.usd"),
        (["budget.usd=[1,2]", "budget.evals=[3,4]"], "only one of"),
        (["budget.seconds=[1,2]"], "budget.seconds"),
        (["budget.usd=[0.0000001,1]"], "too small"),
    ],
)
def test_a_bad_list_is_refused(lab, arguments, cause):
    assert cause in lab.run_sweep("optimizers=[blind]", *arguments, status=2).err
    assert not lab.endpoint.requests


def test_one_run_takes_one_budget(lab):
    for command in ("optimize", "serve"):
        result = lab.run(command, "number", *lab.endpoint.arguments, "budget.usd=[1,2]")
        assert (result.status, "one budget" in result.err) == (2, True)
