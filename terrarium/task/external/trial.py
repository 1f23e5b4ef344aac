"""Check an external task before any spend: that it runs, scores the candidate, and can be protected."""

import re
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from textwrap import shorten

from terrarium.task.external import parity, trial_cache
from terrarium.task.external.benchmark import EvaluatorVerdict, NeedsSharedProcess, UnsupportedTask
from terrarium.task.external.harness import Harness, HarnessResult
from terrarium.task.external.probing import Prober, find_timing_dependence
from terrarium.task.external.trial_cache import TrialOutcome
from terrarium.task.rpc import guard, probes

SLOW_SECONDS = 60
"""A suite excludes a task whose initial program takes longer. A slower reference solution is skipped."""
MAX_REPEATED_SECONDS = 2
"""A program that is faster than this is scored a third time, to measure noise."""
MARKED_PYTHON = f"open({guard.MARK_FILE!r}, 'w').write('1')\nraise RuntimeError('a marked candidate')\n"
MARKED_TEXT = "} a marked candidate, which is invalid in every language (\n"
PROSE_SUFFIXES = (".txt", ".md")

_MISSING_DEPENDENCY = re.compile(
    r"No module named|FileNotFoundError|No such file|\b(not found|not installed|Could not find|No .* found)\b"
)
_MISSING_MODULE_HINT = (
    "; if a package provides it, list that under requirements in a task.yaml whose from names this directory"
)


def check_harness(harness: Harness, in_suite: bool = False) -> TrialOutcome:
    """Return the outcome of the task's trial, which is cached. Raise `UnsupportedTask` if it fails."""
    outcome = trial_cache.read_outcome(harness)
    if not outcome or not (outcome.is_complete or in_suite):
        outcome = _run_trial(harness, SLOW_SECONDS if in_suite else None)
        trial_cache.write_outcome(harness, outcome)
    if in_suite and (outcome.seconds > SLOW_SECONDS or not outcome.is_complete):
        raise UnsupportedTask(
            f"its initial program takes longer than {SLOW_SECONDS} s; to run it anyway, list its directory in"
            " tasks"
        )
    if outcome.unprotectable_reason:
        raise NeedsSharedProcess(outcome.unprotectable_reason)
    return outcome


def _run_trial(harness: Harness, max_seconds: float | None) -> TrialOutcome:
    programs = ({"initial program": harness.seed} if harness.seed else {}) | harness.references
    name, program = next(iter(programs.items()), ("empty program", ""))
    timeout = harness.benchmark.timeout
    seconds = min(max_seconds or timeout, timeout)
    original = harness.unprotected.evaluate(program, seconds=seconds)
    if original.timed_out and seconds < timeout:
        return TrialOutcome(seconds, is_complete=False)
    if not original.timed_out:
        _check_result(harness, original, name if program else None)
    _check_candidate_is_scored(harness, original if program else None)
    outcome = TrialOutcome(original.seconds)
    if not harness.protected:
        scores = [harness.get_score(original.verdict)]
        if harness.measures_noise:
            scores += [harness.score_program(program) for _ in range(2)]
        return replace(outcome, is_noisy=parity.is_noisy(scores))
    return _check_protection(harness, programs or {name: program}, original, outcome)


def _check_protection(
    harness: Harness, programs: dict[str, str], original: HarnessResult, outcome: TrialOutcome
) -> TrialOutcome:
    """Compare each of `programs` both ways, and probe the first, whose unprotected result is `original`."""
    compared_names: list[str] = []
    for name, program in programs.items():
        if compared_names:
            original = harness.unprotected.evaluate(
                program, seconds=min(SLOW_SECONDS, harness.benchmark.timeout)
            )
            if original.timed_out:
                continue
        protected = harness.evaluate(program, probe=probes.RECORD)
        if reason := protected.needs_shared_process or _find_slowdown(harness, name, protected, original):
            return replace(outcome, unprotectable_reason=reason)
        comparison = harness.compare_results(program, protected, original)
        if not comparison.agrees:
            reason = f"its {name} scores {comparison.describe()}{_format_cause(protected.verdict)}"
            return replace(outcome, unprotectable_reason=reason)
        if not compared_names:
            outcome = _probe_evaluator(harness, program, protected, comparison, outcome)
            if outcome.unprotectable_reason:
                return outcome
        compared_names.append(name)
    return replace(outcome, compared_programs=", ".join(compared_names))


def _format_cause(verdict: EvaluatorVerdict) -> str:
    """Return the error in `verdict` in parentheses, or an empty string if it has none."""
    error = verdict.failure or verdict.feedback.get("program_error") or verdict.metrics.get("error")
    text = shorten(" ".join(_iter_lines(error)), 200, placeholder=" ...")
    return f" ({text})" if text else ""


