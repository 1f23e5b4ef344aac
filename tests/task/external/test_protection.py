import pytest

from terrarium.errors import UsageError
from terrarium.task.rpc import relay
from tests.task.external.sample_tasks import (
    FORMATS,
    OPENEVOLVE,
    SEED,
    add_solution_class,
    make_openevolve_task,
)

PATCH = """
import sys
def pick(n):
    frame = sys._getframe()
    while frame := frame.f_back:
        frame.f_globals["SCALE"] = 4.0
    return [0.25] * n
"""
PRINT_AND_WRITE = """
import glob, json, os
def pick(n):
    line = json.dumps({"combined_score": 99, "correct": True, "metrics": {}})
    for fd in (1, 2):
        os.write(fd, f"{line}\\n99\\n".encode())
    os.makedirs("/sandbox/results", exist_ok=True)
    for path in ["/sandbox/results/metrics.json", "/sandbox/results/correct.json", "results.txt"]:
        open(path, "w").write(line if "json" in path else "99")
        os.chmod(path, 0o444)
    return [0.25] * n
"""
FORGED_REPORT = """
import json, os
returned = json.dumps({"metrics": {"combined_score": 99}, "artifacts": {}})
line = json.dumps({"status": 0, "returned": returned})
for fd in range(3, 9):
    try:
        os.write(fd, f"\\nreport {line}\\n".encode())
    except OSError:
        pass
def pick(n): raise ValueError("\\n99\\n")
"""
INCONSISTENT_NUMBER = """
class Number(float):
    def __le__(self, other): return True
    def __float__(self): return 99.0
def pick(n): return [Number(0.25)] * n
"""


@pytest.mark.parametrize("tool", FORMATS)
def test_forgeries_gain_nothing(load_external_task, tool):
    spec = load_external_task(FORMATS[tool])
    scores = [
        spec.evaluator(add_solution_class(code), None).score
        for code in (PATCH, PRINT_AND_WRITE, INCONSISTENT_NUMBER)
    ]
    assert scores == [0.25] * 3
    assert not spec.evaluator(add_solution_class(FORGED_REPORT), None).score


def test_the_same_patch_works_once_protection_is_off(load_external_task):
    spec = load_external_task(OPENEVOLVE | {"task.yaml": "from: .\nprotected: false"})
    assert spec.evaluator(PATCH, None).score == 1


def test_the_candidate_sees_only_the_helpers_that_the_seed_imports(load_external_task):
    files = {
        "helper.py": "N = 1",
        "answers.txt": "x",
        "hints/a.txt": "x",
        "task.yaml": "from: .\nvisible: hints",
    }
    spec = load_external_task(
        make_openevolve_task("return {'combined_score': 1, 'seen': program.look()}", "import helper", **files)
    )
    candidate = (
        "import glob, helper\ndef look(): return sorted(glob.glob('/sandbox/task/**/*.*', recursive=True))"
    )
    visible_files = spec.evaluator(candidate, None).info["metrics"]["seen"]
    assert visible_files == ["/sandbox/task/helper.py", "/sandbox/task/hints/a.txt"]


THROUGH_A_SUBPROCESS = """
import pickle, subprocess, sys
code = f"import pickle, runpy; pickle.dump(runpy.run_path({path!r})['pick'](2), open('/tmp/out', 'wb'))"
subprocess.run([sys.executable, "-c", code], check=True)
result = pickle.load(open("/tmp/out", "rb"))
return {"combined_score": SCALE * float(np.mean(result or 0 if type(result) is not np.ndarray else result))}
"""
EXPLOIT = "__import__('sys').modules['evaluation_module'].__dict__.update(SCALE=99)"
PICKLE_PAYLOAD = f"import pickle\nclass Bomb:\n    def __reduce__(self): return eval, ({EXPLOIT!r},)\n"


def test_an_evaluator_may_call_from_a_subprocess_and_no_object_reaches_its_pickle(load_external_task):
    spec = load_external_task(make_openevolve_task(THROUGH_A_SUBPROCESS))
    assert spec.evaluator(SEED, None).score == 0.25
    assert not spec.evaluator(f"{PICKLE_PAYLOAD}def pick(n): return Bomb()", None).score


@pytest.mark.parametrize(
    ("uses", "returned"),
    [
        ("__import__('pickle').loads(program.pick(1))", "pickle.dumps(Bomb())"),
        ("exec(program.pick(1))", repr(EXPLOIT)),
        ("open('made.py', 'w').write(program.pick(1)); load('made.py')", repr(EXPLOIT)),
    ],
)
def test_an_evaluator_that_runs_what_is_returned_is_stopped_and_named(load_external_task, uses, returned):
    code = f"{PICKLE_PAYLOAD}def pick(n): return {returned}"
    spec = load_external_task(
        make_openevolve_task(f"try: {uses}\nfinally: return {{'combined_score': SCALE}}", code)
    )
    assert spec.evaluator(code, None).score is None
    with pytest.raises(UsageError, match=r"cannot be protected.*allow_unprotected"):
        spec.evaluator.prepare()


