"""Prompt tasks: each scorer, and cases or scores in a workbook."""

import csv
import random
import time
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.measure import LOAD, compare_interfaces, print_row, run_python, run_terrarium
from terrarium.task.catalog import find_tasks
from terrarium.task.prompt.evaluator import PromptEvaluator
from tests.support.lab import Lab
from tests.support.workbook import write_workbook

# For each scorer: the expected answer, and a right reply.
SCORERS = {
    "exact": ("Oslo", "Oslo"),
    "contains": ("Oslo", "It is Oslo."),
    "label": ("positive", "Not negative. Answer: positive"),
    "regex": (r"\bOsl[oa]\b", "It is Oslo."),
    "numeric": ("1200", "So it costs $1,200."),
    "math": (r"\frac{\sqrt{2}}{2}", r"So $\boxed{\frac{1}{\sqrt{2}}}$."),
    "grid": ("[[1,2],[3,4]]", "It is [[1, 2], [3, 4]]."),
    "rubric": ("Oslo", "<grade>10</grade>"),
    "own.py": ("Oslo", "It is Oslo."),
}
CUSTOM_SCORER = "def evaluate(reply, case):\n    return case['expected'] in reply\n"
REASONING = "Take 3 of the 12 [or so], which is not 4.5, and try $x^2$ again.\n"


def write_table(path: Path, rows: list[list[object]]) -> Path:
    if path.suffix == ".xlsx":
        write_workbook(path, table=rows)
    elif path.suffix == ".parquet":
        pd.DataFrame(rows[1:], columns=pd.Index(rows[0])).to_parquet(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return path


def write_task(lab: Lab, scorer: str, cases: int, suffix: str = ".csv") -> Path:
    """Each case names its scorer, so that the scripted model can answer it."""
    (directory := lab.directory / f"{Path(scorer).stem}_{cases}_{suffix[1:]}").mkdir()
    rows: list[list[object]] = [[f"{scorer} case {n}", SCORERS[scorer][0]] for n in range(cases)]
    if scorer == "label":
        rows[0][1] = "negative"
    table = write_table(directory / f"cases{suffix}", [["input", "expected"], *rows])
    settings = {"objective": "Answer.", "seed": "prompt.txt", "cases": table.name, "scorer": scorer}
    settings |= {"rubric": "It names the city."} if scorer == "rubric" else {}
    for name, text in {
        "task.yaml": yaml.safe_dump(settings),
        "prompt.txt": "Answer.",
        "own.py": CUSTOM_SCORER,
    }.items():
        (directory / name).write_text(text)
    return directory


def measure_reply_ms(directory: Path, reply: str, rounds: int = 20) -> float:
    (task,) = find_tasks([str(directory)])
    assert isinstance(task.evaluator, PromptEvaluator)
    task.evaluator.prepare()
    task.evaluator.scorer(reply, task.train[0])
    start_time = time.process_time()
    for _ in range(rounds):
        task.evaluator.scorer(reply, task.train[0])
    return 1000 * (time.process_time() - start_time) / rounds


def measure_scorers(lab: Lab) -> None:
    def make_reply(request: dict[str, list[dict[str, str]]]) -> str:
        scorer = request["messages"][-1]["content"].partition(" ")[0]
        return SCORERS.get(scorer, SCORERS["rubric"])[1]

    lab.endpoint.script = make_reply
    # A third of the cases are test cases, which `judge` and a run's final score use.
    tasks = {cases: [write_task(lab, scorer, 3 * cases) for scorer in SCORERS] for cases in (3, 300)}
    for scorer, small, large in zip(SCORERS, *tasks.values(), strict=True):
        few, many = (
            run_terrarium("judge", task, task / "prompt.txt", "split=test", *lab.endpoint.arguments).seconds
            for task in (small, large)
        )
        print_row(f"`judge`, 300 cases scored by `{scorer}`", many, "s", "3 cases", few)
        if scorer != "rubric":  # Its work is a model call.
            short, long = (
                measure_reply_ms(small, REASONING * (size // len(REASONING)) + SCORERS[scorer][1])
                for size in (1000, 100_000)
            )
            print_row("Its CPU time for a reply of 100 KB", long, "ms", "1 KB", short)
    for cases, directories in tasks.items():
        arguments = [
            f"tasks=[{','.join(map(str, directories))}]",
            "optimizers=[zero_shot]",
            f"budget.evals={cases}",
        ]
        compare_interfaces(
            f"all scorers, {cases} cases a split", lab.build_sweep_arguments(*arguments, "stop_at_score=null")
        )


def measure_workbooks(lab: Lab) -> None:
    rng = random.Random(0)
    for size in (100, 100_000):
        scores: list[list[object]] = [["task", "optimizer", "seed", "score"]]
        scores += [[f"t{n // 5 % 20}", f"o{n % 5}", n // 100, 100 * rng.random()] for n in range(size)]
        seconds = {}
        for suffix in (".csv", ".xlsx", ".parquet"):
            task = write_task(lab, "exact", size, suffix)
            arguments = lab.build_sweep_arguments(f"tasks=[{task}]", "optimizers=[refine]", "dry_run=true")
            file = write_table(lab.directory / f"scores{size}{suffix}", scores)
            seconds[suffix] = {
                f"`sweep dry_run=true`, {size:,} cases": run_terrarium(*arguments).seconds,
                f"`terrarium.load`, {size:,} scores": run_python("-c", LOAD, file).seconds,
            }
        for suffix in (".xlsx", ".parquet"):
            for label, against in seconds[".csv"].items():
                print_row(f"{label} in `{suffix}`", seconds[suffix][label], "s", "In CSV", against)
