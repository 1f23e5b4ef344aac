"""Judge one case, with the official judge's limits and scoring."""

import math
import re
import signal
from dataclasses import dataclass
from typing import Any

from terrarium.sandbox import Limits, ProcessResult
from terrarium.sandbox.instance import Instance
from terrarium.sandbox.job import OUTPUT, Blob, Interactor, Job, Program, get_attachment_path
from terrarium.task.frontier.checker import Checker
from terrarium.task.frontier.config import ProblemCase
from terrarium.task.frontier.redaction import redact_message

MB = 1 << 20
# The measurement includes mapped files, so a checker within the official 256 MB can show 261 MB here.
CHECKER_LIMITS = Limits(cpu_seconds=10, memory_mb=256 + 16, stack_mb=256, processes=128)
PARTIAL_CREDIT = 7  # An exit status of testlib.
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
LIMIT_VERDICTS = {
    "time": "time limit",
    "memory": "memory limit",
    "output": "output limit",
    "disk": "disk limit",
}
SIGNAL_HINTS: dict[int, str] = {
    signal.SIGSEGV: "a bad memory access, or arrays or recursion past the memory limit",
    signal.SIGABRT: "a failed assertion, an uncaught exception or a buffer overflow",
    signal.SIGFPE: "integer division by zero",
    signal.SIGPIPE: "it kept printing after the interactor had ended",
}


@dataclass(frozen=True)
class CaseResult:
    verdict: str
    ratio: float
    unbounded: float
    seconds: float
    megabytes: float
    message: str


def _make_limits(case: ProblemCase, factor: int = 1, **extra_limits: Any) -> Limits:
    size_mb = case.megabytes * factor
    return Limits(
        case.seconds * factor, memory_mb=size_mb, stack_mb=size_mb, processes=128, disk_mb=128, **extra_limits
    )


def evaluate_default_case(
    instance: Instance, core: int, case: ProblemCase, solution: Blob, checker: Checker
) -> CaseResult:
    input_blob = Blob.from_path(case.input)
    limits = _make_limits(case, address_space_mb=case.megabytes, output_bytes=128 * MB, stderr_bytes=64 * MB)
    files = [checker.program, input_blob, OUTPUT, Blob.from_path(case.answer)]
    checker_program = Program(
        [get_attachment_path(index) for index in range(len(files))], CHECKER_LIMITS, files
    )
    solution_result, *checker_results = instance.run(
        Job(Program([get_attachment_path(0)], limits, [solution]), stdin=input_blob, checker=checker_program),
        core,
    )
    if not checker_results:
        return _describe_failure(solution_result, case)
    return _score_case(solution_result, checker_results[0], checker, "checker")


def evaluate_interactive_case(
    instance: Instance, core: int, case: ProblemCase, solution: Blob, checker: Checker
) -> CaseResult:
    interactor = Interactor(
        [get_attachment_path(0), get_attachment_path(1), "/dev/null", get_attachment_path(2)],
        _make_limits(case, 4),
        [checker.program, Blob.from_path(case.input), Blob.from_path(case.answer)],
        credit_pattern=rf"{checker.label}: [0.]*[1-9]",
        uses_timers=checker.uses_timers,
    )
    job = Job(
        Program([get_attachment_path(0)], _make_limits(case, stderr_bytes=MB), [solution]),
        interactor=interactor,
    )
    solution_result, checker_result = instance.run(job, core)
    result = _score_case(solution_result, checker_result, checker, "interactor")
    signal_number = -solution_result.exit_code
    was_killed = solution_result.status == "error" and signal_number in (signal.SIGKILL, signal.SIGPIPE)
    if solution_result.status == "ok" or (was_killed and not result.ratio):
        return result
    return _describe_failure(solution_result, case, result.message)


def read_ratio(message: str, label: str) -> float | None:
    """Return the first number after `label`, or None. A negative or non-finite number counts as 0."""
    if match := re.search(rf"{label}: ({NUMBER})", message, re.ASCII):
        return float(match[1]) if math.isfinite(float(match[1])) else 0
    return 0 if re.search(rf"{label}: (-|nan|inf)", message) else None


def _score_case(
    solution_result: ProcessResult, checker_result: ProcessResult, checker: Checker, role: str
) -> CaseResult:
    printed = (checker_result.stdout or checker_result.stderr).decode(errors="replace")
    ratio = unbounded = 0.0
    # The message of a checker that was killed, or that rejected the output, is never scored.
    if checker_result.status in ("ok", "error") and checker_result.exit_code in (0, PARTIAL_CREDIT):
        reported_ratio = read_ratio(printed, checker.label)
        ratio = float(checker_result.status == "ok") if reported_ratio is None else reported_ratio
        unbounded = read_ratio(printed, f"{checker.label}Unbounded") or ratio
    message = redact_message(printed.replace(checker.label, "Ratio"), checker.vocabulary)
    if ratio >= 1:
        verdict = "accepted"
    elif ratio:
        verdict = "partial"
    elif checker_result.exit_code in (0, PARTIAL_CREDIT):
        verdict = "no credit"
    else:
        verdict = "wrong answer"
    if not ratio and checker_result.status in LIMIT_VERDICTS:
        verdict, message = f"{role} failed", f"it passed its own {LIMIT_VERDICTS[checker_result.status]}"
    elif not ratio and checker_result.exit_code < 0:
        verdict, message = f"{role} failed", f"{_get_signal_name(-checker_result.exit_code)} {message}"
    return CaseResult(
        verdict, ratio, unbounded, solution_result.cpu_seconds, solution_result.memory_mb, message
    )


def _get_signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _describe_failure(
    solution_result: ProcessResult, case: ProblemCase, interactor_message: str = ""
) -> CaseResult:
    """Describe a failed solution without quoting its output, which could contain the hidden input."""
    verdict, message = LIMIT_VERDICTS.get(solution_result.status, "runtime error"), ""
    if solution_result.status == "time" and solution_result.cpu_seconds <= case.seconds:
        message = "it sat waiting; flush each line, and read only what is sent"
    elif solution_result.status == "error" and solution_result.exit_code > 0:
        message = f"exit status {solution_result.exit_code}"
    elif solution_result.status == "error" and b"std::bad_alloc" in solution_result.stderr:
        verdict, message = LIMIT_VERDICTS["memory"], "an allocation failed"
    elif solution_result.status == "error":
        hint = SIGNAL_HINTS.get(-solution_result.exit_code)
        message = _get_signal_name(-solution_result.exit_code) + (f" ({hint})" if hint else "")
    if interactor_message:
        message = f"{message}; interactor: {interactor_message}".removeprefix("; ")
    return CaseResult(verdict, 0, 0, solution_result.cpu_seconds, solution_result.memory_mb, message)
