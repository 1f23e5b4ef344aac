"""Format the terminal report for an engine that crashed or hung."""

import shlex
from collections.abc import Iterator
from pathlib import Path

MAX_LINES, MAX_LINE_LENGTH = 24, 300


def format_log_name(stage_id: int, engine: str) -> str:
    return f"{stage_id}-{engine}.log"


def get_crash_site(engine: str, error: str) -> tuple[str, ...]:
    """Return a key that groups stages with the same fault: `engine`, the error type and the last frame."""
    return engine, error.partition(":")[0], *error.splitlines()[1:][-2:]


def format_crash_report(output_directory: Path, stage_id: int, engine: str, error: str) -> Iterator[str]:
    """Yield the error with its traceback, the path of the log, and the replay command."""
    lines = error.splitlines()
    if len(lines) > MAX_LINES:  # Elide the middle, because the frames follow the message.
        lines[MAX_LINES // 3 : -MAX_LINES // 2] = ["..."]
    yield from (f"  {line[:MAX_LINE_LENGTH]}" for line in lines)
    log = output_directory / "logs" / format_log_name(stage_id, engine)
    if log.is_file():
        yield f"  Log: {log}"
    yield f"  Debug it at no cost: terrarium replay {shlex.quote(str(output_directory))} {stage_id}"