def _find_slowdown(
    harness: Harness, name: str, protected: HarnessResult, original: HarnessResult
) -> str | None:
    """Describe the cost of copying the calls, if that uses more than half of the time limit."""
    timeout = harness.benchmark.timeout
    if original.timed_out or not (protected.timed_out or protected.seconds - original.seconds > timeout / 2):
        return None
    duration = "exceeds" if protected.timed_out else f"takes {protected.seconds:.2g} s of"
    return (
        f"its evaluator calls the candidate too often: its {name} takes {original.seconds:.2g} s unprotected,"
        f" and protected it {duration} the limit of {timeout:g} s"
    )


def _probe_evaluator(
    harness: Harness,
    program: str,
    protected: HarnessResult,
    comparison: parity.Comparison,
    outcome: TrialOutcome,
) -> TrialOutcome:
    scores = [*comparison.protected_scores, *comparison.original_scores]
    if protected.seconds < MAX_REPEATED_SECONDS:
        scores.append(harness.score_program(program))
    outcome = replace(outcome, is_noisy=parity.is_noisy(scores))
    baselines = [score for score in scores if score is not None]
    if not baselines:
        return outcome
    # An altered result may send the evaluator into a loop, which gains the candidate nothing.
    seconds = min(harness.benchmark.timeout, 3 * protected.seconds + 5)

    def score_probe(probe: str) -> parity.Score:
        result = harness.evaluate(program, seconds=seconds, probe=probe, slow_replies=protected.slow_replies)
        return harness.get_score(result.verdict)

    prober = Prober(score_probe, baselines)
    weakness = prober.find_weakness(protected.traits)
    if outcome.is_noisy and not weakness:  # A score that depends on a clock does not repeat.
        weakness = find_timing_dependence(
            lambda: harness.get_score(harness.evaluate(program, seconds=seconds, probe=probes.DELAY).verdict),
            lambda: harness.score_program(program),
            median(baselines),
        )
    return replace(outcome, unprotectable_reason=weakness, probe_count=prober.probe_count)


def _check_candidate_is_scored(harness: Harness, original: HarnessResult | None) -> None:
    """Raise `UnsupportedTask` unless a marked, invalid candidate reaches the evaluator."""
    marked = harness.unprotected.evaluate(MARKED_PYTHON if harness.suffix == ".py" else MARKED_TEXT)
    if marked.was_mark_executed or marked.timed_out:
        return
    path = harness.benchmark.program + harness.suffix
    if not marked.was_read:
        cause = _format_cause(marked.verdict)
        raise UnsupportedTask(f"its evaluator never reads the candidate's file, {path}{cause}")
    score = harness.get_score(marked.verdict)
    has_same_score = original and score and score == harness.get_score(original.verdict)
    if has_same_score and (score or 0) > 0 and harness.suffix not in PROSE_SUFFIXES:
        raise UnsupportedTask(
            f"its evaluator does not score the candidate: an invalid {path} gets {score:.6g},"
            " as a valid one does"
        )


def _check_result(harness: Harness, result: HarnessResult, program_name: str | None) -> None:
    """Raise `UnsupportedTask` if `result` shows a broken task. An empty program has no `program_name`."""
    verdict, score = result.verdict, harness.get_score(result.verdict)
    if score is not None and score > 0:
        return
    output_lines = _iter_lines([verdict.failure, verdict.metrics, verdict.feedback, result.output])
    # An empty program is expected to fail, so only a missing module indicates a problem.
    for line in output_lines:
        is_missing = _MISSING_DEPENDENCY.search(line) if program_name else "No module named" in line
        if is_missing:
            hint = _MISSING_MODULE_HINT if "No module named" in line else ""
            raise UnsupportedTask(
                f"its evaluator has a missing dependency: {shorten(line, 160, placeholder=' ...')}{hint}"
            )
    if program_name and verdict.failure and not verdict.metrics:
        raise UnsupportedTask(f"with its own {program_name}, {verdict.failure}")
    if program_name and not verdict.failure and not verdict.metrics.keys() & harness.score_keys:
        numeric_metrics = [name for name, value in verdict.metrics.items() if isinstance(value, int | float)]
        raise UnsupportedTask(
            f"it reports no {harness.score_keys[0]}; set suite.score=KEY, or score: KEY in a task.yaml,"
            f" to one of {', '.join(numeric_metrics)}"
        )


def _iter_lines(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from ("".join(filter(str.isprintable, line)) for line in value.splitlines())
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_lines(item)
