"""Every command refuses a damaged ledger, and leaves it as it is."""

import sqlite3
from contextlib import closing

import pytest

from terrarium.errors import UsageError
from terrarium.ledger.file import open_for_reading

PAGE_BYTES = 4096


def zero_page(content, index):
    return content[: index * PAGE_BYTES] + bytes(PAGE_BYTES) + content[(index + 1) * PAGE_BYTES :]


@pytest.fixture
def ledger(lab):
    lab.write_engine("long_prompt", "server.complete('word ' * 3000)")
    lab.run_sweep("optimizers=[long_prompt]", "max_bill_usd=200")
    return lab.out / "ledger.sqlite"


def test_every_command_refuses_a_truncated_or_zeroed_ledger(lab, ledger):
    intact, settings = ledger.read_bytes(), [*lab.endpoint.arguments, "budget.usd=100", f"out={lab.out}"]
    commands = [
        lab.build_sweep_arguments("optimizers=[long_prompt]"),
        lab.build_sweep_arguments("optimizers=[long_prompt]", "dry_run=true"),
        *([name, "--config", lab.out] for name in ("sweep", "doctor")),
        *([name, lab.out] for name in ("status", "report", "replay")),
        *([name, "number", *settings] for name in ("optimize", "serve")),
    ]
    for content in (b"", intact[:1], intact[:-100], zero_page(intact, 12)):
        ledger.write_bytes(content)
        for command in commands:
            done = lab.run(*command)
            assert done.status == 2 and "is damaged" in done.err, command
            assert ledger.read_bytes() == content
    assert len(lab.endpoint.requests) == 1


def test_any_zeroed_page_is_detected(lab, ledger):
    intact = ledger.read_bytes()
    with closing(sqlite3.connect(ledger)) as db:
        assert db.execute("PRAGMA freelist_count").fetchone() == (0,)
    for index in range(len(intact) // PAGE_BYTES):
        ledger.write_bytes(zero_page(intact, index))
        with pytest.raises(UsageError, match="is damaged"), open_for_reading(lab.out):
            pass
