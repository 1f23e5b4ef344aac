"""All tests share one environment, which is also that of the bundled numeric tasks."""

import json

import numpy as np
import pytest

from terrarium import Call, call_python, python_session, sandbox
from terrarium.errors import UsageError
from terrarium.sandbox import environments

NUMERIC = ("numpy", "scipy")


pytestmark = pytest.mark.usefixtures("mounting_backend")


@pytest.fixture
def packages(mounting_backend):
    with environments.activate_environment(environments.build_environment(NUMERIC)):
        yield


def run_forked(code, **limits):
    files, limits = {"main.py": code}, sandbox.Limits(**limits)
    return sandbox.run(["python3", "main.py"], files=files, limits=limits, preload=["numpy", "numpy.random"])


def test_packages_are_compiled_and_read_only(packages):
    code = (
        "import numpy, os; print(os.path.exists(numpy.__cached__), os.statvfs('/env').f_flag & os.ST_RDONLY)"
    )
    outcome = sandbox.run(["python", "-c", code])
    assert outcome.stdout == b"True 1\n"


def test_a_program_without_requirements_sees_none():
    assert sandbox.run(["test", "-e", "/env"]).exit_code == 1


def test_arrays_pass_both_ways(packages):
    array = np.arange(6, dtype=np.float32).reshape(2, 3).T
    code = "def f(a, g): return {'sum': a.sum(), 'twice': [g(a) * 2]}"
    with python_session(code) as session:
        value = session.call("f", array, lambda a: a + 1).value
    assert value["sum"] == 15 and type(value["sum"]) is float
    np.testing.assert_array_equal(value["twice"][0], (array + 1) * 2, strict=True)


@pytest.mark.parametrize(
    ("returned", "error"),
    [
        ("np.array([object()])", "dtype object"),
        ("np.array([np.nan])", "NaN"),
        ("{'__array__': ['O', [1], 'AAAAAAAAAAA=']}", "not a returned value"),
        ("{'__array__': ['<f8', [10**12], '']}", "not a returned value"),
    ],
)
def test_an_array_that_is_not_plain_data_is_an_error(packages, returned, error):
    [call] = call_python(f"import numpy as np\ndef f(): return {returned}", "f", [[]])
    assert error in call.error


def test_an_array_needs_numpy_among_the_requirements():
    assert call_python("def f(n): return n", "f", [[np.int64(3)]]) == [Call(3)]
    with pytest.raises(TypeError, match="requirements"):
        call_python("def f(a): pass", "f", [[np.zeros(2)]])


def test_a_fork_is_warm_and_keeps_nothing_from_the_program_before(packages):
    code = """
import json, os, sys, time
warm = "numpy" in sys.modules
import numpy
others = [pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) not in (1, os.getpid())]
readable = [pid for pid in others if os.access(f"/proc/{pid}/mem", os.R_OK)]
seen = [warm, numpy.pi, os.listdir("/tmp"), len(others), readable]
print(json.dumps([seen, numpy.random.rand()]), flush=True)
numpy.pi = 3
open("/tmp/left", "w")
if not os.fork():
    time.sleep(100)
"""
    (first, draw), (second, next_draw) = (json.loads(run_forked(code).stdout) for _ in range(2))
    assert first == second and first[:3] == [True, np.pi, []] and not first[4]
    assert draw != next_draw


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP", "SIGINT"])
def test_signalling_the_fork_server_does_not_harm_the_next_program(packages, name):
    assert run_forked(f"import os, signal; os.kill(-1, signal.{name})").status == "ok"
    assert run_forked("print(1)").stdout == b"1\n"


def test_limits_hold_for_a_fork(packages):
    assert run_forked("while True: pass", cpu_seconds=0.2).status == "time"
    assert run_forked("x = b'x' * (200 << 20); input()", memory_mb=100).status == "memory"
    assert run_forked("import os\nwhile True: os.fork()", processes=8).status == "error"
    assert run_forked("import os; print(len(os.sched_getaffinity(0))); exit(3)").stdout == b"1\n"


def test_requirements_that_conflict_are_named():
    with pytest.raises(UsageError, match=r"cannot be installed.*numpy"):
        environments.pin_requirements(["numpy<1", "numpy>2"], "3.11")
