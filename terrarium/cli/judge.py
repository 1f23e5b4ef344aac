"""`terrarium judge`"""

from json import dumps
from pathlib import Path
from typing import Any

from terrarium.cli import split_settings
from terrarium.errors import UsageError

USAGE = """\
usage: terrarium judge TASK FILE... [--json] [key=value ...]

Scores candidate files as a run's answer is scored: on the test split if the task has one.
The exit status is 0 even if a candidate fails.

  --json       Print one JSON object per line, with file, score and info. A failed evaluation has score null.
  split=NAME   train, val or test.

A sweep's keys apply too, such as sandbox, model and frontier_cs.root."""

BATCH_SIZE = 32
"""The number of files scored concurrently. Results are printed in order after each batch."""


def main(arguments: list[str], json: bool = False, cfg: bool = False) -> int:
    positional, settings = split_settings(arguments)
    if len(positional) < 2:
        raise UsageError("judge needs a task and at least one file: terrarium judge TASK FILE...")

    from terrarium.cli.options import JudgeOptions, load_for_task, print_config
    from terrarium.limits import CANDIDATE_BYTES
    from terrarium.runner.sweep.scoring import open_scorer
    from terrarium.task.candidates import read_candidate_file

    config, options, task = load_for_task(positional[0], settings, JudgeOptions)
    if cfg:
        return print_config(config, options)
    examples = task.list_ids(options.split) if options.split else task.final_ids
    if not examples:
        raise UsageError(f"{task.name} has no {options.split} split")
    files = positional[1:]
    for file in files:
        if Path(file).is_file() and Path(file).stat().st_size > CANDIDATE_BYTES:
            raise UsageError(
                f"{file} is too large for a candidate: expected at most {CANDIDATE_BYTES >> 20} MB"
            )
    candidates = [read_candidate_file(task, Path(file)) for file in files]
    with open_scorer(config, [task]) as score:
        for start in range(0, len(files), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            for file, scored in zip(files[batch], score(task, candidates[batch], examples), strict=True):
                rows = [
                    {"id": id, **evaluation._asdict()}
                    for id, evaluation in zip(examples, scored.results, strict=True)
                ]
                is_single = examples == [""] if json else len(examples) == 1
                info = scored.results[0].info if is_single else {"examples": rows}
                result = {"file": file, "score": scored.score, "info": info}
                print(dumps(result) if json else _format_result(**result), flush=True)
    return 0


def _format_result(file: Any, score: Any, info: Any) -> str:
    from terrarium._util.formatting import make_printable
    from terrarium.toolkit.search.text import format_fields

    feedback = [f"  {line}" for line in format_fields(info).splitlines()] if info else []
    score_text = "failed" if score is None else f"{score:.10g}"
    return "\n".join(map(make_printable, [f"{file}: {score_text}", *feedback]))
