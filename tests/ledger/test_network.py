"""A ledger on a file system that other machines share. Only the mount table is mocked."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from terrarium import UsageError
from terrarium.ledger import network
from terrarium.ledger.file import has_ledger, open_for_reading
from terrarium.ledger.store import Store
from terrarium.runner.planning.output_directory import lock_directory
from tests.support.endpoint import make_number_reply

KILLED = """
import os, pathlib, sys
from terrarium.ledger import network, store
network.find_mount = lambda path: ("nfs4", set())
ledger = store.Store(pathlib.Path(sys.argv[1]))
ledger.put("paid for")
ledger.commit()
os._exit(0)
"""


@pytest.fixture
def mount(monkeypatch, tmp_path):
    def mount(kind, options="rw"):
        rows = [("/", "ext4", "rw"), (tmp_path, "autofs", "rw"), (tmp_path, kind, options)]
        table = [SimpleNamespace(mountpoint=str(at), fstype=fstype, opts=opts) for at, fstype, opts in rows]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)

    return mount


def count_documents(directory):
    with open_for_reading(directory) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return db.execute("SELECT COUNT(*) FROM documents").fetchone()[0]


def list_ledger_files(directory):
    return sorted(file.name for file in directory.glob("ledger.*"))


def test_the_innermost_and_latest_mount_counts_also_through_a_link(mount, tmp_path):
    mount("nfs4", "rw,hard")
    (tmp_path / "up").symlink_to(tmp_path.parent)
    assert network.find_mount(tmp_path / "a/b") == ("nfs4", {"rw", "hard"})
    assert not network.is_shared(tmp_path / "up/file")
    assert not network.is_shared(tmp_path.with_name(f"{tmp_path.name}2"))


def test_a_sweep_uses_no_shared_memory_and_can_be_read_as_it_runs(mount, lab):
    mount("nfs4")
    seen = []

    def generate_reply(request):
        with open_for_reading(lab.out) as db:
            seen.append(db.execute("SELECT COUNT(*) FROM calls WHERE state='done'").fetchone()[0])
        assert list_ledger_files(lab.out) == ["ledger.sqlite", "ledger.sqlite-wal"]
        return make_number_reply(request)

    lab.endpoint.script = generate_reply
    lab.write_engine("sampler")
    lab.run_sweep("optimizers=[sampler]", "budget.evals=3")
    assert seen[:3] == [0, 1, 2]
    assert (lab.read_runs()["sampler"]["status"], list_ledger_files(lab.out)) == ("done", ["ledger.sqlite"])


def test_other_programs_are_locked_out_also_after_the_writers_process_has_read(mount, tmp_path):
    mount("lustre", "rw,flock")
    with closing(Store(tmp_path)) as store:
        store.put("one")
        store.commit()
        assert has_ledger(tmp_path) and count_documents(tmp_path) == 1
        code = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('PRAGMA user_version')"
        other = subprocess.run([sys.executable, "-c", code, store.path], capture_output=True, text=True)
        assert "database is locked" in other.stderr


def test_what_a_killed_writer_committed_is_read_and_resumed(mount, tmp_path):
    mount("nfs4")
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert has_ledger(tmp_path) and count_documents(tmp_path) == 1
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    with closing(Store(tmp_path)) as store:
        store.put("more")
        assert list_ledger_files(tmp_path) == ["ledger.sqlite", "ledger.sqlite-wal"]
    assert count_documents(tmp_path) == 2


@pytest.mark.parametrize("restarts", [1, network.COPY_ATTEMPTS])
def test_a_copy_is_retried_if_the_log_restarts_during_it(mount, tmp_path, monkeypatch, restarts):
    mount("nfs4")
    remaining_restarts = list(range(restarts))

    def copy_slowly(command, **options):
        _, file, log, directory = command
        subprocess.run(["cp", file, directory], check=True)
        if remaining_restarts:
            store.execute("PRAGMA wal_checkpoint(RESTART)")
            store.put(remaining_restarts.pop())
            store.commit()
        return subprocess.run(["cp", log, directory], **options)

    monkeypatch.setattr(network, "subprocess", SimpleNamespace(run=copy_slowly))
    with closing(Store(tmp_path)) as store:
        for number in range(50):
            store.put(f"{number}" * 1000)
        store.commit()
        if restarts == 1:
            assert count_documents(tmp_path) == 51
        else:
            with pytest.raises(UsageError, match="changes faster than it can be copied"):
                count_documents(tmp_path)


@pytest.mark.parametrize("mounted", [("nfs", "rw,nolock"), ("lustre", "localflock"), ("fuse.sshfs", "rw")])
def test_without_shared_locks_a_second_machine_is_refused(mount, lab, monkeypatch, mounted):
    mount(*mounted)
    lab.write_task()
    lab.out.mkdir()
    monkeypatch.setattr("platform.node", lambda: "node1")
    # The first sweep's ledger is still blank, so a launch on the same machine would delete it.
    with network.acquire_host_lock(lab.out / "ledger.sqlite"), closing(Store(lab.out)):
        monkeypatch.setattr("platform.node", lambda: "node2")
        result = lab.run(*lab.build_sweep_arguments("optimizers=[zero_shot]"))
        assert result.status == 2 and re.search(
            r"'node1' may still be writing.*delete .*ledger\.host", result.err
        )
        assert list_ledger_files(lab.out) == ["ledger.host", "ledger.sqlite", "ledger.sqlite-wal"]
    (lab.out / "ledger.host").write_text("node2")  # A stale lock from a kill on this machine.
    with lock_directory(lab.out):
        pass
    assert list_ledger_files(lab.out) == ["ledger.sqlite"]


def test_on_a_local_disk_other_programs_can_read_during_a_sweep(mount, tmp_path):
    mount("xfs")
    with closing(Store(tmp_path)) as store, closing(sqlite3.connect(store.path, timeout=0)) as db:
        store.put("one")
        store.commit()
        assert db.execute("SELECT COUNT(*) FROM documents").fetchone() == (1,)
