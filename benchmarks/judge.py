"""Time the judge beside the official steps, on random solutions from a Frontier-CS checkout.

    python benchmarks/judge.py CHECKOUT [--solutions N] [--alone] [--sandbox NAME]

The baseline runs the checkout's solutions with no sandbox, so use only a checkout that you trust.
"""

import argparse
import math
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory, TemporaryFile

from terrarium import sandbox
from terrarium.task.frontier import find_problems
from terrarium.task.frontier.case import PARTIAL_CREDIT, read_ratio
from terrarium.task.frontier.config import Problem, ProblemCase, read_problem
from terrarium.task.frontier.evaluator import FrontierEvaluator
from terrarium.task.frontier.toolchain import OFFICIAL_COMMAND, PRECOMPILED_HEADERS

COMPILER = [str(Path(sandbox.__file__).with_name("g++")), *OFFICIAL_COMMAND[1:]]
TRIVIAL_CASES = 300
TRIVIAL = "#include <iostream>\nint main() { std::cout.flush(); }"

Evaluation = Callable[[], float]


def build_limited_command(
    argv: list[str], seconds: float, megabytes: float, address_space: bool = False
) -> list[str]:
    size = int(megabytes * (1 << 20))
    limits = [f"--cpu={math.ceil(seconds)}", f"--stack={size}", f"--fsize={128 << 20}", "--core=0"]
    limits.append(f"--as={size}" if address_space else f"--data={size}")
    return ["timeout", "--signal=KILL", str(2 * seconds), "prlimit", *limits, *argv]


def compile_source(source: Path, program: str, directory: str, *options: str) -> bool:
    command = ["sh", *COMPILER, "-x", "c++", str(source), *options, "-o", program]
    return subprocess.run(command, cwd=directory, capture_output=True).returncode == 0


def parse_ratio(message: bytes, status: int) -> float:
    if status not in (0, PARTIAL_CREDIT):
        return 0
    parsed_ratio = read_ratio(message.decode(errors="replace"), "Ratio")
    return float(status == 0) if parsed_ratio is None else parsed_ratio


def run_official_default_case(case: ProblemCase, directory: str) -> float:
    with case.input.open("rb") as stdin, Path(directory, "out").open("wb") as stdout:
        command = build_limited_command(["./a"], case.seconds, case.megabytes, address_space=True)
        if subprocess.call(command, cwd=directory, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL):
            return 0
    command = build_limited_command(["./chk", str(case.input), "out", str(case.answer)], 10, 256)
    checked = subprocess.run(command, cwd=directory, capture_output=True)
    return parse_ratio(checked.stdout or checked.stderr, checked.returncode)


def run_official_interactive_case(case: ProblemCase, directory: str) -> float:
    judging = build_limited_command(
        ["./chk", str(case.input), "out", str(case.answer)], 4 * case.seconds, 4 * case.megabytes
    )
    start = partial(subprocess.Popen, cwd=directory)
    with TemporaryFile() as message:
        with start(judging, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=message) as interactor:
            solving = build_limited_command(["./a"], case.seconds, case.megabytes)
            solution = start(
                solving, stdin=interactor.stdout, stdout=interactor.stdin, stderr=subprocess.DEVNULL
            )
        message.seek(0)
        return 0 if solution.wait() else parse_ratio(message.read(), interactor.returncode)


def run_official_judge(problem: Problem, source: Path, include: Path) -> float:
    """Compile the solution, compile the checker, and run the cases in turn."""
    with TemporaryDirectory() as directory:
        if not compile_source(source, "a", directory):
            return 0
        if not compile_source(problem.checker, "chk", directory, f"-I{include}"):
            raise RuntimeError(f"{problem.checker} does not compile")
        run = run_official_interactive_case if problem.interactive else run_official_default_case
        return 100 * fmean(run(case, directory) for case in problem.cases)


def run_terrarium_judge(judge: FrontierEvaluator, source: Path) -> float:
    return judge(source.read_text(errors="replace"))[0]


def measure_call(work: Callable[[], object]) -> tuple[float, object]:
    start_time = time.perf_counter()
    result = work()
    return time.perf_counter() - start_time, result


