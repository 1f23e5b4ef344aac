"""Discover a cluster's workers, and keep each in the machine pool for as long as it responds."""

import asyncio
import ipaddress
import logging
import pickle
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from distributed import Client
from distributed.comm.core import connect

from terrarium._util.hashing import hash_file
from terrarium.config.schema import Config
from terrarium.errors import UsageError
from terrarium.task.spec import TaskSpec
from terrarium.workers.cluster import agent, file_transfer
from terrarium.workers.cluster.link import Link, Streams
from terrarium.workers.cluster.remote import RemoteLauncher, RemoteMachine
from terrarium.workers.machines import MachinePool

POLL_SECONDS = 2
CONNECT_SECONDS = 10

_log = logging.getLogger(__name__)


@asynccontextmanager
async def join_cluster(
    config: Config, pool: MachinePool, agent_config: agent.AgentConfig, tasks: Iterable[TaskSpec], url: str
) -> AsyncIterator[None]:
    """Add the cluster's current and future workers to `pool`. Their requests are forwarded to `url`."""
    address = str(config.cluster)
    _check_private(address, config)
    manifests = {task.name: await asyncio.to_thread(_build_manifest, task) for task in tasks}
    try:
        client = await Client(address, asynchronous=True, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    discovery = _Discovery(client, config, pool, agent_config, manifests, urlsplit(url).port or 0)
    try:
        # An incompatible worker is an error at start-up. One that joins later is only excluded.
        for problem in await discovery.poll():
            raise UsageError(problem)
        if not pool.machines:
            _log.warning("The cluster has no worker yet. Waiting for one.")
        discovery.tasks["watch"] = asyncio.create_task(discovery.watch())
        yield
    finally:
        running = list(discovery.tasks.values())
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await client.close()


def _build_manifest(task: TaskSpec) -> file_transfer.Manifest:
    if task.files is None:
        raise UsageError(
            f"{task.name} needs this machine's repository and environment, so it cannot run on a cluster"
        )
    hashes = {file: hash_file(file) for file in task.files()}
    return {file: digest for file, digest in hashes.items() if digest}


def _check_private(address: str, config: Config) -> None:
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    with suppress(ValueError):
        if parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback:
            return
    if parts.scheme not in ("tls", "wss") and not config.private_network:
        raise UsageError(
            f"cluster={address} is unencrypted, and anyone who can connect to it can run code: "
            "use tls://, or set private_network=true"
        )


@dataclass
class _Discovery:
    client: Any
    config: Config
    pool: MachinePool
    agent_config: agent.AgentConfig
    manifests: dict[str, file_transfer.Manifest]
    port: int
    tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(OSError):  # Connected workers continue without the scheduler.
                for problem in await self.poll():
                    _log.warning("Excluded: %s", problem)

    async def poll(self) -> list[str]:
        """Add each new worker, and return an error message for each that was not added."""
        workers = (await self.client.scheduler.identity(n_workers=-1))["workers"]
        new_addresses = sorted(workers.keys() - self.tasks.keys() - self.refused)
        return list(filter(None, await asyncio.gather(*map(self._try_add, new_addresses))))

    async def _try_add(self, address: str) -> str | None:
        try:
            await self._add(address)
        except UsageError as error:
            self.refused.add(address)
            return f"the worker {address} is refused: {error}"
        except OSError as error:
            return f"the worker {address} cannot be reached: {error}"
        return None

    async def _add(self, address: str) -> None:
        _check_private(address, self.config)
        try:
            async with asyncio.timeout(self.agent_config.heartbeat_timeout + CONNECT_SECONDS):
                [build_id] = (await self.client.run(agent.install_agent, workers=[address])).values()
        except (ImportError, AttributeError) as error:
            raise UsageError(f"install this version of Terrarium there ({error})") from None
        if build_id != agent.compute_build_id():
            raise UsageError(f"it has {build_id}, and this is {agent.compute_build_id()}")
        comm = await connect(address, timeout=CONNECT_SECONDS, **self.client.connection_args)
        try:
            await comm.write(
                {"op": agent.OPERATION, "agent_config": pickle.dumps(self.agent_config), "reply": False}
            )
            async with asyncio.timeout(self.config.limits.outage_seconds):  # It may be building the image.
                info = pickle.loads(await comm.read())
            if isinstance(info, str):
                raise UsageError(info)
            link = Link(comm, self._connect_to_server, self.agent_config.heartbeat_timeout, first_id=0)
            engines, judges = RemoteLauncher(link, "engines"), RemoteLauncher(link, "judges")
            machine_fields = (info.url, info.setup, info.logs, self.config.workers or info.threads)
            machine = RemoteMachine(engines, judges, *machine_fields, link, info.directory, self.manifests)
            self.pool.add(machine)
        except BaseException:
            comm.abort()
            raise
        link.on_loss = lambda: self.pool.remove(machine)
        self.tasks[address] = asyncio.create_task(link.run())
        self.tasks[address].add_done_callback(lambda _: self.tasks.pop(address))

    async def _connect_to_server(self, request: bytes) -> tuple[Streams, Callable[[], object]]:
        streams = await asyncio.open_connection("127.0.0.1", self.port)
        return streams, streams[1].close
