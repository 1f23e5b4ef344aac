"""Compare the judge's scores with published ones, or with those of an earlier run.

    python benchmarks/agreement.py CHECKOUT SCORES.csv OUT.csv [--rows N] [--sandbox NAME]

SCORES.csv and OUT.csv have the columns problem, solution and score, so a later run can be compared with
OUT.csv. Repeating the command resumes it.
"""

import argparse
import csv
import json
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from random import Random

from terrarium import sandbox
from terrarium.task.frontier import find_problems, load_problem

TOLERANCE = 0.01
COLUMNS = ["problem", "solution", "score", "expected", "seconds", "info"]

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def sample_rows(rows: list[Row], count: int, seed: int) -> list[Row]:
    """Sample the problems round-robin. Every second round prefers a row with a score above 0."""
    rng = Random(seed)
    remaining_rows = defaultdict(list)
    for row in rng.sample(rows, len(rows)):
        remaining_rows[row["problem"]].append(row)
    chosen: list[Row] = []
    for round_index in range(len(rows)):
        for problem_rows in filter(None, remaining_rows.values()):
            above_zero = [row for row in problem_rows if float(row["score"]) and round_index % 2 == 0]
            chosen.append((above_zero or problem_rows)[0])
            problem_rows.remove(chosen[-1])
    return chosen[:count]


def judge_rows(checkout: Path, rows: list[Row], out: Path) -> None:
    problem_directories = find_problems(checkout)
    done = {(row["problem"], row["solution"]) for row in read_rows(out)} if out.exists() else set()
    with out.open("a", newline="", buffering=1) as file:
        writer = csv.writer(file)
        if not file.tell():
            writer.writerow(COLUMNS)
        for row in rows:
            problem, solution = row["problem"], row["solution"]
            if (problem, solution) not in done:
                evaluator = load_problem(problem_directories[problem]).evaluator
                evaluator.prepare()
                source = (checkout / "algorithmic/solutions" / problem / solution).read_text(errors="replace")
                start_time = time.monotonic()
                score, info = evaluator(source, None)
                seconds = round(time.monotonic() - start_time, 2)
                writer.writerow([problem, solution, score, row["score"], seconds, json.dumps(info)])


def print_summary(rows: list[Row]) -> None:
    misses = [row for row in rows if abs(float(row["score"]) - float(row["expected"])) > TOLERANCE]
    for row in misses:
        print("{problem}/{solution}: {score}, expected {expected}\n    {info}".format_map(row))
    print(
        f"{len(rows) - len(misses)} of {len(rows)} match to {TOLERANCE}, "
        f"on {len({row['problem'] for row in rows})} problems; "
        f"{sum(float(row['expected']) > 0 for row in rows)} expected scores are above 0"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("checkout", "scores", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rows", type=int, default=250)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sandbox", default="docker")
    parser.add_argument("--cores", type=int, help="use no more cores than this")
    arguments = parser.parse_args()
    setup = sandbox.prepare_backend(arguments.sandbox)
    sandbox.set_backend(replace(setup, cores=setup.cores[::-1][: arguments.cores]))
    print(setup.describe(), flush=True)
    judge_rows(
        arguments.checkout,
        sample_rows(read_rows(arguments.scores), arguments.rows, arguments.seed),
        arguments.out,
    )
    print_summary(read_rows(arguments.out))


if __name__ == "__main__":
    main()
