"""The latency of the commands, the Python API and the notebook."""

import time
from pathlib import Path
from statistics import median

from benchmarks.measure import print_row, run_python, run_terrarium
from tests.support.lab import Lab

ROOT = Path(__file__).parents[1]
API = """
import time, terrarium
def wait(candidate, example):
    time.sleep(0.5)
    return float(candidate)
config = terrarium.OptimizeAnythingConfig("refine", {evals}, 100)
model = {{"provider": "openai", "price": {{"input": 1, "output": 10}}}}
terrarium.optimize_anything("0", deterministic=True, config=config, model=model, {keywords})
"""


def measure_startup(lab: Lab) -> None:
    bare = median(run_python("-c", "pass").seconds for _ in range(5))
    seed = ROOT / "tasks/knapsack/seed.py"
    for label, arguments in {
        "`--help`": ["--help"],
        "`list`": ["list"],
        "`sweep dry_run=true`": ["sweep", "dry_run=true"],
        "`judge`, one Python file": ["judge", "knapsack", seed, "sandbox=bubblewrap"],
        "`judge`, 100 Python files": ["judge", "knapsack", *[seed] * 100, "sandbox=bubblewrap"],
        "`check engine refine`": ["check", "engine", "refine"],
        "`status`, the demo": ["status", ROOT / "results/demo"],
        "`report`, the demo": ["report", ROOT / "results/demo", "out=report"],
    }.items():
        print_row(
            label, median(run_terrarium(*arguments).seconds for _ in range(3)), "s", "Starting Python", bare
        )


def measure_optimize(lab: Lab) -> None:
    lab.write_task()
    lab.endpoint.script = lambda request: str(request["seed"])
    for evals in (10, 1000):
        arguments = [
            *lab.build_sweep_arguments(f"budget.evals={evals}", f"out={evals}")[1:],
            "optimizer=refine",
        ]
        command = run_terrarium("optimize", "number", *arguments).seconds
        call = run_python("-c", API.format(evals=evals, keywords="evaluator=float")).seconds
        print_row(f"`optimize_anything`, {evals:,} proposals", call, "s", "The command `optimize`", command)


def measure_waiting_evaluator(lab: Lab) -> None:
    lab.endpoint.script = lambda request: str(request["seed"])
    for cases in (32, 320):
        lab.out = lab.directory / str(cases)
        keywords = f"evaluator=wait, dataset=list(range({cases})), out={str(lab.out)!r}"
        seconds = run_python("-c", API.format(evals=cases, keywords=keywords)).seconds
        count = lab.query_value("SELECT COUNT(*) FROM evaluations WHERE duration >= 0.5")
        print_row(
            f"`optimize_anything`, {count:,} waits of 0.5 s", seconds, "s", "One after another", count / 2
        )


def measure_notebook(lab: Lab) -> None:
    import nbformat
    from nbclient import NotebookClient

    cells, start_time = nbformat.read(ROOT / "notebooks/leaderboard.ipynb", as_version=4), time.perf_counter()
    NotebookClient(cells, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    seconds = time.perf_counter() - start_time
    print_row(
        "The notebook",
        seconds,
        "s",
        "`report`",
        run_terrarium("report", ROOT / "results/demo", "out=r").seconds,
    )
