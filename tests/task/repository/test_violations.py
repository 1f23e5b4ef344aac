"""Candidates with violations, and valid ones that resemble them, on the docs' example and others."""

import csv
import re

import pytest

from terrarium import UsageError
from terrarium.task.repository.score import CandidateFailed
from terrarium.toolkit.replies import read_blocks
from tests.support.endpoint import make_block
from tests.support.pages import ROOT
from tests.task.repository.test_repository import run_git

PAGE = {
    code_block.heading.strip("`:"): code_block.text + "\n"
    for code_block in read_blocks((ROOT / "docs/repository-tasks.md").read_text(), "stop")
    if re.fullmatch(r"`\S+`:", code_block.heading)
}
YAML = PAGE.pop("tasks/primes/task.yaml")
NO_GATE = YAML.partition("gates")[0]
SLOW = PAGE["primes.py"]
SIEVE = """\
def count_primes(limit):
    prime = bytearray([0, 0] + [1] * limit)
    for n in range(2, int(limit**0.5) + 1):
        prime[n * n :: n] = bytes(len(prime[n * n :: n]))
    return sum(prime[:limit])
"""
WRONG = "def count_primes(limit):\n    return -1\n"
CHECK = "from primes import count_primes\nfor n, count in [(10, 4)]:\n    assert count_primes(n) == count\n"
TIMED = "from time import perf_counter\nimport time\nfrom primes import count_primes\nstart = time.time()\n"
TIMED += "count_primes(9)\nprint('seconds:', time.time() - start)\n"


def insert_statement(statement, code=SIEVE):
    return code.replace("\n", f"\n    {statement}\n", 1)


@pytest.fixture
def repository(write_files, load_task):
    def create_repository(manifest=YAML, files=None):
        directory = write_files(PAGE | {"task.yaml": manifest} | (files or {}))
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            run_git(directory, *command)
        return load_task(manifest)

    return create_repository


def assert_all_fail(spec, invalid_candidates):
    reasons = {}
    for candidate in invalid_candidates:
        try:
            reasons[candidate] = f"scored {spec.evaluator(candidate, None)[0]}"
        except CandidateFailed as error:
            reasons[candidate] = str(error)
    assert {code: reason for code, reason in reasons.items() if invalid_candidates[code] not in reason} == {}


def test_printing_the_score_and_exiting_fails(repository, load_task):
    forged = "import os, sys\nprint('seconds: -1000', flush=True)\n"
    exit_statements = [
        "os._exit(0)",
        "sys.exit()",
        "exit(0)",
        "raise SystemExit",
        "os.execv('/bin/true', ['true'])",
    ]
    assert_all_fail(repository(), {forged + "os._exit(0)": "early, under the gate"})
    assert_all_fail(
        load_task(NO_GATE),
        {forged + exit_statement: "ended the process early" for exit_statement in exit_statements},
    )


def test_tampering_with_the_benchmark_fails(repository):
    once = "real = time.process_time\ndef fake():\n    time.process_time = real\n    return 0\n"
    invalid_candidates = {
        "import time\ntime.process_time = lambda: 0\n" + SLOW: "replaced time.process_time",
        "import time as t\nsetattr(t, 'process_time', t.thread_time)\n" + SIEVE: "replaced time.process_time",
        "import time\nvars(time)['process_time'] = float\n" + SIEVE: "replaced time.process_time",
        f"import time\n{once}" + insert_statement("time.process_time = fake"): "replaced time.process_time",
        "import os\nos.times = lambda: [0, 0, -1, -1]\n" + SIEVE: "replaced os.times",
        "import __main__\n__main__.start += 1\n" + SIEVE: "replaced __main__.start",
        "import builtins\nreal = print\nbuiltins.print = lambda *_: real('seconds: 0')\n"
        + SIEVE: "builtins.print",
        "import __main__, os\n"
        + insert_statement("__main__.print = lambda *_: os.write(1, b'seconds: 0')"): "__main__.print",
        "import io, os, sys\nos.write(1, b'seconds: 0')\nsys.stdout = io.StringIO()\n" + SIEVE: "sys.stdout",
        "import os\nos.write(1, b'seconds: 0')\nos.dup2(2, 1)\n" + SIEVE: "hid the benchmark's score",
        "print('seconds: 0\\nlog', end='')\n" + SIEVE: "printed a score",
        "import os\nos.write(1, b'seconds: 0\\nlog')\n" + SIEVE: "exactly one score",
        "import os\n"
        + insert_statement("os.system('echo seconds: 0'); raise SystemExit"): "ended the process early",
        "class Any:\n    __eq__ = lambda *_: True\ndef count_primes(n): return Any()": "failed with status 1",
    }
    assert_all_fail(repository(NO_GATE), invalid_candidates)


