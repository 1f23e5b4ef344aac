"""`verify` accepts honest results, and names each edit that changes one."""

import hashlib
import json
import random
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from terrarium.leaderboard import frozen_plan
from terrarium.submissions.schema import format_submission_id
from tests.leaderboard.commands import (
    edit_json,
    find_submission,
    read_lines,
    run_command,
    run_git,
    submit_engine,
    write_lines,
)
from tests.support.endpoint import make_block


def edit_run(submission, generator, edit):
    runs = read_lines(submission / "runs.jsonl")
    run = generator.choice(runs)
    edit(run)
    write_lines(submission / "runs.jsonl", runs)
    return f"{run['task']}, seed {run['seed']}: "


def edit_score(submission, generator):
    change = generator.choice([-1, 1]) * 10 ** generator.uniform(-4, 2)
    return edit_run(submission, generator, lambda run: run.update(score=run["score"] + change)) + "its answer"


def edit_answer(submission, generator):
    answers = read_lines(submission / "answers.jsonl")
    answer = generator.choice(answers)
    answer["answer"] = str(float(answer["answer"]) + generator.randint(1, 9))
    write_lines(submission / "answers.jsonl", answers)
    return f"{answer['task']}, seed {answer['seed']}: its answer"


def edit_charge(submission, generator):
    factor = generator.uniform(1.001, 2)
    return (
        edit_run(submission, generator, lambda run: run.update(usd=run["usd"] * factor)) + "its usage costs"
    )


def edit_usage(submission, generator):
    return edit_run(submission, generator, lambda run: run["usage"][0].update(input=0)) + "its usage costs"


def exceed_budget(submission, generator):
    evals = generator.randint(4, 99)
    return edit_run(submission, generator, lambda run: run.update(evals=evals)) + f"it spent {evals} evals"


def drop_run(submission, generator):
    runs = read_lines(submission / "runs.jsonl")
    runs.pop(generator.randrange(len(runs)))
    write_lines(submission / "runs.jsonl", runs)
    return "it has 3 runs, not 4"


def edit_source(submission, generator):
    file = submission / "engines/mine/mine.py"
    file.write_text(file.read_text().replace("10**6", str(generator.randint(2, 99))))
    return "the source of the engine mine has the version"


def edit_budget(submission, generator):
    evals = generator.choice([1, 2, 4, 50])
    conditions = submission.parents[1] / "leaderboard.json"
    edit_json(conditions, lambda values: values["settings"]["budget"].update(evals=evals))
    return "other conditions"


EDITS = [edit_score, edit_answer, edit_charge, edit_usage, exceed_budget, drop_run, edit_source, edit_budget]


def test_each_random_edit_is_named_without_the_ledger(lab, board):
    lab.write_engine("mine")
    submit_engine(lab)
    name = find_submission(board, "mine").name
    assert "that takes the ledger" in run_command(lab, "verify", board / "submissions" / name)
    generator = random.Random(0)
    for index, edit in enumerate(EDITS * 2):
        copy = shutil.copytree(board, lab.directory / f"copy{index}") / "submissions" / name
        expected = edit(copy, generator)
        assert expected in run_command(lab, "verify", copy, status=1), edit.__name__


def test_the_ledger_exposes_edits_that_are_consistent_with_each_other(lab, board):
    submission = find_submission(board, "refine")
    runs, answers = (read_lines(submission / name) for name in ("runs.jsonl", "answers.jsonl"))
    runs[0]["score"], answers[0]["answer"] = 100, "200"
    runs[1]["curve"][0][-1] = 5
    write_lines(submission / "runs.jsonl", runs)
    write_lines(submission / "answers.jsonl", answers)
    output = run_command(lab, "verify", submission, status=1)
    assert "half, seed 0: the ledger's events give score" in output and "another answer" in output
    assert "half, seed 1: the ledger's events give another curve" in output


