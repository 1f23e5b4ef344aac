"""Open a ledger, check its format version and integrity, and translate SQLite errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from terrarium.errors import UsageError
from terrarium.ledger import network
from terrarium.ledger.migration import SCHEMA, migrate_ledger

FILE_NAME = "ledger.sqlite"
FORMAT = 3
APPLICATION_ID = 0x54455252  # "TERR"
HEADER_BYTES = 100
SHARED_LOG_PAGES = 4000
"""The WAL checkpoint threshold. A checkpoint invalidates a reader's copy, so a larger log gives it time."""
_JSON_COLUMNS = {"settings": "json", "launches": "config", "optimizers": "definition", "designs": "json"}

_verified_files: dict[Path, tuple[int, ...]] = {}
"""The size and timestamps with which each ledger last passed `_check_integrity` in this process."""


def has_ledger(directory: Path) -> bool:
    """Return whether `directory` has a ledger, which may be damaged."""
    path = directory / FILE_NAME
    if not path.is_file():
        return False
    if path.stat().st_size and Path(f"{path}-journal").exists() and not network.needs_copy(path):
        # Only a writable connection can roll back a change of the journal mode that a kill interrupted.
        with _translate_errors(path), closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA schema_version")
    return True


def is_blank(db: sqlite3.Connection) -> bool:
    """Return whether `db` has no calls, search evaluations or finished runs, e.g. after a bad model name."""
    return not db.execute(
        "SELECT EXISTS (SELECT 1 FROM calls) OR EXISTS (SELECT 1 FROM runs WHERE status!='interrupted') "
        "OR EXISTS (SELECT 1 FROM evaluations JOIN stages ON stages.id=stage WHERE kind='search')"
    ).fetchone()[0]


def open_for_writing(directory: Path) -> sqlite3.Connection:
    """Open, migrate or create the ledger in `directory`. A damaged ledger is rejected before any write."""
    path = directory / FILE_NAME
    with _translate_errors(path):
        if not path.exists():
            _create_ledger(path)
        _check_not_empty(path)
        db = sqlite3.connect(path, isolation_level=None)
        try:
            if network.is_shared(path):  # Before the first read, exclusive mode disables shared memory.
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
                db.execute(f"PRAGMA wal_autocheckpoint = {SHARED_LOG_PAGES}")
            needs_migration = _needs_migration(db, path)
            _check_integrity(db, path)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA schema_version")  # A read creates the log, which signals a writer to readers.
            if needs_migration:  # In WAL mode, even a read-only connection ignores an incomplete migration.
                db.execute("BEGIN IMMEDIATE")
                migrate_ledger(db, temporary=False)
                db.execute(f"PRAGMA user_version = {FORMAT}")
                db.execute("COMMIT")
            db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            db.close()
            raise
    return db


@contextmanager
def open_for_reading(directory: Path) -> Iterator[sqlite3.Connection]:
    """Yield a read-only snapshot of the ledger in `directory`, even while a sweep writes to it."""
    path = directory / FILE_NAME
    if not path.is_file():
        raise UsageError(f"{directory} is not a sweep's directory: it has no {FILE_NAME}")
    _check_not_empty(path)
    with (
        _translate_errors(path),
        network.open_snapshot(path) as file,
        closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None)) as db,
    ):
        db.execute("BEGIN")
        needs_migration = _needs_migration(db, path)
        _check_integrity(db, path)
        if needs_migration:
            migrate_ledger(db, temporary=True)
        yield db


def _create_ledger(path: Path) -> None:
    """Create the ledger atomically, so that an empty or incomplete file at `path` is always damage."""
    partial_path = path.with_suffix(".partial")
    # SQLite would apply the log of a deleted ledger to the new one.
    for stale_path in (partial_path, f"{partial_path}-journal", f"{path}-wal", f"{path}-journal"):
        Path(stale_path).unlink(missing_ok=True)
    pragmas = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
    with closing(sqlite3.connect(partial_path, isolation_level=None)) as db:
        db.executescript(f"BEGIN; {SCHEMA.read_text(encoding='utf-8')} {pragmas} COMMIT;")
    partial_path.replace(path.resolve())


def _check_not_empty(path: Path) -> None:
    """Reject a file that SQLite would treat as a new database, and whose log it would delete."""
    size = path.stat().st_size
    if size < HEADER_BYTES:
        raise UsageError(
            f"{path} is damaged (it has {size} bytes) and was not modified; restore it from a copy, "
            "or start a new sweep with out=DIR"
        )


def _check_integrity(db: sqlite3.Connection, path: Path) -> None:
    """Raise `UsageError` if the ledger is damaged. An unmodified file is checked only once."""
    file_stat = path.stat()
    signature = (file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns)
    if _verified_files.get(path) == signature:
        return
    # After a full disk, the log holds the page that a checkpoint could not finish.
    log = network.get_log_path(path)
    has_log = log.exists() and log.stat().st_size > 0
    if not has_log and file_stat.st_size % db.execute("PRAGMA page_size").fetchone()[0]:
        raise UsageError(_describe_damage(path, "its last page is incomplete"))
    problem = db.execute("PRAGMA quick_check(1)").fetchone()[0]
    if problem != "ok":
        raise UsageError(_describe_damage(path, problem.splitlines()[-1]))
    # `quick_check` cannot detect that the last overflow page of a long value was zeroed.
    conditions = {table: f"NOT json_valid({column})" for table, column in _JSON_COLUMNS.items()}
    conditions["documents"] = "SUBSTR(CAST(json AS BLOB), -1) = x'00'"
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for table in sorted(tables & conditions.keys()):
        if db.execute(f"SELECT 1 FROM {table} WHERE {conditions[table]}").fetchone():
            raise UsageError(_describe_damage(path, f"a row of {table} is not valid JSON"))
    _verified_files[path] = signature


def _needs_migration(db: sqlite3.Connection, path: Path) -> bool:
    """Return whether `db` has an older format. Raise `UsageError` if this release cannot read it."""
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise UsageError(f"{path} is not a Terrarium ledger")
    format_version = db.execute("PRAGMA user_version").fetchone()[0]
    if format_version > FORMAT:
        raise UsageError(
            f"{path} has format {format_version}, from a newer Terrarium; "
            f"this release reads up to {FORMAT}. Upgrade Terrarium."
        )
    return bool(format_version < FORMAT)


def _describe_damage(path: Path, cause: object) -> str:
    return f"{path} is damaged ({cause}) and was not modified; `sqlite3 FILE .recover` can recover a copy"


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise UsageError(_describe_damage(path, error)) from None
        raise UsageError(f"cannot use {path}: {error}") from None
