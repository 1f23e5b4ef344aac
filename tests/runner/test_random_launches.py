"""Any sequence of launches ends with the tables of one clean sweep, and pays for nothing twice.

TERRARIUM_TEST_SEQUENCES sets the number of sequences.
"""

import os
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

import terrarium
from tests.support.endpoint import make_number_reply
from tests.support.lab import wait_until

SEQUENCE_COUNT = int(os.environ.get("TERRARIUM_TEST_SEQUENCES", 1))
STEPS = ["edit_engine", "edit_task", "edit_data", "rerun", "extend", "extend", "continue", "kill", "repeat"]
OPTIMIZERS = ["first", "second", "both", "third"]
TASKS = ["near", "far"]

EVALUATOR = """
import sqlite3

def evaluate(candidate):
    [offset] = sqlite3.connect("../../data.sqlite").execute("SELECT value FROM {task}").fetchone()
    return (int(candidate) * {factor}) % 89 + offset
"""
ENGINE = """
for turn in range(99):
    prompt = f"{{task.objective}} {name} v{version} cap {{self.config.max_evals}} turn {{turn}}"
    server.evaluate(server.complete(prompt).text.strip("`\\n"))
"""

CURRENT = "NOT INSTR(optimizer, '@')"
TABLES = [
    "SELECT task, optimizer, seed, status, stop_reason, start_score, score, selection_score, usd, tokens, "
    f"evals, calls, diverged, json FROM runs LEFT JOIN documents ON documents.id = answer WHERE {CURRENT}",
    "SELECT task, optimizer, seed, kind, from_engine, to_engine, plateau_score, plateau_usd, final_score, "
    f"first_gain_evals FROM handoffs JOIN runs ON runs.id = run WHERE {CURRENT}",
    "SELECT task, optimizer, seed, kind, to_engine, points.usd AS usd, points.evals AS evals, "
    "points.score AS score FROM points JOIN runs ON runs.id = points.run "
    f"LEFT JOIN handoffs ON handoffs.id = fork WHERE {CURRENT}",
]


class User:
    """Edits a project and launches its sweep at random, and follows the advice of each refusal."""

    def __init__(self, lab, rng):
        self.lab, self.rng = lab, rng
        self.versions, self.paid = Counter(), Counter()
        self.optimizer_count, self.seed_count, self.has_continuations = 2, 1, False
        self.commands, self.was_killed = [], False
        self.process, self.calls_until_kill = None, 0
        lab.endpoint.script = self.answer_request
        for task in TASKS:
            self.edit_task(task)
            self.edit_data(task)
        for engine in ("first", "second", "third"):
            self.edit_engine(engine)

    def answer_request(self, request):
        prompt = request["messages"][0]["content"]
        task = prompt.split()[0]
        self.paid[request["seed"], prompt, self.versions[task], self.versions[task, "data"]] += 1
        self.calls_until_kill -= 1
        if self.process and self.calls_until_kill == 0:
            self.process.kill()
        return make_number_reply(request)

    def edit_engine(self, name):
        self.versions[name] += 1
        body = ENGINE.format(name=name, version=self.versions[name])
        self.lab.write_engine(name, body, ignores_cap=name == "first")

    def edit_task(self, task):
        self.versions[task] += 1
        self.lab.write_task(task, EVALUATOR.format(task=task, factor=self.versions[task]), objective=task)

    def edit_data(self, task):
        """Change a file that SQLite's C library reads, so that no hash covers it."""
        self.versions[task, "data"] += 1
        with closing(sqlite3.connect(self.lab.directory / "data.sqlite", isolation_level=None)) as db:
            db.execute(f"DROP TABLE IF EXISTS {task}")
            db.execute(f"CREATE TABLE {task} AS SELECT {self.versions[task, 'data']} AS value")

    @property
    def optimizers(self):
        return OPTIMIZERS[: self.optimizer_count]

    def build_command(self, rerun=()):
        return [
            *(f"tasks=[{','.join(TASKS)}]", f"optimizers=[{','.join(self.optimizers)}]", "budget.evals=4"),
            *("compositions.both.sequential=[first,second]", f"seeds={self.seed_count}"),
            *(f"continuations={str(self.has_continuations).lower()}", f"rerun=[{','.join(rerun)}]"),
        ]

    def try_command(self, command):
        done = self.lab.run(*self.lab.build_sweep_arguments(*command))
        assert done.status == 0 or (done.status == 2 and "Add rerun=" in done.err), done.out + done.err
        return done

    def launch(self, command):
        while (done := self.try_command(command)).status:
            # An unfinished stage that is resumed across a change mixes two versions, so a rerun repeats it.
            if not self.was_killed and self.rng.random() < 0.4:
                command = [*command, "accept_changes=true"]
            else:
                command = [*command, re.search(r"rerun=\[.*?\]", done.err)[0]]
        self.was_killed = False
        self.commands.append(command)
        call_count = len(self.lab.endpoint.billed)
        if self.rng.random() < 0.3:
            assert self.try_command(command).status == 0 and len(self.lab.endpoint.billed) == call_count

    def launch_and_kill(self):
        self.edit_engine(self.rng.choice(["first", "second"]))
        command = self.lab.build_sweep_arguments(*self.build_command(self.optimizers))
        self.calls_until_kill, self.was_killed = self.rng.randint(1, 8), True
        self.process = self.lab.start(*command)
        self.process.communicate()
        assert self.process.returncode == -9
        self.process = None
        wait_until(lambda: not self.lab.endpoint.in_flight)

    def take_step(self, step):
        rng, rerun = self.rng, []
        match step:
            case "edit_engine":
                self.edit_engine(rng.choice(["first", "second", "third"]))
            case "edit_task":
                self.edit_task(rng.choice(TASKS))
            case "edit_data":
                self.edit_data(rng.choice(TASKS))
            case "extend" if rng.random() < 0.4:
                self.seed_count += 1
            case "extend":
                self.optimizer_count += 1
            case "continue":
                self.has_continuations = True
            case "kill":
                self.launch_and_kill()
            case "repeat":
                command = rng.choice(self.commands)
                self.try_command([*command, "accept_changes=false"] if self.was_killed else command)
                return
        if step == "rerun" or rng.random() < 0.3:
            rerun = rng.sample(self.optimizers, rng.randint(1, 2))
        if step == "rerun" or rng.random() < 0.6:
            self.launch(self.build_command(rerun))


def read_tables(lab):
    tables = [Counter(tuple(row.values()) for row in lab.query_rows(query)) for query in TABLES]
    leaderboard = terrarium.load(lab.out).leaderboard
    return tables, leaderboard[["optimizer", "mean", "mean_rank"]].to_dict("records")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(SEQUENCE_COUNT))
def test_random_launches_end_like_one_clean_sweep_and_pay_once(lab, seed):
    user = User(lab, random.Random(seed))
    user.launch(user.build_command())
    steps = user.rng.sample(STEPS, len(STEPS))
    for step in steps + user.rng.choices(STEPS, k=seed % 6):
        user.take_step(step)
    lab.run_sweep(*user.build_command(user.optimizers))

    repeated_count = sum(count - 1 for count in user.paid.values())
    assert repeated_count <= lab.query_value("SELECT COUNT(*) FROM calls WHERE state='reserved'")
    assert lab.billed >= lab.endpoint.usd
    assert not lab.query_rows(f"SELECT * FROM changes WHERE action='accepted' AND {CURRENT}")
    tables = read_tables(lab)
    lab.out = lab.directory / "clean"
    lab.run_sweep(*user.build_command())
    assert tables == read_tables(lab)
