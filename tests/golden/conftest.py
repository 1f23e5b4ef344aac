"""Golden records: what each versioned part does, stored with the versions under which it did that.

After raising a version in terrarium/versions.py, record again with `make golden`.
"""

import json
import os
from pathlib import Path

import pytest

from tests.golden.requests import (
    describe_change,
    hash_requests,
    read_requests,
    serialize_requests,
    write_requests,
)

RECORDS = Path(__file__).with_name("records")
IS_RECORDING = bool(os.environ.get("TERRARIUM_RECORD_GOLDEN"))


def check_record(file, versions, behaviour, *, record, describe_failure=str):
    current = json.loads(json.dumps({"versions": versions, "behaviour": behaviour}))
    stored = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    if stored.get("versions") == current["versions"]:
        advice = (
            f"behaviour has changed: undo that, or raise one of {list(versions)} in terrarium/versions.py"
        )
        assert current["behaviour"] == stored["behaviour"], f"{advice}\n{describe_failure()}"
    else:
        assert record, f"{file.name} is not recorded for {versions}: run `make golden`"
        file.write_text(json.dumps(current, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def check_requests(file, versions, requests, *, record):
    texts, text_file = serialize_requests(requests), file.with_suffix(".jsonl.xz")
    check_record(
        file,
        versions,
        hash_requests(texts),
        record=record,
        describe_failure=lambda: describe_change(read_requests(text_file), texts),
    )
    if record:
        write_requests(text_file, texts)


@pytest.fixture
def golden():
    return lambda name, behaviour, **versions: check_record(
        RECORDS / f"{name}.json", versions, behaviour, record=IS_RECORDING
    )


@pytest.fixture
def golden_requests():
    return lambda name, requests, **versions: check_requests(
        RECORDS / f"{name}.json", versions, requests, record=IS_RECORDING
    )
