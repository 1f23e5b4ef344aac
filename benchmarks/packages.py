"""Tasks with packages: installing them, and candidates that import SciPy or return arrays."""

import os
import sys
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import psutil

from benchmarks.measure import compare_interfaces, print_row, run_terrarium
from terrarium import call_python, sandbox
from terrarium.sandbox import environments, pool
from tests.support.endpoint import make_block
from tests.support.lab import Lab

ROUNDS = 20
REQUIREMENTS = ["numpy", "scipy"]
CANDIDATE = "import scipy.optimize\ndef f(value=1): return value"
EVALUATOR = """
import terrarium
def evaluate(candidate):
    return terrarium.call_python(candidate, "f", [[]])[0].value
"""
API = f"""{EVALUATOR}
import sys
task = terrarium.make_task({CANDIDATE!r}, evaluator=evaluate, requirements={REQUIREMENTS}, deterministic=True)
terrarium.sweep(*sys.argv[1:], tasks=[task])
"""
# A baseline times itself inside the sandbox, so it leaves out the sandbox's cost.
TIMER = """
import os, subprocess, sys
def mean(work, rounds):
    work(0)
    began = sum(os.times()[:4])
    for round in range(rounds):
        work(1 + round)
    open("/sandbox/mean", "w").write(str(max(1, 1000 * (sum(os.times()[:4]) - began) / rounds)))
"""
FRESH = f"{TIMER}mean(lambda _: subprocess.run(['python', '-c', {CANDIDATE!r}], check=True), {ROUNDS})"


def measure_cpu_ms(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    """Return the mean CPU time of `work` once warm, over this process and its sandboxes."""

    def read_cpu_seconds() -> float:
        parent = psutil.Process()
        return sum(sum(process.cpu_times()[:4]) for process in [parent, *parent.children(recursive=True)])

    pool.close_idle_instances()  # A sandbox that exits during the measurement would lose its CPU time.
    work()
    initial_seconds = read_cpu_seconds()
    for _ in range(rounds):
        work()
    return 1000 * (read_cpu_seconds() - initial_seconds) / rounds


def measure_candidates(lab: Lab) -> None:
    sandbox.set_backend(sandbox.prepare_backend("bubblewrap"))  # Docker's containers are not our children.
    with environments.activate_environment(environments.build_environment(REQUIREMENTS)):
        terrarium_ms = measure_cpu_ms(partial(call_python, CANDIDATE, "f", [[]]))
        fresh = sandbox.run(["python", "-c", FRESH], limits=sandbox.Limits(600), collect=True)
        if fresh.status != "ok":
            sys.exit(fresh.stderr.decode())
        print_row(
            "A candidate that imports SciPy, CPU",
            terrarium_ms,
            "ms",
            "A fresh Python",
            float(fresh.files["mean"]),
        )
        small, large = (
            measure_cpu_ms(partial(call_python, CANDIDATE, "f", [[np.ones(size << 17)]]), 3)
            for size in (1, 10)
        )
        print_row("An array of 10 MB to a candidate and back, CPU", large, "ms", "1 MB", small)
    pool.close_idle_instances()


def measure_interfaces(lab: Lab) -> None:
    seed = lab.write_task(evaluator=EVALUATOR, seed=CANDIDATE, requirements=REQUIREMENTS) / "seed.txt"
    with mock.patch.dict(os.environ, TERRARIUM_CACHE=str(lab.directory / "cache")):
        cold, warm = (run_terrarium("judge", "number", seed, "sandbox=bubblewrap").seconds for _ in range(2))
        print_row("`judge`, installing NumPy and SciPy", cold, "s", "Once they are cached", warm)
        lab.endpoint.script = lambda request: make_block(f"{CANDIDATE} # {request['seed']}")
        for evals in (10, 300):
            arguments = lab.build_sweep_arguments(
                "optimizers=[best_of_n]", f"budget.evals={evals}", "sandbox=bubblewrap"
            )
            compare_interfaces(f"{evals} SciPy candidates", arguments, API)
