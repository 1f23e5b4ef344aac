import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from terrarium._util.paths import get_bundled_directory, get_cache_directory
from tests.support.directories import write_directory
from tests.support.endpoint import ScriptedReply, make_block
from tests.support.lab import wait_until
from tests.task.external.sample_tasks import OPENEVOLVE, SEED

RESULTS = "SELECT task, optimizer, seed, status, score, evals, calls, diverged FROM runs ORDER BY 1, 2, 3"
EVALUATOR = """
import time
from pathlib import Path
from terrarium import call_python, complete

def evaluate(candidate):
    time.sleep(0.1)
    complete("Is it good? " + candidate)
    [call] = call_python("def f(n): return n % 1000", "f", [[int(candidate)]])
    return call.value / float(Path("scale.out").read_text())
"""


def make_cluster_arguments(cluster):
    return [f"cluster={cluster.address}", "private_network=true", "limits.worker_seconds=4"]


@pytest.mark.parametrize("fault", ["killed", "cut off"])
def test_losing_a_worker_half_way_changes_no_score_and_no_bill(lab, cluster, fault):
    lab.write_task(evaluator=EVALUATOR, files={"scale.out": "10", ".env": "a secret"}, timeout=3)
    lab.write_engine("sampler")
    lab.endpoint.script = lambda request: ScriptedReply(f"```\n{request['seed']}\n```")
    for _ in range(2):
        cluster.add_worker(hide=lab.directory)
    arguments = [
        "optimizers=[sampler,gepa,omni-autoresearch]",
        "budget.evals=8",
        "seeds=2",
        "sandbox=bubblewrap",
    ]
    lab.run_sweep(*arguments)
    expected, calls = lab.query_rows(RESULTS), len(lab.endpoint.billed)
    assert all(run["status"] == "done" and run["score"] > 0 for run in expected)

    cluster.wait()
    lab.out, lab.endpoint.billed = lab.directory / "far", []
    with ThreadPoolExecutor(1) as pool:
        process = lab.start(*lab.build_sweep_arguments(*arguments, *make_cluster_arguments(cluster)))
        printed = pool.submit(process.communicate)
        wait_until(lambda: printed.done() or len(lab.endpoint.billed) > calls // 2)
        cluster.workers[0].kill() if fault == "killed" else cluster.disconnect_worker(0)
    assert process.returncode == 0, printed.result()
    assert (lab.query_rows(RESULTS), len(lab.endpoint.billed)) == (expected, calls)
    assert all(any((cluster.directory / f"cache{host}/cluster/files").iterdir()) for host in (2, 3))
    assert b"a secret" not in map(Path.read_bytes, cluster.directory.glob("cache*/cluster/files/*"))


WITH_HELPERS = """
from pathlib import Path
from terrarium import register_engine
from digits import TENS

HUNDREDS = int((Path(__file__).parent / "hundreds.txt").read_text())

class Helped:
    def __init__(self, config): ...

    def run(self, task, server):
        from late import ONES
        server.evaluate(str(HUNDREDS + TENS + ONES))

register_engine("helped", Helped)
"""


def test_an_engines_helper_modules_and_data_are_transferred(lab, cluster):
    lab.write_task(evaluator="def evaluate(candidate): return float(candidate)")
    files = {
        "helped.py": WITH_HELPERS,
        "digits.py": "TENS = 20",
        "late.py": "ONES = 3",
        "hundreds.txt": "100",
    }
    (lab.directory / "engines").mkdir(exist_ok=True)
    for name, text in files.items():
        (lab.directory / "engines" / name).write_text(text)
    cluster.add_worker(hide=lab.directory)
    cluster.wait()
    lab.run_sweep("optimizers=[helped]", "budget.evals=2", *make_cluster_arguments(cluster))
    assert lab.query_rows("SELECT status, score FROM runs") == [{"status": "done", "score": 123}]


def test_a_problems_files_are_transferred_once_and_a_worker_with_another_toolchain_is_refused(lab, cluster):
    problem = shutil.copytree(get_bundled_directory("tasks") / "courier_route", lab.directory / "route")
    cluster.add_worker(hide=lab.directory)
    cluster.wait()
    arguments = ["judge", problem, problem / "solutions/greedy.cpp", "sandbox=bubblewrap"]
    score = lab.run(*arguments).out.splitlines()[0]
    assert lab.run(*arguments, *make_cluster_arguments(cluster)).out.splitlines()[0] == score
    cached_files = {
        file: file.stat().st_mtime_ns for file in (cluster.directory / "cache2/cluster/files").iterdir()
    }
    assert lab.run(*arguments, *make_cluster_arguments(cluster)).out.splitlines()[0] == score
    assert len(cached_files) == 9 and all(
        file.stat().st_mtime_ns == modified_time for file, modified_time in cached_files.items()
    )

    cluster.add_worker(hide=lab.directory, without=shutil.which("g++-11") or shutil.which("g++"))
    cluster.wait()
    refused = lab.run(*arguments, *make_cluster_arguments(cluster))
    assert refused.status == 2 and "sandbox.compiler" in refused.err


def test_a_worker_runs_tasks_with_packages_and_other_tools_tasks(lab, cluster):
    evaluator = (
        "import terrarium\nevaluate = lambda code: terrarium.call_python(code, 'pick', [[1]])[0].value[0]"
    )
    lab.write_task(evaluator=evaluator, seed=SEED, requirements=["numpy", "scipy"])
    lab.endpoint.script = lambda request: make_block(f"import scipy\n{SEED.replace('0.25', '0.5')}")
    external_task = write_directory(lab.directory / "theirs", OPENEVOLVE)
    assert (
        lab.run("judge", external_task, external_task / "initial_program.py", "sandbox=bubblewrap").status
        == 0
    )
    # The worker's namespace cannot reach an index, so it reuses the environments of that command.
    (cluster.directory / "cache2").mkdir()
    (cluster.directory / "cache2/environments").symlink_to(get_cache_directory("environments"))
    cluster.add_worker(hide=lab.directory)
    cluster.wait()
    lab.run_sweep(
        f"tasks=[number,{external_task}]",
        "optimizers=[zero_shot]",
        "sandbox=bubblewrap",
        *make_cluster_arguments(cluster),
    )
    assert lab.query_rows("SELECT status, score FROM runs") == [{"status": "done", "score": 0.5}] * 2


def test_tls_needs_no_statement_and_a_worker_may_come_late(lab, cluster):
    key = cluster.directory / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        key,
        "-out",
        key,
    ]
    subprocess.run(["openssl", *request], check=True)
    files = ["CA_FILE", *(f"{role}__CERT" for role in ("CLIENT", "SCHEDULER", "WORKER"))]
    cluster.enable_tls({f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(key) for name in files})
    lab.write_task()
    arguments = lab.build_sweep_arguments(
        "optimizers=[refine]", "budget.evals=2", f"cluster={cluster.address}"
    )
    with lab.start(*arguments, env=os.environ | cluster.variables) as process:
        assert "no worker yet" in process.stderr.readline()
        cluster.add_worker(hide=lab.directory)
        assert process.wait() == 0, process.communicate()
    assert lab.read_runs()["refine"]["evals"] == 2


def test_an_open_network_must_be_declared_private(lab, cluster):
    assert "private_network=true" in lab.run_sweep(f"cluster={cluster.address}", status=2).err
