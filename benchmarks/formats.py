"""Time other tools' evaluators in Terrarium and in their original tool: python -m benchmarks.formats TASK ...

Figures are mean CPU times on a task's initial program once warm, over every process involved, on bubblewrap.
`make bench` does the same for a small task in each format.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.measure import compare_interfaces, print_row, run_terrarium
from benchmarks.packages import ROUNDS, TIMER, measure_cpu_ms
from terrarium import sandbox
from terrarium.config.load import load_config
from terrarium.sandbox import pool
from terrarium.task.catalog import find_tasks
from terrarium.task.external.benchmark import PROGRAM_PATH, EvaluatorVerdict
from terrarium.task.external.evaluator import ExternalEvaluator
from terrarium.task.external.harness import Harness
from terrarium.task.external.imports import PROVIDED_MODULES
from tests.support.directories import write_directory
from tests.support.endpoint import make_block
from tests.support.lab import Lab
from tests.task.external.sample_tasks import FORMATS, SEED, add_solution_class

CANDIDATE = add_solution_class(SEED)
AS_COMMAND = "mean(lambda _: subprocess.run(sys.argv[2:], check=True), int(sys.argv[1]))"
# As OpenEvolve does it: the evaluator is loaded once, and each candidate is a new file in the same process.
IN_PROCESS = """
import importlib, shutil
sys.path.append("/sandbox")
from terrarium.task.external.entry_points.evaluator import install_provided_modules
install_provided_modules(sys.argv[3:])
import evaluator
def evaluate(round):
    importlib.invalidate_caches()
    evaluator.evaluate(shutil.copy(sys.argv[2], f"/tmp/program{round}.py"))
mean(evaluate, int(sys.argv[1]))
"""


def measure_original_tool_ms(harness: Harness, candidate: str, rounds: int) -> float:
    """Run a timing script in place of the evaluator, with the same files and packages."""
    provided = set(harness.modules).intersection(PROVIDED_MODULES)
    script, *arguments = (
        (AS_COMMAND, *harness.benchmark.command)
        if harness.benchmark.command
        else (IN_PROCESS, PROGRAM_PATH, *provided)
    )
    timed = replace(
        harness.benchmark,
        command=("python", "-c", TIMER + script, str(rounds), *arguments),
        result_files=("/sandbox/mean",),
        parse_output=lambda output: EvaluatorVerdict({"ms": output.files[0]}),
    )
    attempt = replace(harness, benchmark=timed, protected=False).evaluate(candidate, seconds=3600)
    if not attempt.verdict.metrics.get("ms"):
        raise SystemExit(attempt.verdict.failure or attempt.output)
    return float(attempt.verdict.metrics["ms"])


def compare_evaluators(directories: list[str], rounds: int = ROUNDS, candidate: str | None = None) -> None:
    config = load_config([{"suite": {"allow_unprotected": True}, "dry_run": True}])
    sandbox.set_backend(sandbox.prepare_backend("bubblewrap"))
    for task in find_tasks(directories, None, config):
        assert isinstance(task.evaluator, ExternalEvaluator)
        harness = task.evaluator.harness
        program = candidate or harness.seed or ""
        terrarium_ms = measure_cpu_ms(partial(task.evaluator, program, None), rounds)
        print_row(
            f"Scoring `{task.name}`, CPU",
            terrarium_ms,
            "ms",
            "Its own tool",
            measure_original_tool_ms(harness, program, rounds),
        )
    pool.close_idle_instances()


def measure_evaluators(lab: Lab) -> None:
    directories = [
        str(write_directory(lab.directory / tool / "small", files)) for tool, files in FORMATS.items()
    ]
    compare_evaluators(directories, candidate=CANDIDATE)


def measure_interfaces(lab: Lab) -> None:
    lab.endpoint.script = lambda request: make_block(f"{CANDIDATE}# {request['seed']}")
    (file := lab.directory / "candidate.py").write_text(CANDIDATE)

    def build_arguments(task: object, *arguments: str) -> list[str]:
        return lab.build_sweep_arguments(
            f"tasks=[{task}]", "optimizers=[best_of_n]", "sandbox=bubblewrap", *arguments
        )

    for tool, files in FORMATS.items():
        directory = write_directory(lab.directory / tool, files)
        _, one, many = (
            run_terrarium("judge", directory, *[file] * n, "sandbox=bubblewrap") for n in (1, 1, 30)
        )
        print_row(f"`judge`, 30 files in the format `{tool}`", many.seconds, "s", "One file", one.seconds)
        compare_interfaces(f"30 candidates in `{tool}`", build_arguments(directory, "budget.evals=30"))

    costs = []
    for size in (10, 100):
        for number in range(size):
            # A passed trial is cached by content, so give each task a unique text.
            text = f"prompt: {{system_message: 'Task {number} of {size} in {lab.directory.name}'}}"
            write_directory(
                lab.directory / f"suite{size}/task{number}", FORMATS["openevolve"] | {"config.yaml": text}
            )
        costs.append(run_terrarium(*build_arguments(f"suite{size}", "budget.evals=1", f"out={size}")))
    print_row("Trying and running a suite of 100 task folders", costs[1].seconds, "s", "10", costs[0].seconds)
    print_row("Its largest process", costs[1].megabytes, "MB", "10", costs[0].megabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--candidate", type=Path, help="for tasks that have no initial program")
    options = parser.parse_args()
    compare_evaluators(options.tasks, options.rounds, options.candidate and options.candidate.read_text())
