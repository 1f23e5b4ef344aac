"""How often `optimize` claims a gain, true or not: python -m benchmarks.gain [ROW ...]

The model is scripted to propose texts that differ only in a number. The scores and the timings are real.
"""

import argparse
import json
import os
import subprocess
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

from tests.api.test_improvement import is_gain_claimed, make_bernoulli_sampler, make_timing_sampler
from tests.support.endpoint import Endpoint, make_block
from tests.support.lab import Lab

SIMULATED = 2000
COIN = """
import random
def evaluate(candidate, example):
    return float(random.random() < (0.5 if candidate == "seed" else {chance}))
"""
WORK = "def work():\n    return sum(n * n for n in range({size}))\n"
BENCHMARK = """
import time, work
start = time.process_time()
work.work()
print("seconds:", time.process_time() - start)
"""
SIZE = 200_000


def write_coin_task(lab: Lab, name: str, chance: float) -> None:
    rows = {"train": range(10), "test": range(10, 110)}
    files = {f"{split}.jsonl": "".join(f'{{"n": {n}}}\n' for n in numbers) for split, numbers in rows.items()}
    splits = {split: f"{split}.jsonl" for split in rows}
    lab.write_task(
        name, COIN.format(chance=chance), "seed", files, deterministic=False, range=[0, 1], **splits
    )
    lab.endpoint.script = lambda request: make_block(request["seed"])


def write_timing_task(lab: Lab, name: str, share: float) -> None:
    (directory := lab.directory / "tasks" / name).mkdir(parents=True)
    (directory / "work.py").write_text(WORK.format(size=SIZE))
    (directory / "bench.py").write_text(BENCHMARK)
    (directory / "task.yaml").write_text(
        "objective: Faster.\ntargets: work.py\nbenchmark: python bench.py\n"
        "metric: seconds\ndirection: minimize"
    )
    git = ["git", "-C", str(directory), "-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], check=True)
    lab.endpoint.script = lambda request: make_block(
        f"{WORK.format(size=round(SIZE * share))}# {request['seed']}"
    )


ROWS = {
    "coin": (
        100,
        80,
        partial(write_coin_task, chance=0.5),
        100,
        partial(make_bernoulli_sampler, probabilities=(0.5, 0.5)),
    ),
    "better-coin": (
        40,
        80,
        partial(write_coin_task, chance=0.7),
        100,
        partial(make_bernoulli_sampler, probabilities=(0.5, 0.7)),
    ),
    "comment": (40, 6, partial(write_timing_task, share=1), 1, partial(make_timing_sampler, times=(1, 1))),
    "faster": (20, 6, partial(write_timing_task, share=0.8), 1, partial(make_timing_sampler, times=(1, 0.8))),
}
"""The runs, their evaluations, the task, and the cases and scores of the simulation."""


def measure_row(lab: Lab, row: str) -> str:
    runs, evals, write_task, cases, draw = ROWS[row]
    results = []
    for number in range(runs):
        name = f"{row}{number}"  # The name seeds the evaluator's random numbers.
        write_task(lab, name)
        arguments = [
            "optimizer=best_of_n",
            "budget.usd=10",
            f"budget.evals={evals}",
            "report=none",
            f"out={name}",
        ]
        done = lab.run("optimize", name, *lab.endpoint.arguments, *arguments)
        assert Path(name, "result.json").exists(), done
        results.append(json.loads(Path(name, "result.json").read_text()))
    tested, accepted = (sum(bool(result[key]) for result in results) for key in ("pairs", "accepted"))
    random = np.random.default_rng(0)
    simulated = np.mean([is_gain_claimed(draw(random), cases) for _ in range(SIMULATED)])
    return f"| {row} | {runs} | {tested} | {accepted} | {simulated:.1%} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    print(f"| Row | Runs | Tested | Claimed | Claimed of {SIMULATED:,} simulated |\n|---|--:|--:|--:|--:|")
    for row in parser.parse_args().rows or ROWS:
        with tempfile.TemporaryDirectory() as temporary, chdir(temporary), Endpoint() as endpoint:
            os.environ.update(endpoint.environment)
            print(measure_row(Lab(Path(temporary), endpoint), row), flush=True)