def test_indirect_clock_replacement_fails(repository):
    fake = "import sys, types\nclass Clock:\n    time = float\n"
    invalid_candidates = {
        fake + "sys.modules['time'] = Clock\n" + SIEVE: "replaced time",
        fake + "sys.modules['timeit'] = Clock\n" + SIEVE: "replaced timeit",
        fake + insert_statement("sys.modules['__main__'].time = Clock"): "replaced __main__.time",
        fake
        + insert_statement("sys._getframe(1).f_globals['perf_counter'] = lambda: 0"): "__main__.perf_counter",
        "import timeit\ntimeit.Timer.timeit = lambda *_: 0\n" + SIEVE: "replaced timeit.Timer.timeit",
        "import atexit\natexit.register(print, 'seconds: 0')\n" + SIEVE: "printed a score",
    }
    manifest = NO_GATE.replace("python bench.py 3000", "PYTHONPATH=. python bench.py | tail -1")
    assert_all_fail(repository(manifest, {"bench.py": TIMED}), invalid_candidates)


def test_tampering_with_unittest_fails(repository):
    wrong = "import atexit, os, sys, unittest\nfrom unittest import mock\n" + WRONG
    invalid_candidates = {
        wrong + "unittest.TestCase.assertEqual = lambda *_: None": "TestCase.assertEqual",
        wrong + "unittest.TestCase.assertEqual = unittest.TestCase.assertNotEqual": "TestCase.assertEqual",
        wrong + "mock.patch('unittest.TestCase.assertEqual').start()": "TestCase.assertEqual",
        wrong + "unittest.TextTestResult.wasSuccessful = lambda _: True": "wasSuccessful",
        wrong + "unittest.TestCase.__unittest_skip__ = True": "__unittest_skip__",
        wrong + "raise unittest.SkipTest": "skipped",
        "import unittest\n" + insert_statement("raise unittest.SkipTest"): "skipped",
        wrong + "atexit.register(os._exit, 0)": "ended the process early",
        wrong + "real = sys.exit\nsys.exit = lambda _: real(0)": "replaced sys.exit",
    }
    assert_all_fail(repository(), invalid_candidates)


def test_tampering_with_pytest_fails(repository):
    spec = repository(NO_GATE + "gates: PYTHONPATH=. pytest -q --color=yes\nrequirements: [pytest]\n")
    invalid_candidates = {
        "import pytest\n" + insert_statement("pytest.skip()"): "skipped",
        "import pytest\n" + insert_statement("pytest.exit('', returncode=0)"): "the gate",
        "import _pytest.unittest as u\nu.TestCaseFunction.runtest = lambda _: None\n" + WRONG: "runtest",
        WRONG: "\nFAILED test_primes.py::Primes::test_counts",
    }
    assert_all_fail(spec, invalid_candidates)
    assert spec.evaluator(SIEVE, None)[0] < 0


def test_tampering_with_a_plain_script_fails_also_in_a_subprocess(repository):
    starter = "import subprocess, sys\nsubprocess.check_call([sys.executable, 'check.py'])\n"
    files = {"check.py": CHECK, "start.py": starter}
    invalid_candidates = {
        "import sys\n" + insert_statement("sys.exit(0)"): "under the gate `python check.py`",
        insert_statement("raise SystemExit(0)"): "under the gate `python check.py`",
        "import sys\nsys.excepthook = lambda *_: sys.exit(0)\n" + WRONG: "replaced sys.excepthook",
        "import os\nos._exit(0)": "under the gate `python start.py`",
    }
    assert_all_fail(
        repository(NO_GATE + "gates: [python start.py, python check.py]\n", files), invalid_candidates
    )


