"""The server over HTTP, in a process of its own."""

import asyncio
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median, quantiles

import aiohttp
import uvloop

from benchmarks.measure import print_row
from terrarium import Server
from tests.server.test_roles import make_role_overrides
from tests.support.endpoint import KEY, Endpoint
from tests.support.lab import Lab, connect_to_served_run

CLIENTS, SECONDS = 16, 5


def generate_load(url: str, token: str, seconds: float = SECONDS) -> tuple[float, float]:
    """Post new candidates from many clients. Return requests a second, and the 99th percentile in ms."""
    numbers, latencies = itertools.count(time.time_ns()), list[float]()

    async def run_client(session: aiohttp.ClientSession, end: float) -> None:
        while (start_time := time.perf_counter()) < end:
            async with session.post(url, json={"candidate": str(next(numbers))}) as response:
                await response.read()
            latencies.append(time.perf_counter() - start_time)

    async def run_clients() -> float:
        headers, start_time = {"Authorization": f"Bearer {token}"}, time.perf_counter()
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
            await asyncio.gather(*(run_client(session, start_time + seconds) for _ in range(CLIENTS)))
        return time.perf_counter() - start_time

    elapsed_seconds = uvloop.run(run_clients())
    return len(latencies) / elapsed_seconds, 1000 * quantiles(latencies, n=100)[-1]


@contextmanager
def start_server(lab: Lab, *arguments: str) -> Iterator[Server]:
    lab.write_task()
    high_limits = ["budget.evals=10000000", "limits.idle_calls=10000000"]
    with lab.start("serve", "number", *lab.build_sweep_arguments(*high_limits, *arguments)[1:]) as process:
        server = connect_to_served_run(process)
        try:
            yield server
        finally:
            server.fetch("POST", "/finish", None)
            process.communicate()


def measure_evaluations(lab: Lab) -> None:
    with start_server(lab) as server:
        rate, p99_ms = generate_load(f"{server.url}/evaluate", server.token)
    print_row(f"Evaluations over HTTP, {CLIENTS} clients", rate, "a second", "The target", 1800)
    print_row("Their 99th percentile", p99_ms, "ms", "The target", 25)


def measure_cluster(lab: Lab) -> None:
    dask, address = [sys.executable, "-m", "dask"], "tcp://127.0.0.1:18786"
    quiet = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    commands = (["scheduler", f"--host={address}"], ["worker", address, "--host=127.0.0.1", "--no-nanny"])
    with ExitStack() as stack:
        for arguments in commands:
            stack.callback(subprocess.Popen([*dask, *arguments, *quiet], stderr=subprocess.DEVNULL).kill)
        rates = []
        for arguments in ([f"cluster={address}", "out=far"], []):
            with start_server(lab, *arguments) as server:
                rates.append(generate_load(f"{server.url}/evaluate", server.token)[0])
    print_row("Evaluations through one Dask worker on loopback", rates[0], "a second", "With none", rates[1])


def measure_call_times(sides: list[Callable[..., object]], kilobytes: int) -> list[float]:
    """Call each of `sides` alternately, and return their median latencies in ms."""
    latencies: list[list[float]] = [[] for _ in sides]
    for turn in range(400):
        for complete, times in zip(sides, latencies, strict=True):
            start_time = time.perf_counter()
            complete(f"{turn} " + "word " * 200 * kilobytes, seed=0, max_tokens=100)
            times.append(1000 * (time.perf_counter() - start_time))
    return list(map(median, latencies))


def measure_gateway(lab: Lab) -> None:
    direct = Server(lab.endpoint.url.removesuffix("/v1"), KEY)
    for paid, size in ((False, 1), (True, 1), (True, 100)):
        prices = [] if paid else ["model.price.input=0", "model.price.output=0"]
        with start_server(lab, *prices, f"out={paid}{size}") as server:
            through, directly = measure_call_times(
                [partial(side.complete, model="scripted") for side in (server, direct)], size
            )
        label = f"A {'paid' if paid else 'free'} model call of {size} KB through the gateway"
        print_row(label, through, "ms", "Directly", directly)
    with Endpoint() as other, start_server(lab, "out=one") as one:
        roles = [
            argument
            for name in ("solver", "grader", "critic")
            for argument in make_role_overrides(name, other)
        ]
        with start_server(lab, *roles, "out=several") as several:
            times = measure_call_times([partial(several.complete, model="solver"), one.complete], 1)
    print_row("A paid call of 1 KB to one of four models", times[0], "ms", "With one model", times[1])