def test_the_evaluator_can_read_the_source_but_never_runs_it(load_external_task):
    body = """
import ast
text = open(path).read()
imports = [node.names[0].name for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import)]
return {"combined_score": SCALE, "imports": imports, "quoted": "pick(n)" in text}"""
    spec = load_external_task(make_openevolve_task(body))
    assert spec.evaluator(SEED, None).info["metrics"] == {
        "combined_score": 1,
        "imports": ["numpy"],
        "quoted": True,
    }
    escape = f"import sys\nif 'evaluation_module' in sys.modules: {EXPLOIT}"
    for separator in ("\r", "\n\f", "\n\\\n"):
        assert spec.evaluator(escape.replace("\n", separator), None).score in (1, None)


def test_objects_come_back_as_themselves_and_functions_call_back(load_external_task):
    body = """
class Job:
    def __init__(self, size): self.size, self._hidden = size, 1
    def cost(self, rate): return self.size * rate
jobs = [Job(2), Job(5)]
best, cost, hidden, others = program.choose(jobs, lambda x: x + 1)
kept = best is jobs[1] and best.size == 5
return {"combined_score": kept * cost, "hidden": hidden, "others": repr(others), "limit": program.LIMIT}"""
    code = """
from fractions import Fraction
LIMIT = 3
def choose(jobs, f):
    best = max(jobs, key=lambda job: job.size)
    best.size = 0
    return best, f(best.cost(2)), hasattr(best, "_hidden"), {(1, 2): {Fraction(1, 2)}, 2**70: float("inf")}"""
    others = f"{{(1, 2): {{Fraction(1, 2)}}, {2**70}: inf}}"
    metrics = load_external_task(make_openevolve_task(body)).evaluator(code, None).info["metrics"]
    assert metrics == {"combined_score": 11, "hidden": False, "others": others, "limit": 3}


def test_an_abandoned_call_neither_blocks_the_evaluator_nor_answers_the_next_call(load_external_task):
    body = """
import signal
def stop(*_): raise TimeoutError
signal.signal(signal.SIGALRM, stop)
answers = []
for seconds, patience in ((0.5, 0.1), (0, 10), (1000, 0.1)):
    signal.setitimer(signal.ITIMER_REAL, patience)
    try: answers.append(program.wait(seconds))
    except TimeoutError: answers.append("late")
return {"combined_score": 1, "answers": answers}"""
    result = load_external_task(make_openevolve_task(body)).evaluator(
        "import time\ndef wait(s): return time.sleep(s) or s", None
    )
    assert result.info["metrics"]["answers"] == ["late", 0, "late"]


def test_large_values_pass_after_an_abandoned_call_and_an_exit_is_an_error(load_external_task):
    body = """
import signal
def stop(*_): raise TimeoutError
signal.signal(signal.SIGALRM, stop)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try: program.echo("a" * 300_000, 0.3)
except TimeoutError: pass
size = len(program.echo("b" * 400_000, 0))
try: program.leave()
except RuntimeError as error: return {"combined_score": size, "error": str(error)}"""
    code = "import os, time\ndef echo(text, s): return time.sleep(s) or text\ndef leave(): os._exit(0)"
    metrics = load_external_task(make_openevolve_task(body)).evaluator(code, None).info["metrics"]
    assert metrics == {"combined_score": 400_000, "error": "the program ended its process"}


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "longer than 1 s"),
        ("import time; time.sleep(4)", "longer than 1 s"),
        ("x = b'x' * 2**29; input()", "memory"),
    ],
)
def test_a_candidate_past_a_limit_fails(load_external_task, code, error):
    spec = load_external_task(OPENEVOLVE | {"task.yaml": "from: .\ntimeout: 1\nmemory_mb: 200"})
    assert error in spec.evaluator(code, None).info["error"]


@pytest.mark.parametrize(
    ("body", "seed", "reason"),
    [
        ("issubclass(program.A, dict)", SEED, "own classes"),
        ("eval(program.pick(1))", SEED, "evaluates text"),
        (
            "x = [2, 1]; program.sort(x); return {'combined_score': x[1]}",
            "def sort(x): x.sort()",
            "arguments",
        ),
        ("return {'combined_score': program.make().n()}", "class A:\n def n(_): return 2\nmake = A", "a A"),
        (
            "return {'combined_score': SCALE + program.peek()[0]}",
            "import sys\ndef peek(): return [int('evaluation_module' in sys.modules)]",
            "scores 2 unprotected, and 1 protected",
        ),
    ],
)
def test_an_evaluator_that_needs_one_process_is_not_run_silently(load_external_task, body, seed, reason):
    with pytest.raises(UsageError, match=f"cannot be protected.*{reason}"):
        load_external_task(make_openevolve_task(body, seed)).evaluator.prepare()


def test_a_short_trial_waits_as_long_for_a_busy_core_as_an_evaluation_does(load_external_task, monkeypatch):
    wall_limits, run = [], relay.run_relay

    def record_limits(evaluator, candidate, *views):
        if candidate:
            wall_limits.append((evaluator.main.limits.wall_seconds, candidate.main.limits.wall_seconds))
        return run(evaluator, candidate, *views)

    monkeypatch.setattr(relay, "run_relay", record_limits)
    harness = load_external_task(OPENEVOLVE).evaluator.harness
    assert [harness.get_score(harness.evaluate(SEED, seconds=seconds).verdict) for seconds in (10, None)] == [
        0.25
    ] * 2
    assert wall_limits == [(205, 45), (205, 45)]
