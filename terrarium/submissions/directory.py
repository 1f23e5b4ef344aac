"""Read and write a leaderboard directory. No link is followed, and no file names a path outside it."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from terrarium._util.validation import format_validation_error
from terrarium.errors import UsageError
from terrarium.submissions.entry import (
    RUNS_FILE,
    SUBMISSION_FILE,
    Entry,
    format_document,
    get_file,
    parse_lines,
    parse_record,
)
from terrarium.submissions.leaderboard import Leaderboard
from terrarium.submissions.schema import (
    Conditions,
    RunRecord,
    Submission,
    Verification,
)

CONDITIONS_FILE = "leaderboard.json"
SUBMISSIONS, LEDGERS = "submissions", "ledgers"
MAX_SUBMISSION_BYTES = 1 << 30

Verifications = TypeAdapter(dict[str, Verification])


def is_leaderboard(directory: Path) -> bool:
    return (directory / CONDITIONS_FILE).is_file()


def read_conditions(directory: Path) -> Conditions:
    if not is_leaderboard(directory):
        raise UsageError(
            f"{directory} is not a leaderboard: it has no {CONDITIONS_FILE}. `terrarium publish` makes one"
        )
    path = directory / CONDITIONS_FILE
    return parse_record(Conditions, _read_file(path), str(path))


def read_leaderboard(directory: Path) -> Leaderboard:
    conditions, entries, unreadable = read_conditions(directory), {}, {}
    for path in sorted((directory / SUBMISSIONS).glob("[!.]*")):
        if path.is_dir():
            try:
                entries[path.name] = _read_entry(path, conditions)
            except UsageError as error:
                unreadable[path.name] = str(error)
    oldest_first = sorted(entries.items(), key=lambda item: item[1].submission.submitted)
    return Leaderboard(directory, conditions, dict(oldest_first), unreadable)


def read_verifications(path: Path) -> dict[str, Verification]:
    try:
        return Verifications.validate_json(_read_file(path))
    except ValidationError as error:
        raise UsageError(f"{path} is not a result of verify: {format_validation_error(error, '')}") from None


def get_ledger_path(directory: Path, sha256: str) -> Path:
    return directory / LEDGERS / f"{sha256}.sqlite"


def write_conditions(directory: Path, conditions: Conditions) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    # Git must not convert line endings, which would change the files that are named by their hash.
    (directory / ".gitattributes").write_text("* -text\n", encoding="utf-8")
    (directory / ".gitignore").write_text("/site/\n", encoding="utf-8")
    (directory / CONDITIONS_FILE).write_bytes(format_document(conditions))


def write_entry(directory: Path, entry: Entry) -> Path:
    """Write the submission's directory, which appears only when it is whole, and return it."""
    target = directory / SUBMISSIONS / entry.submission.id
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as temporary_directory:
        draft = Path(temporary_directory, "draft")
        write_files(draft, entry.files)
        if target.exists():
            target.rename(draft.with_name("previous"))
        draft.rename(target)
    return target


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def copy_ledger(source: Path, directory: Path, sha256: str) -> None:
    target = get_ledger_path(directory, sha256)
    target.parent.mkdir(exist_ok=True)
    partial_path = target.with_name(f".{target.name}")
    shutil.copyfile(source, partial_path)
    partial_path.replace(target)


def _read_entry(path: Path, conditions: Conditions) -> Entry:
    paths = [item for item in (path, *path.rglob("*")) if "__pycache__" not in item.parts]
    if link := next((item for item in paths if item.is_symlink()), None):
        raise UsageError(f"{link.relative_to(path.parent)} is a symbolic link: expected only regular files")
    file_paths = [item for item in paths if item.is_file()]
    if sum(item.stat().st_size for item in file_paths) > MAX_SUBMISSION_BYTES:
        raise UsageError(f"it is too large: expected at most {MAX_SUBMISSION_BYTES >> 20} MB")
    files = {item.relative_to(path).as_posix(): _read_file(item) for item in file_paths}
    submission = parse_record(Submission, get_file(files, SUBMISSION_FILE), SUBMISSION_FILE)
    if submission.id != path.name:
        raise UsageError(f"its optimizer, author and definition are those of {submission.id}")
    if submission.conditions != conditions.digest:
        raise UsageError(
            f"it was run under other conditions than those in {CONDITIONS_FILE}, "
            "such as another budget, model, price or task"
        )
    runs, cells = parse_lines(RunRecord, files, RUNS_FILE), set()
    for run in runs:
        if run.task not in conditions.tasks or run.seed >= conditions.seeds:
            raise UsageError(f"it has a run on {run.label}, which the leaderboard does not have")
        if (run.task, run.seed) in cells:
            raise UsageError(f"it has two runs on {run.label}")
        cells.add((run.task, run.seed))
    return Entry(submission, runs, files)


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
