"""The result of one command in the sandbox: its output, and the violations that the guard recorded."""

import re
from ast import literal_eval
from collections import Counter
from dataclasses import dataclass
from typing import Any

from terrarium.task.repository.score import find_scores

_MAX_TAIL_CHARACTERS = 3000
# Colours and cursor movements, links and titles, and short sequences such as a choice of character set.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?")
_GUARD_FRAMES = re.compile(
    r'(?:^  File "<frozen importlib.*\n)*^  File ".*/guard/sitecustomize\.py".*\n(?:    .*\n)*', re.MULTILINE
)


@dataclass(frozen=True)
class CommandReport:
    exit_code: int
    stdout: str
    stderr: str
    truncated: bool
    """Whether `stdout` is only a prefix of the output."""
    changed: list[str]
    """Protected files that the command changed."""
    violations: list[str]
    """Each completes the sentence "the candidate ..."."""

    @property
    def tail(self) -> str:
        streams = filter(None, (self.stdout.strip(), self.stderr.strip()))
        return "\n".join(
            text if len(text) <= _MAX_TAIL_CHARACTERS else f"[...]{text[-_MAX_TAIL_CHARACTERS:]}"
            for text in streams
        )


def read_report(payload: dict[str, Any], metric: str | None) -> CommandReport:
    """Parse the JSON report of `sandbox_entry_point.py`."""
    stdout, stderr = (_GUARD_FRAMES.sub("", _ESCAPES.sub("", payload[name])) for name in ("stdout", "stderr"))
    violations: list[str] = []
    unfinished: Counter[int] = Counter()
    direct_pids: set[int] = set()  # Processes whose output no pipeline or redirection changes.
    for pid, kind, text in map(_parse_event, payload["guard"].splitlines()):
        unfinished[pid] += (kind == "begin") - (kind == "end")
        if kind == "violation":
            violations.append(text)
        elif kind == "candidate" and find_scores(text, metric):
            violations.append("printed a score")
        elif kind == "pipe" and text == payload["pipe"]:
            direct_pids.add(pid)
        elif kind == "command" and pid in direct_pids:
            for line in {line for line in text.splitlines() if find_scores(line, metric)}:
                if line not in stdout:
                    violations.append("hid the benchmark's score")
                elif line not in stdout.splitlines():  # The candidate's last line had no newline.
                    stdout = f"\n{line}".join(stdout.rsplit(line, 1))
    if any(unfinished.values()):
        violations.append("ended the process early")
    return CommandReport(
        payload["exit_code"],
        stdout,
        stderr,
        payload["truncated"],
        payload["changed"],
        list(dict.fromkeys(violations)),
    )


def _parse_event(line: str) -> tuple[int, str, str]:
    try:
        pid, kind, text = literal_eval(line)
        return int(pid), kind, _ESCAPES.sub("", text)
    except (ValueError, TypeError, SyntaxError):
        return 0, "violation", "damaged the record of its run"
