"""Complete sweeps: highly concurrent ones, judge-bound ones, and their scaling."""

import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measure import compare_interfaces, print_row, run_terrarium
from terrarium.sandbox.cores import list_available_cores
from tests.server.test_roles import make_role_overrides
from tests.support.endpoint import Endpoint, ScriptedReply
from tests.support.lab import Lab, wait_until

TUNED = Path(__file__).parents[1] / "tasks/courier_route/solutions/tuned.cpp"
SOLVE = """
import terrarium
def evaluate(candidate):
    return len(terrarium.complete(candidate).text)
"""


def write_number_task(lab: Lab, delay: float = 0) -> None:
    lab.write_task()
    lab.endpoint.script = lambda request: ScriptedReply(f"```\n{request['seed']}\n```", delay=delay)


def measure_concurrent_runs(lab: Lab) -> None:
    write_number_task(lab, delay=1)
    arguments = ["optimizers=[refine,gepa,autoresearch,meta_harness]", "seeds=50", "budget.evals=20"]
    seconds = run_terrarium(*lab.build_sweep_arguments(*arguments, "concurrency=200")).seconds
    chain = lab.query_value("SELECT MAX(calls) FROM runs")
    print_row("200 runs at once, with 1 s a model call", seconds, "s", "The longest chain of calls", chain)


def measure_stages(lab: Lab) -> None:
    write_number_task(lab)
    for engine in ("refine", "gepa", "autoresearch"):
        arguments = [f"optimizers=[{engine}]", "budget.evals=1", "concurrency=1"]
        few, many = (
            run_terrarium(*lab.build_sweep_arguments(*arguments, f"seeds={n}", f"out={engine}{n}"))
            for n in (1, 101)
        )
        run_ms = 10 * (many.seconds - few.seconds)
        print_row(f"A whole {engine} run of one proposal", run_ms, "ms", "The target for its start", 50)
    write_number_task(lab, delay=5)
    arguments = ["optimizers=[refine,gepa,autoresearch]", "seeds=10", "budget.evals=1"]
    with lab.start(*lab.build_sweep_arguments(*arguments)) as process:
        wait_until(lambda: lab.endpoint.in_flight == 30)
        forkers = psutil.Process(process.pid).children()
        waiting = max((forker.children() for forker in forkers), key=len)
        private_megabytes = [child.memory_full_info().uss / 2**20 for child in waiting]
        process.communicate()
    print_row("A waiting stage's own memory, median", median(private_megabytes), "MB", "The target", 25)
    print_row("The same, largest", max(private_megabytes), "MB", "The target", 25)


def measure_judge_utilization(lab: Lab) -> None:
    lab.endpoint.script = lambda request: f"```\n{TUNED.read_text()}// {request['seed']}\n```"
    arguments = ["tasks=[courier_route]", "optimizers=[best_of_n]", "seeds=8", "model.max_output_tokens=4000"]
    arguments.append("sandbox=bubblewrap")  # Docker's containers are not our children, and so not counted.
    run_terrarium(*lab.build_sweep_arguments(*arguments, "budget.evals=1", "seeds=1", "out=warm"))
    used, start_time = {}, time.perf_counter()
    with lab.start(*lab.build_sweep_arguments(*arguments, "budget.evals=20")) as process:
        while process.poll() is None:
            used |= _read_sandbox_cpu_seconds(process.pid)
            time.sleep(0.5)
    core_seconds = (time.perf_counter() - start_time) * len(list_available_cores())
    print_row(
        "Compiling, running and checking in a judge-bound sweep",
        sum(used.values()),
        "s",
        "Cores x time",
        core_seconds,
    )


def _read_sandbox_cpu_seconds(pid: int) -> dict[int, float]:
    """Return the CPU time of the child processes that each sandbox's supervisor has reaped."""
    try:
        supervisors = [
            process for process in psutil.Process(pid).children(True) if process.parent().name() == "bwrap"
        ]
        return {process.pid: sum(process.cpu_times()[2:4]) for process in supervisors}
    except (psutil.Error, AttributeError):
        return {}


def measure_models(lab: Lab) -> None:
    write_number_task(lab)
    lab.write_task(evaluator=SOLVE)
    with Endpoint() as other:
        for evals in (10, 1000):
            arguments = lab.build_sweep_arguments(
                "optimizers=[best_of_n]", f"budget.evals={evals}", *make_role_overrides("solver", other)
            )
            compare_interfaces(f"{evals:,} evaluations that call a second model", arguments)


def measure_scaling(lab: Lab) -> None:
    write_number_task(lab)
    for label, key, small, other in (
        ("evaluations", "budget.evals", 2000, "seeds=1"),
        ("runs", "seeds", 850, "budget.evals=1"),
    ):
        commands = [
            lab.build_sweep_arguments("optimizers=[best_of_n]", other, f"{key}={size}", f"out={label}{size}")
            for size in (small, 10 * small)
        ]
        few, many = (run_terrarium(*arguments) for arguments in commands)
        print_row(f"A sweep of {10 * small:,} {label}", many.seconds, "s", f"{small:,}", few.seconds)
        print_row("Its largest process", many.megabytes, "MB", f"{small:,}", few.megabytes)
    print_row("Resuming those runs once finished", run_terrarium(*commands[1]).seconds, "s", "The target", 5)
