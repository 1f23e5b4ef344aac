"""`terrarium optimize`"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from terrarium.cli import print_error, split_settings
from terrarium.errors import UsageError

if TYPE_CHECKING:
    from terrarium.runner.optimize.single_run import RunResult
    from terrarium.runner.planning.plan import Plan
    from terrarium.stats.improvement import Gain

USAGE = """\
usage: terrarium optimize TASK [key=value ...]

Improves one artifact. Writes result.json, and best.* if the gain is beyond the noise; otherwise the status
is 1. Run the same command again to resume.

  optimizer=NAME      Default: omni.
  budget.usd=X        And budget.tokens, .evals, .seconds.
  stall=N             End a stage after N candidates in a row with no gain.
  stop_at_score=X     End once the selection score reaches X.
  confidence=0.95     The confidence level of the gain test. With 0, one new score of each decides.
  pairs=24            How many times the seed and the answer may be scored in pairs, over all cases.
  min_improvement=X   The gain, in the task's units, from which best.* is written. Default: any gain.
  branch=NAME         For a repository task, the new branch that gets the accepted candidates.
  out=DIR             Where to write.

A sweep's other keys apply too, such as model."""


_SCORE_KEYS = ("baseline", "optimized", "improvement", "interval", "cases", "pairs", "held_out")
_METADATA_KEYS = (
    "usd",
    "tokens",
    "billed_usd",
    "billed_tokens",
    "stop_reason",
    "found_by",
    "error",
    "unscored",
)


def main(arguments: list[str], cfg: bool = False) -> int:
    positional, overrides = split_settings(arguments)
    if len(positional) != 1:
        raise UsageError("optimize takes one task: terrarium optimize TASK [key=value ...]")

    from rich.console import Console

    from terrarium.cli.options import OptimizeOptions, load_for_task, print_config
    from terrarium.runner.console.launch import print_lines
    from terrarium.runner.optimize.result_summary import format_summary
    from terrarium.runner.optimize.single_run import run_single
    from terrarium.runner.planning.plan import make_plan
    from terrarium.task.candidates import write_candidate_file
    from terrarium.task.repository import check_branch, commit_candidates, is_repository

    config, options, task = load_for_task(positional[0], overrides, OptimizeOptions)
    if cfg:
        return print_config(config, options)
    if config.seeds != 1 or len(config.optimizers or []) > 1:
        raise UsageError(
            f"optimize makes one run, got seeds={config.seeds} and optimizers={config.optimizers}; "
            "to compare optimizers or seeds, use sweep"
        )
    optimizer = options.optimizer or (config.optimizers or ["omni"])[0]
    plan = make_plan(config.model_copy(update={"optimizers": [optimizer]}), [task])
    if not config.out:
        plan = replace(plan, output_directory=_choose_default_directory(plan, task.name, optimizer))
    directory = plan.output_directory
    if options.branch and not is_repository(task):
        raise UsageError(f"branch={options.branch} requires a repository task, which {task.name} is not")
    previous = _read_previous_result(directory)
    committed = previous.get("branch")
    branch = options.branch or committed or f"terrarium/{directory.resolve().name}"
    if is_repository(task) and branch != committed:
        check_branch(task, branch)

    console = Console(highlight=False)
    run_result = run_single(plan, console, options)
    if config.dry_run:
        return 0
    metadata, answer = run_result.result.metadata, run_result.result.best_candidate
    result = {
        "task": task.name,
        "optimizer": optimizer,
        **{name: metadata[name] for name in _SCORE_KEYS},
        "confidence": options.confidence,
        "selection": {"baseline": metadata["start_score"], "optimized": run_result.result.best_score},
        "accepted": _is_accepted(run_result.gain, options.min_improvement),
        "evals": run_result.result.total_evals,
        **{name: metadata[name] for name in _METADATA_KEYS},
    }
    _delete_stale_answers(directory, previous.get("candidate"))
    if result["unscored"] and answer is not None:
        path = write_candidate_file(answer, task.suffix, directory / "unscored")
        print_lines(console, f"The answer so far is in {path}.")
    elif run_result.accepted and answer is not None and not result["accepted"]:
        result["candidate"] = write_candidate_file(answer, task.suffix, directory / "candidate").name
    if result["accepted"] and answer is not None:
        result["best"] = write_candidate_file(answer, task.suffix, directory / "best").name
        needs_commit = is_repository(task) and branch != committed
        if needs_commit and commit_candidates(task, run_result.accepted, branch):
            committed = branch
    if committed:
        result["branch"] = committed
    (directory / "result.json").write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
    print_lines(console, "", *format_summary(run_result, options), *_format_output_paths(result, directory))
    if run_result.interrupted:
        print_error("Interrupted. The same command resumes.")
    elif not (result["accepted"] or result["unscored"]):
        _print_rejection(run_result, options.min_improvement)
    return 0 if result["accepted"] else 1


def _delete_stale_answers(directory: Path, rejected_name: object) -> None:
    """Delete the answer files of an earlier launch, whose result.json lists `rejected_name` as candidate."""
    # Any other candidate.* file may belong to the user.
    rejected_files = [path for path in directory.glob("candidate.*") if path.name == rejected_name]
    for path in [*directory.glob("best.*"), *directory.glob("unscored.*"), *rejected_files]:
        path.unlink()


def _print_rejection(run_result: "RunResult", min_improvement: float | None) -> None:
    from terrarium.runner.optimize.result_summary import describe_rejection

    if run_result.gain.is_significant:
        reason = f"The gain is below min_improvement={min_improvement}."
    else:
        reason = describe_rejection(run_result)
    print_error(f"No best.* was written. {reason}")


def _choose_default_directory(plan: "Plan", task: str, optimizer: str) -> Path:
    """Derive the directory from the task and settings, so that a change starts a new run without an error."""
    from terrarium._util.hashing import compute_digest
    from terrarium.runner.planning.resumption import get_fixed_settings

    settings_hash = compute_digest(
        get_fixed_settings(plan), plan.tasks[task].version, plan.describe_optimizer(optimizer)
    ).hex()[:8]
    task_slug = "".join(character if character.isalnum() else "_" for character in task)
    return Path("sweeps", f"{task_slug}_{optimizer}_{settings_hash}")


def _read_previous_result(directory: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((directory / "result.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _is_accepted(gain: "Gain", min_improvement: float | None) -> bool:
    if min_improvement is None or gain.baseline is None or gain.optimized is None:
        return gain.is_significant
    # Allow for rounding: in floating point, 0.3 - 0.2 < 0.1.
    tolerance = 1e-12 * max(abs(gain.optimized), abs(gain.baseline))
    meets_minimum = gain.optimized - gain.baseline >= min_improvement - tolerance
    return meets_minimum and (gain.is_significant or not gain.interval)


def _format_output_paths(result: dict[str, Any], directory: Path) -> list[str]:
    lines = [f"Result: {directory / 'result.json'}"]
    if "best" in result:
        lines.append(f"Best:   {directory / result['best']}")
    if "candidate" in result:
        lines.append(f"Candidate, not accepted: {directory / result['candidate']}")
    if "branch" in result:
        lines.append(f"Branch: {result['branch']}")
    return lines