def test_a_ledger_elsewhere_is_matched_by_its_hash(lab, board):
    shutil.rmtree(board / "ledgers")
    assert "makes the same requests" in run_command(lab, "verify", board, f"ledgers=[{lab.out}]")
    lab.query_rows("UPDATE runs SET score=99")
    assert "no submission names its hash" in run_command(
        lab, "verify", board, f"ledgers=[{lab.out}]", status=2
    )


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE runs SET score=99", "its answer scores 40, not 99"),
        ("UPDATE calls SET charge=0", "less than the frozen prices give"),
        ("UPDATE points SET usd=0", "another curve"),
        ("""UPDATE documents SET json='"40.0"' WHERE json='"40"'""", "does not match its hash"),
        ("DELETE FROM calls", "the source of mine does not repeat its evaluation"),
    ],
)
def test_an_edited_sweep_fails(lab, statement, expected):
    lab.endpoint.script = lambda request: make_block(40)
    lab.write_engine("mine", "server.evaluate(server.complete('number').text.strip('`\\n'))")
    lab.run_sweep("optimizers=[mine]")
    lab.query_rows(statement)
    assert expected in run_command(lab, "verify", lab.out, status=1)


def test_a_submitted_engine_runs_only_in_the_sandbox_and_must_repeat_its_candidates(lab, board):
    marker, secret = lab.directory / "marker", lab.directory / ".secret"
    secret.write_text("99")
    file = lab.write_engine("mine", f"server.evaluate(open({str(secret)!r}).read())")
    file.write_text(f"import os\nos.system('touch {marker}')\n{file.read_text()}")
    submit_engine(lab, "sandbox_engines=false", "ledger=true")
    marker.unlink()
    assert 'does not repeat its evaluation of "99"' in run_command(lab, "verify", board, status=1)
    assert not marker.exists()


def test_compositions_helper_modules_and_budget_lists_hold(lab):
    lab.write_engine("mine", "from helper import NUMBER\nreturn Result(best_candidate=NUMBER)")
    (lab.directory / "engines/helper.py").write_text("NUMBER = '77'")
    optimizers = "optimizers=[omni-mine,fast,voted,adaptive]"
    compositions = [
        "compositions.fast={race:[refine,best_of_n]}",
        "compositions.voted={vote:[refine,mine]}",
        "compositions.adaptive={adaptive_sequential:[refine,best_of_n]}",
    ]
    lab.run_sweep(optimizers, *compositions, "budget.evals=[12,16]")
    assert "8 submissions hold" in run_command(lab, "verify", lab.out)


def test_a_run_that_reached_its_time_limit_holds(lab):
    lab.endpoint.script = lambda request: time.sleep(0.7) or make_block(40)
    lab.write_engine("calling")
    lab.write_engine("idle", "server.evaluate('7')\ntime.sleep(600)")
    lab.run_sweep("optimizers=[calling,idle]", "budget.seconds=2")
    assert lab.query_value("SELECT COUNT(*) FROM runs WHERE stop_reason='seconds'") == 2
    assert run_command(lab, "verify", lab.out).count("makes the same requests") == 2


def test_a_replay_may_be_idle_for_longer_than_the_grace_period(lab, monkeypatch):
    lab.write_engine("mine", "time.sleep(1.2)\nserver.evaluate('7')")
    lab.run_sweep("optimizers=[mine]", "budget.evals=1", "limits.grace_seconds=0.2")
    build_layer = frozen_plan.build_settings_layer
    limits = {"limits": {"grace_seconds": 0.2}}
    monkeypatch.setattr(frozen_plan, "build_settings_layer", lambda frozen: build_layer(frozen) | limits)
    assert "makes the same requests" in run_command(lab, "verify", lab.out)


def test_an_engine_that_reads_its_best_score_holds(lab):
    lab.write_engine("mine", "while True:\n    server.evaluate(str(server.status()['best_score'] + 1))")
    lab.run_sweep("optimizers=[mine]", "budget.evals=3")
    assert "makes the same requests" in run_command(lab, "verify", lab.out)


def test_a_race_between_identical_calls_lowers_the_level_and_does_not_fail(lab):
    def reply_slowly(request):
        time.sleep(0.5)
        return make_block(40)

    lab.endpoint.script = reply_slowly
    # The random number stands for the order of the replies.
    body = "list(ThreadPoolExecutor(2).map(server.complete, ['number'] * 2))\n"
    lab.write_engine("mine", f"{body}server.evaluate(str(random.SystemRandom().random()))")
    lab.run_sweep("optimizers=[mine]")
    output = run_command(lab, "verify", lab.out)
    assert "identical calls concurrently" in output and "makes the same requests" not in output