def measure_batch(evaluations: list[Evaluation], workers: int) -> tuple[float, list[float], list[float]]:
    """Return the total time, the time of each evaluation, and the scores."""
    with ThreadPoolExecutor(workers) as threads:
        start_time = time.perf_counter()
        seconds, scores = zip(*threads.map(measure_call, evaluations), strict=True)
        return time.perf_counter() - start_time, list(seconds), list(scores)


def print_comparison(name: str, baseline: float, judge: float) -> None:
    print(f"{name}: baseline {baseline:.2f} s, judge {judge:.2f} s, {baseline / judge:.1f}x", flush=True)


def measure_case_overhead_ms(setup: sandbox.Setup) -> tuple[float, float]:
    """Run and check a program that does nothing, on one core: as bare processes, and through the judge."""
    sandbox.set_backend(replace(setup, cores=setup.cores[:1]))
    with TemporaryDirectory() as directory:
        source = Path(directory, "chk.cc")
        source.write_text(TRIVIAL)
        compile_source(source, "a", directory)
        one = Problem(Path(directory), False, source, (ProblemCase(source, source, 1, 256),))
        few, many = (
            FrontierEvaluator(one),
            FrontierEvaluator(replace(one, cases=one.cases * (TRIVIAL_CASES + 1))),
        )
        few(TRIVIAL)

        def run_bare() -> None:
            for _ in range(2 * TRIVIAL_CASES):
                os.waitpid(os.posix_spawn(f"{directory}/a", ["a"], {}), 0)

        rounds = [
            [measure_call(work)[0] for work in (run_bare, lambda: few(TRIVIAL), lambda: many(TRIVIAL))]
            for _ in range(5)
        ]
    bare_seconds, short, long = map(median, zip(*rounds, strict=True))
    return 1000 * bare_seconds / TRIVIAL_CASES, 1000 * (long - short) / TRIVIAL_CASES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=lambda text: Path(text).resolve())
    parser.add_argument("--solutions", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sandbox", default="docker")
    parser.add_argument(
        "--alone", action="store_true", help="also time each evaluation with the other cores idle"
    )
    arguments = parser.parse_args()
    setup = sandbox.prepare_backend(arguments.sandbox)
    print(setup.describe(), f"{len(setup.cores)} cores", flush=True)
    bare, judged = measure_case_overhead_ms(setup)
    print(
        f"a trivial case: bare {bare:.2f} ms, judge {judged:.2f} ms, {judged - bare:.2f} ms added", flush=True
    )

    sandbox.set_backend(setup)
    root = arguments.checkout / "algorithmic"
    problems_by_id = {id: read_problem(directory) for id, directory in find_problems(root).items()}
    judges = {
        id: FrontierEvaluator(problem) for id, problem in problems_by_id.items() if not problem.missing_files
    }
    solution_paths = sorted(path for path in root.glob("solutions/*/*.cpp") if path.parent.name in judges)
    sources = {
        path: judges[path.parent.name]
        for path in Random(arguments.seed).sample(solution_paths, arguments.solutions)
    }
    warm_up = [
        partial(judge, f"#include <{entry}>\nnothing")
        for judge in sources.values()
        for entry in PRECOMPILED_HEADERS
    ]
    with ThreadPoolExecutor(len(setup.cores)) as threads:
        list(threads.map(measure_call, warm_up))

    sides: list[list[Evaluation]] = [
        [
            partial(run_official_judge, judge.problem, path, root / "judge/include")
            for path, judge in sources.items()
        ],
        [partial(run_terrarium_judge, judge, path) for path, judge in sources.items()],
    ]
    totals, seconds, scores = zip(*(measure_batch(side, len(setup.cores)) for side in sides), strict=True)
    for path, *figures in zip(sources, *seconds, *scores, strict=True):
        print("{}/{}: {:.2f} s and {:.2f} s; scores {:.2f} and {:.2f}".format(*path.parts[-2:], *figures))
    print_comparison(f"batch of {len(sources)}", *totals)
    print_comparison("median evaluation in the batch", *map(median, seconds))
    if arguments.alone:
        # Interleave the two judges, so that a change in the machine's speed affects both.
        pairs = [[measure_call(entry)[0] for entry in pair] for pair in zip(*sides, strict=True)]
        print_comparison("median evaluation alone", *map(median, zip(*pairs, strict=True)))


if __name__ == "__main__":
    main()
