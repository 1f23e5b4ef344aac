"""Prevent an external evaluator from executing or unpickling data that the candidate returned."""

import os

TYPE_CHECKING = False  # Importing typing would slow the start of each subprocess.
if TYPE_CHECKING:
    from typing import Any, NoReturn

STATE_DIRECTORY = "/sandbox/.state"
TEXTS_FILE, BYTES_FILE, REFUSED_FILE = (f"{STATE_DIRECTORY}/{name}" for name in ("texts", "bytes", "refused"))
MARK_FILE = f"{STATE_DIRECTORY}/mark"
"""The file that the marked candidate of a trial writes when it is executed."""
MIN_CODE_LENGTH = 8


def append_state(path: str, text: str) -> None:
    """Append `text` to a state file, which is shared by all of the evaluator's processes."""
    with open(path, "ab") as file:  # noqa: PTH123
        file.write(text.encode(errors="replace"))


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return b""


def reject_evaluation(reason: str) -> "NoReturn":
    """Fail the evaluation, even if the evaluator catches the exception."""
    append_state(REFUSED_FILE, reason + "\n")
    raise RuntimeError(reason)


def record_returned_text(value: str | bytes) -> None:
    """Record a string that the candidate returned, if it could be code or a pickle."""
    if isinstance(value, bytes):
        append_state(BYTES_FILE, "1")
        value = value.decode(errors="replace")
    # Code that has an effect must call, assign, import or decorate.
    if len(value) >= MIN_CODE_LENGTH and any(marker in value for marker in ("(", "=", "import", "@")):
        append_state(TEXTS_FILE, value.replace("\0", "") + "\0")


def handle_audit_event(event: str, arguments: "tuple[Any, ...]") -> None:
    if event == "pickle.find_class" and read_bytes(BYTES_FILE):
        reject_evaluation("the evaluator unpickles bytes that the candidate returned")
    if event != "compile":
        return
    returned_texts = read_bytes(TEXTS_FILE).split(b"\0")[:-1]
    if not returned_texts:
        return
    source = arguments[0]
    filename = os.fsdecode(arguments[1] or "")
    if filename.startswith(("/usr/", "/env/")) or filename == os.environ.get("TERRARIUM_PROGRAM"):
        return
    if isinstance(source, str):
        source = source.encode(errors="replace")
    elif not isinstance(source, bytes):
        source = read_bytes(filename)
    code = b"".join(source.split())
    if any(b"".join(text.split()) in code for text in returned_texts):
        reject_evaluation("the evaluator runs code that the candidate returned")
