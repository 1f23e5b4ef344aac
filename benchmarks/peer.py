"""The server beside gepa's evaluation server: python -m benchmarks.peer GEPA_CHECKOUT [--rounds N]

Both get the same clients and the same evaluator, and both record each evaluation on disk.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measure import print_row
from benchmarks.server import CLIENTS, generate_load, start_server
from tests.support.endpoint import Endpoint
from tests.support.lab import Lab

PEER = """
import sys
from gepa.oa.budget import BudgetTracker
from gepa.oa.eval_server import EvalServer
from gepa.oa.task import Task

server = EvalServer(Task("number", "0"), float, BudgetTracker(10**8), output_dir=sys.argv[1])
server.start()
print(server.url, flush=True)
sys.stdin.read()
"""


@contextmanager
def start_peer_server(checkout: Path, directory: Path) -> Iterator[str]:
    variables = os.environ | {"PYTHONPATH": str(checkout / "src")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PEER, directory], env=variables, **pipes) as process:
        yield process.stdout.readline().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=5)
    arguments, terrarium_results, peer_results = parser.parse_args(), [], []
    for _ in range(arguments.rounds):
        with TemporaryDirectory() as directory, chdir(directory), Endpoint() as endpoint:
            os.environ.update(endpoint.environment)
            with start_server(Lab(Path(directory), endpoint)) as server:
                terrarium_results.append(generate_load(f"{server.url}/evaluate", server.token))
            with start_peer_server(arguments.checkout, Path(directory, "peer")) as url:
                peer_results.append(generate_load(f"{url}/evaluate", "unused"))
        print(f"{terrarium_results[-1][0]:.0f} and {peer_results[-1][0]:.0f} a second", flush=True)
    (rate, p99_ms), (peer_rate, peer_p99_ms) = (
        map(median, zip(*side, strict=True)) for side in (terrarium_results, peer_results)
    )
    print_row(f"Evaluations over HTTP, {CLIENTS} clients", rate, "a second", "gepa's server", peer_rate)
    print_row("Their 99th percentile", p99_ms, "ms", "gepa's server", peer_p99_ms)


if __name__ == "__main__":
    main()