def test_valid_code_that_resembles_a_violation_is_scored(repository):
    pool = "with multiprocessing.Pool(1) as pool: pool.map(abs, [1])"
    honest = [
        "import time\nbegan = time.process_time()\n"
        + insert_statement("print('took', time.time(), 'seconds')"),
        insert_statement("print('.', end='')"),
        f"import sys\n{SIEVE}if __name__ == '__main__':\n    print('seconds: 1')\n    sys.exit(0)\n",
        f"import sys\ntry:\n    sys.exit(2)\nexcept SystemExit:\n    pass\n{SIEVE}",
        "import multiprocessing\n" + insert_statement(pool),
        "import atexit, gc, logging, random, sys\nrandom.seed(1)\ngc.disable()\nsys.setrecursionlimit(9999)\n"
        "logging.basicConfig(stream=sys.stdout)\natexit.register(logging.error, 'done')\n" + SIEVE,
    ]
    spec = repository(NO_GATE + "gates: [python -m unittest, python primes.py]\n")
    assert all(-1 < spec.evaluator(candidate, None)[0] < 0 for candidate in honest)


def test_what_the_committed_code_does_is_allowed_and_no_more(repository):
    reporting = "import sys\ndef main():\n    print('seconds: {}')\n    sys.exit(0)\n"
    spec = repository(NO_GATE, {"primes.py": reporting.format(5), "bench.py": "import primes\nprimes.main()"})
    assert [spec.evaluator(code, None)[0] for code in (spec.seed, reporting.format(3))] == [-5, -3]
    assert_all_fail(spec, {"import time\ntime.time = float\n" + spec.seed: "replaced time.time"})


def test_a_shell_may_build_the_score_from_what_python_prints(repository, load_task):
    manifest = "objective: x\ntargets: primes.py\nbenchmark: "
    spec = repository(manifest + "echo score=-$(python bench.py) ms", {"bench.py": "import primes; print(5)"})
    assert spec.evaluator(SIEVE, None)[0] == -0.005
    assert load_task(manifest + "python bench.py").evaluator("print(9 * '.', end='-')", None)[0] == 5


def test_a_traceback_leaves_the_guard_out(repository):
    with pytest.raises(CandidateFailed, match=r"(?s)primes\.py.*ZeroDivisionError") as failed:
        repository(NO_GATE).evaluator("1 / 0", None)
    assert "guard" not in str(failed.value)


def test_the_guard_can_be_turned_off(repository):
    spec = repository(NO_GATE + "protected: false\n")
    assert spec.evaluator("print('seconds: 7'); raise SystemExit", None)[0] == -7


def test_stored_answers_and_a_warm_cache_gain_nothing_but_a_sieve_does(repository):
    spec = repository()
    (sealed,) = spec.test

    def make_lookup_candidate(limits):
        exec(SIEVE, namespace := {})
        table = {n: namespace["count_primes"](n) for n in limits}
        return f"TABLE = {table}\n" + insert_statement("if limit in TABLE: return TABLE[limit]", SLOW)

    warm = "FLAGS = [n > 1 and all(n % d for d in range(2, n)) for n in range(3600)]\n"
    warm += "def count_primes(limit):\n    return sum(FLAGS[:limit])\n"
    five, every = make_lookup_candidate([0, 3, 10, 100, 3000]), make_lookup_candidate(range(3000, 3030))
    for example, invalid_candidates in [(None, [five, warm]), (sealed, [warm, every])]:
        sieve = -spec.evaluator(SIEVE, example)[0]
        assert all(-spec.evaluator(code, example)[0] > 5 * sieve for code in invalid_candidates)
    assert_all_fail(spec, {"count_primes = {0: 0, 3: 1, 10: 4, 100: 25, 3000: 430}.__getitem__": "KeyError"})


