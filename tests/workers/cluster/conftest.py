"""A real Dask scheduler, with each worker in separate network and mount namespaces."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from distributed import Client

from tests.support.prerequisites import skip_or_fail

DASK = [sys.executable, "-m", "dask"]


def run_ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True)


class Cluster:
    def __init__(self, directory):
        self.directory, self.processes, self.workers = directory, [], []
        # 198.18.0.0/15 is set aside for tests.
        self.name, self.net = f"trm{os.getpid()}", f"198.19.{os.getpid() % 250}"
        self.variables = {}

    def open(self):
        run_ip("netns", "add", self.name)
        run_ip("-n", self.name, "link", "add", "hub", "type", "bridge")
        run_ip("-n", self.name, "link", "set", "hub", "up")
        self.connect_device(self.name, 1)
        run_ip("-n", self.name, "address", "add", f"{self.net}.254/24", "dev", "hub")
        run_ip("-n", self.name, "link", "set", "lo", "up")
        self.start_scheduler("tcp", 8786)

    def start_scheduler(self, protocol, port):
        self.address = f"{protocol}://{self.net}.254:{port}"
        scheduler = [*DASK, "scheduler", f"--host={self.address}", "--no-dashboard"]
        self.start("ip", "netns", "exec", self.name, *scheduler)

    def enable_tls(self, variables):
        self.variables = variables
        self.start_scheduler("tls", 8788)

    def connect_device(self, device, host, namespace=None):
        namespace_options = ["-n", namespace] if namespace else []
        run_ip(
            *namespace_options,
            "link",
            "add",
            device,
            "type",
            "veth",
            "peer",
            "name",
            f"port{host}",
            "netns",
            self.name,
        )
        run_ip("-n", self.name, "link", "set", f"port{host}", "master", "hub", "up")
        run_ip(*namespace_options, "address", "add", f"{self.net}.{host}/24", "dev", device)
        run_ip(*namespace_options, "link", "set", device, "up")

    def add_worker(self, hide, *, without=None):
        """Start a worker with a separate cache, masking the directory `hide` and the program `without`."""
        host = len(self.workers) + 2
        run_ip("netns", "add", namespace := f"{self.name}-{host}")
        run_ip("-n", namespace, "link", "set", "lo", "up")
        self.connect_device("eth0", host, namespace)
        masks = f"mount -t tmpfs none {hide}" + (f" && mount --bind /dev/null {without}" if without else "")
        worker = [*DASK, "worker", self.address, f"--host={self.net}.{host}", "--nthreads=1", "--no-nanny"]
        command = [
            "ip",
            "netns",
            "exec",
            namespace,
            "sh",
            "-c",
            f'{masks} && exec "$@"',
            "-",
            *worker,
            "--no-dashboard",
        ]
        self.workers.append(self.start(*command, TERRARIUM_CACHE=str(self.directory / f"cache{host}")))

    def wait(self):
        with Client(self.address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(len(self.workers), timeout=60)

    def disconnect_worker(self, index):
        run_ip("-n", self.name, "link", "set", f"port{index + 2}", "down")

    def start(self, *command, **variables):
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        variables |= self.variables | inherited | {"TMPDIR": str(self.directory)}
        self.processes.append(subprocess.Popen(command, cwd=self.directory, env=variables))
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGKILL)
            process.wait()
        with suppress(subprocess.CalledProcessError):
            run_ip("link", "delete", self.name)
        for namespace in Path("/run/netns").glob("*"):
            if namespace.name.partition("-")[0] == self.name:
                run_ip("netns", "delete", namespace.name)


@pytest.fixture
def cluster(tmp_path_factory):
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        skip_or_fail("it needs root and iproute2")
    instance = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        instance.open()
        yield instance
    finally:
        instance.close()