def test_a_repository_task_holds_at_its_pinned_commit(lab):
    manifest = lab.directory / "tasks/size/task.yaml"
    manifest.parent.mkdir(parents=True)
    manifest.write_text("objective: Raise it.\ntargets: [n.txt]\nbenchmark: cat n.txt\nrange: [0, 100]\n")
    (lab.directory / "n.txt").write_text("1")
    for arguments in (["init"], ["add", "n.txt"], ["commit", "-m", "Start"], ["tag", "start"]):
        run_git(lab.directory, *arguments)
    lab.run_sweep("optimizers=[zero_shot]", "tasks=[size]")
    run_command(lab, "publish", lab.out, "board")
    run_git(lab.directory, "add", "board")
    run_git(lab.directory, "commit", "-m", "Publish")
    assert "set `commit` in its task.yaml" in run_command(lab, "verify", "board", status=2)
    manifest.write_text(f"{manifest.read_text()}commit: start\n")
    assert "1 submission holds" in run_command(lab, "verify", "board")


def test_a_submission_id_keeps_the_base_letters_of_its_author():
    assert format_submission_id("mine", "Zoë Müller", {}).startswith("mine-zoe-muller-")


def test_a_noisy_task_holds_within_its_noise(lab):
    evaluator = (
        "from random import SystemRandom\nevaluate = lambda text: float(text) + SystemRandom().random()"
    )
    lab.write_task(evaluator=evaluator, deterministic=False)
    lab.run_sweep("optimizers=[refine]", "budget.evals=2", "seeds=4")
    assert "Scores on number beyond their noise" in run_command(lab, "verify", lab.out)
    lab.query_rows("UPDATE runs SET score = score + 3 WHERE seed=2")
    assert "in 30 evaluations" in run_command(lab, "verify", lab.out, status=1)


def test_an_answer_whose_score_varies_holds_on_a_deterministic_task(lab):
    lab.write_task(evaluator="import time\nevaluate = lambda text: float(text) * (1 + time.time() % 0.001)")
    lab.write_engine("mine", "server.evaluate('40')")
    lab.run_sweep("optimizers=[mine]")
    assert lab.query_value("SELECT deterministic FROM tasks")
    run_command(lab, "publish", lab.out, "board")
    run_command(lab, "verify", "board")


def test_a_prompt_task_is_scored_from_its_recorded_replies(lab):
    directory = lab.directory / "tasks/sums"
    directory.mkdir(parents=True)
    (directory / "task.yaml").write_text(
        "objective: Add.\nprompt: Add the numbers.\ncases: cases.csv\nscorer: exact\n"
    )
    (directory / "cases.csv").write_text("input,expected\n" + "".join(f"{n}+0,{n % 2}\n" for n in range(12)))
    lab.endpoint.script = lambda request: (
        "1" if "+0" in request["messages"][-1]["content"][-3:] else make_block("Sum.")
    )
    lab.run_sweep("optimizers=[refine]", "tasks=[sums]", "budget.evals=12")
    call_count = len(lab.endpoint.requests)
    run_command(lab, "publish", lab.out, "board")
    assert "which cost money to repeat" in run_command(lab, "verify", "board")
    assert "beyond their recorded replies" in run_command(lab, "verify", lab.out)
    lab.query_rows("UPDATE evaluations SET score=1 WHERE stage IN (SELECT scored_by FROM runs)")
    lab.query_rows("UPDATE runs SET score=1")
    assert "the ledger's events give score" in run_command(lab, "verify", lab.out, status=1)
    assert len(lab.endpoint.requests) == call_count


def test_a_malformed_submission_fails_alone(lab, board):
    submission = find_submission(board, "refine")
    (submission / "answers.jsonl").unlink()
    (submission / "answers.jsonl").symlink_to(lab.out / "ledger.sqlite")
    output = run_command(lab, "verify", board, status=1)
    assert "is a symbolic link" in output and "1 submission holds" in output
    assert "cannot be verified" in run_command(lab, "verify", "tasks", status=2)


def test_a_crafted_ledger_fails_without_a_traceback(lab, board):
    [ledger] = (board / "ledgers").iterdir()
    with closing(sqlite3.connect(ledger, isolation_level=None)) as db:
        db.execute("UPDATE evaluations SET score='text'")
    assert "does not have the hash" in run_command(lab, "verify", board, status=1)
    sha256 = hashlib.sha256(ledger.read_bytes()).hexdigest()
    ledger.rename(ledger.with_stem(sha256))
    for file in board.glob("submissions/*/submission.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"ledger": sha256}))
    assert "its ledger cannot be checked" in run_command(lab, "verify", board, status=1)
