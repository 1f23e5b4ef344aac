"""Build bounded feedback for an optimizer's prompt, without the candidate's output."""

import re
from collections import Counter
from statistics import fmean
from typing import Any

from terrarium._util.formatting import truncate_text
from terrarium.sandbox import ProcessResult
from terrarium.task.frontier.case import LIMIT_VERDICTS, CaseResult

MAX_REPORTED_CASES = 10
MAX_REPORTED_RATIOS = 100
MESSAGE_CHARACTERS = 200
COMPILER_CHARACTERS = 2000

DIAGNOSTIC = re.compile(r"error\b|undefined reference|^main\.cpp:.*required from here")
EXCERPT = re.compile(r" *\d* \|")


def describe_compile_error(outcome: ProcessResult) -> dict[str, Any]:
    """Return each error with its source excerpt, without warnings and lists of overloads."""
    lines = outcome.stderr.decode(errors="replace").splitlines()
    error_lines, in_error = [], False
    for line in lines:
        if not EXCERPT.match(line):
            in_error = bool(DIAGNOSTIC.search(line))
        if in_error:
            error_lines.append(truncate_text(line, 300))
    summary = "compile error"
    if outcome.status in LIMIT_VERDICTS:
        summary += f": the compiler passed its {LIMIT_VERDICTS[outcome.status]}"
    return {
        "summary": summary,
        "compiler": truncate_text("\n".join(error_lines or lines), COMPILER_CHARACTERS),
    }


def _format_case(number: int, result: CaseResult) -> str:
    usage = f"{result.seconds:.2f} s, {result.megabytes:.0f} MB"
    line = f"case {number}: {result.verdict}, ratio {result.ratio:.4g}, {usage}"
    return f"{line}: {truncate_text(result.message, MESSAGE_CHARACTERS)}" if result.message else line


def summarize_results(results: list[CaseResult]) -> tuple[float, dict[str, Any]]:
    score = 100 * fmean(result.ratio for result in results)
    counts = Counter(result.verdict for result in results)
    info: dict[str, Any] = {"summary": ", ".join(f"{count} {name}" for name, count in counts.most_common())}
    # The lowest-scoring case of each verdict comes first, so that a rare verdict is always reported.
    indices_by_ratio = sorted(range(len(results)), key=lambda index: results[index].ratio)
    index_by_verdict = {results[index].verdict: index for index in reversed(indices_by_ratio)}
    indices_by_priority = list(dict.fromkeys([*index_by_verdict.values(), *indices_by_ratio]))
    reported_indices = indices_by_priority[:MAX_REPORTED_CASES]
    info["cases"] = [_format_case(index + 1, results[index]) for index in sorted(reported_indices)]
    if len(results) > MAX_REPORTED_CASES:
        max_seconds = max(result.seconds for result in results)
        info["summary"] += (
            f"; the slowest took {max_seconds:.2f} s; the worst {MAX_REPORTED_CASES} cases are shown"
        )
        ratios = " ".join(f"{result.ratio:.2g}" for result in results[:MAX_REPORTED_RATIOS])
        info["ratios"] = ratios + (" ..." if len(results) > MAX_REPORTED_RATIOS else "")
    unbounded = 100 * fmean(result.unbounded for result in results)
    if abs(unbounded - score) > 0.01:
        info["unbounded_score"] = round(unbounded, 3)
    return score, info