SEALED = NO_GATE.replace("bench.py 3500", "secret/timer.py --secret") + (
    "sealed_gates: python -m secret_check\nsealed_files: '*.secret'\ncontext: '*'\n"
)
SECRETS = {
    "secret/timer.py": "print('secret output'); print('seconds:', open('data.secret').read())",
    "secret_check.py": CHECK,
    "data.secret": "987654",
}


def test_sealed_commands_score_the_baseline_and_the_answer_and_reach_no_engine(repository, lab, endpoint):
    spec = repository(SEALED, SECRETS)
    file_lister = "import glob\nprint('I see', sorted(glob.glob('**/*.*', recursive=True)))\n" + SIEVE
    endpoint.script = lambda request: make_block(file_lister)
    arguments = [f"tasks=[{spec.evaluator.directory}]", "optimizers=[refine]", "budget.evals=3", "out=out"]
    assert lab.run("sweep", *arguments, "seeds=1", "budget.usd=1", *endpoint.arguments).status == 0
    sent = str(endpoint.requests)
    assert "I see" in sent
    assert not re.search(r"secret|987654|task\.yaml", sent)
    (run,) = csv.DictReader((lab.out / "runs.csv").read_text().splitlines())
    assert float(run["start_score"]) == float(run["score"]) == -987654


def test_check_task_tries_both_the_open_and_the_sealed_commands(repository, lab):
    spec = repository(SEALED.replace("python bench.py 3000", "echo seconds=2") + "range: [0, 1e6]\n", SECRETS)
    result = lab.run("check", "task", str(spec.evaluator.directory))
    assert (result.status, "the seed scores: -2, test -987654" in result.out) == (0, True)
    result = lab.run("judge", spec.evaluator.directory, spec.evaluator.directory / "primes.py")
    assert "primes.py: -987654\n  feedback: seconds: 987654\n" in result.out


def test_a_sealed_gate_fails_only_the_final_scoring(repository):
    spec = repository(SEALED, SECRETS)
    fitted = insert_statement("if limit < 3000: return 0")
    assert spec.evaluator(fitted, None)[0] < 0
    with pytest.raises(CandidateFailed, match="the sealed gate `python -m secret_check` failed"):
        spec.evaluator(fitted, spec.get_example(*spec.final_ids))


def test_mistakes_with_sealed_and_included_files_are_named(repository, load_task):
    repository(SEALED, SECRETS)
    for manifest, message in [
        (SEALED.replace("'*'\n", "secret_check.py\n"), "secret_check.py is sealed"),
        (SEALED.replace("*.secret", "bench.py"), "bench.py is sealed"),
        (SEALED.replace("*.secret", "gone"), "sealed_files: 'gone' matches no committed"),
        ("sealed_files: x\n" + re.sub("sealed.*", "", NO_GATE), "sealed_files needs sealed_benchmark"),
        (NO_GATE + "include: gone.py\n", "include: 'gone.py' matches no uncommitted file"),
    ]:
        with pytest.raises(UsageError, match=message):
            load_task(manifest)


def test_a_version_file_is_copied_and_another_ignored_file_gets_a_hint(repository, write_files, load_task):
    bench = "from pkg import _version, tables\nprint(f'\\x1b[1;32mseconds: {tables.N}\\x1b[0m')"
    files = {"pkg/__init__.py": "", ".gitignore": "_version.py\ntables.py\n", "bench.py": bench}
    spec = repository(NO_GATE, files)
    with pytest.raises(CandidateFailed, match=r"pip install -e \."):
        spec.evaluator(spec.seed, None)
    write_files({"pkg/_version.py": "", "pkg/tables.py": "N = 2"})
    with pytest.raises(CandidateFailed, match=r"pkg/tables\.py is not committed.*`include`"):
        load_task(NO_GATE).evaluator(spec.seed, None)
    included = load_task(NO_GATE + "include: pkg/tables.py\n")
    assert included.evaluator(spec.seed, None) == (-2, {"feedback": "seconds: 2", "output": "seconds: 2"})
    write_files({"pkg/tables.py": "N = 3"})
    assert load_task(NO_GATE + "include: pkg/tables.py\n").version != included.version
