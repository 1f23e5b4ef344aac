"""A directory in which a test writes tasks and engines, runs commands, and reads the ledger."""

import contextlib
import io
import signal
import sqlite3
import subprocess
import sys
import time
from textwrap import dedent, indent
from typing import NamedTuple

import yaml

from terrarium import Server
from terrarium.cli import main

NUMBER = """
def evaluate(candidate):
    return float(candidate), {"hint": "higher"}
"""

ENGINE = """\
import json, os, random, threading, time
from concurrent.futures import ThreadPoolExecutor
from terrarium import BudgetExhausted, Outage, RequestRejected, Result, register_engine

class Engine:
    name = {name!r}
{attributes}
    def __init__(self, config):
        self.config = config

    def run(self, task, server):
{body}

register_engine({name!r}, Engine)
"""

SAMPLER = """
for turn in range(10**6):
    server.evaluate(server.complete(f"turn {turn}").text.strip("`\\n") or "0")
"""


class CommandOutput(NamedTuple):
    status: int
    out: str
    err: str


class Lab:
    def __init__(self, directory, endpoint):
        self.directory, self.endpoint, self.out = directory, endpoint, directory / "out"

    def write_task(self, name="number", evaluator=NUMBER, seed="0", files=None, **settings):
        """By default the candidate is a number, and scores that number."""
        directory = self.directory / "tasks" / name
        directory.mkdir(parents=True, exist_ok=True)
        manifest = {"objective": "Give a high number.", "evaluator": "evaluate.py", "range": [0, 100]}
        manifest |= {"deterministic": True, "seed": None if seed is None else "seed.txt"} | settings
        files = {"evaluate.py": dedent(evaluator), "task.yaml": yaml.safe_dump(manifest), **(files or {})}
        for file, text in (files | ({} if seed is None else {"seed.txt": seed})).items():
            (directory / file).write_text(text)
        return directory

    def write_engine(self, name, body=SAMPLER, **attributes):
        """`body` is that of `run(self, task, server)`."""
        path = self.directory / "engines" / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        lines = "".join(f"    {key} = {value!r}\n" for key, value in attributes.items())
        path.write_text(ENGINE.format(name=name, attributes=lines, body=indent(dedent(body), " " * 8)))
        return path

    def run(self, *arguments):
        """Run a command in this process."""
        out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return CommandOutput(status, out.getvalue(), err.getvalue())

    def build_sweep_arguments(self, *arguments):
        """Return arguments that sweep the task `number` into `out`. `arguments` override the defaults."""
        defaults = ["tasks=[number]", "budget.usd=100", "model.max_output_tokens=200", "report=none"]
        return ["sweep", *self.endpoint.arguments, *defaults, f"out={self.out}", *arguments]

    def run_sweep(self, *arguments, status=0):
        if not (self.directory / "tasks").exists():
            self.write_task()
        done = self.run(*self.build_sweep_arguments(*arguments))
        assert done.status == status, done.out + done.err
        return done

    def start(self, *arguments, **options):
        """Run a command in a process of its own."""
        command = [sys.executable, "-m", "terrarium", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def query_rows(self, query, *values):
        with contextlib.closing(sqlite3.connect(self.out / "ledger.sqlite", isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(query, values)]

    def query_value(self, query, *values):
        return next(iter(self.query_rows(query, *values)[0].values()))

    def read_runs(self):
        """By optimizer, for a sweep of one task and one seed."""
        return {row["optimizer"]: row for row in self.query_rows("SELECT * FROM runs")}

    @property
    def billed(self):
        return self.query_value("SELECT TOTAL(picousd) / 1e12 FROM calls")


def connect_to_served_run(process):
    """Return the run that a `serve` command has opened."""
    lines = (line.strip().partition("=")[2] for line in process.stdout if line.startswith("TERRARIUM_"))
    return Server(next(lines), next(lines))


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)
    return result
