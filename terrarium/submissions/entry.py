"""One submission's files, held in memory, and their serialization."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from terrarium._util.validation import format_validation_error
from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.submissions.schema import AnswerRecord, Record, RunRecord, Submission

SUBMISSION_FILE, RUNS_FILE, ANSWERS_FILE = "submission.json", "runs.jsonl", "answers.jsonl"
ENGINES = "engines"

RecordT = TypeVar("RecordT", bound=Record)
Cell = tuple[str, int]
"""A task and a seed."""


@dataclass(frozen=True)
class Entry:
    """A submission with its runs, and with the contents of its other files."""

    submission: Submission
    runs: list[RunRecord]
    files: Mapping[str, bytes]
    """Every file of its directory, by relative path."""

    @classmethod
    def from_records(
        cls,
        submission: Submission,
        runs: list[RunRecord],
        answers: Mapping[Cell, Candidate],
        sources: Mapping[str, Mapping[str, bytes]],
    ) -> "Entry":
        """Serialize a submission. `sources` has the files of each engine that is not built in."""
        answer_records = (
            AnswerRecord(task=task, seed=seed, answer=answer) for (task, seed), answer in answers.items()
        )
        files = {
            SUBMISSION_FILE: format_document(submission),
            RUNS_FILE: _format_lines(runs),
            ANSWERS_FILE: _format_lines(answer_records),
        }
        for engine, engine_files in sources.items():
            files |= {f"{ENGINES}/{engine}/{name}": content for name, content in engine_files.items()}
        return cls(submission, runs, files)

    def compute_digest(self) -> str:
        digest = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            digest.update(repr((name, len(content))).encode() + content)
        return digest.hexdigest()

    def parse_answers(self) -> dict[Cell, Candidate]:
        records = parse_lines(AnswerRecord, self.files, ANSWERS_FILE)
        answers = {(record.task, record.seed): record.answer for record in records}
        if len(answers) < len(records):
            raise UsageError(f"{ANSWERS_FILE} has two answers for one task and seed")
        return answers

    def get_source_files(self, engine: str) -> dict[str, bytes]:
        prefix = f"{ENGINES}/{engine}/"
        return {
            name.removeprefix(prefix): data for name, data in self.files.items() if name.startswith(prefix)
        }


def get_file(files: Mapping[str, bytes], name: str) -> bytes:
    if name not in files:
        raise UsageError(f"it has no {name}")
    return files[name]


def parse_record(record_class: type[RecordT], text: bytes, location: str) -> RecordT:
    try:
        return record_class.model_validate_json(text)
    except ValidationError as error:
        raise UsageError(f"{location}: {format_validation_error(error, '').removeprefix(': ')}") from None


def parse_lines(record_class: type[RecordT], files: Mapping[str, bytes], name: str) -> list[RecordT]:
    lines = enumerate(get_file(files, name).splitlines(), 1)
    return [parse_record(record_class, line, f"{name}, line {number}") for number, line in lines if line]


def format_document(record: Record) -> bytes:
    return f"{record.model_dump_json(indent=2)}\n".encode()


def _format_lines(records: Iterable[Record]) -> bytes:
    return "".join(f"{record.model_dump_json()}\n" for record in records).encode()
