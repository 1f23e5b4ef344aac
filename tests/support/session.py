"""An open run on the real server, for a test that acts as the engine."""

import contextlib
import http.client
import json
import queue
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import openai
from rich.console import Console

from terrarium import Server
from terrarium.config.load import load_config
from terrarium.config.overrides import read_overrides
from terrarium.runner.console.launch import launch_sweep
from terrarium.runner.planning.engine_spec import EngineSpec
from terrarium.runner.planning.plan import make_plan
from terrarium.runner.sweep.sweep import Sweep


class SessionClient(Server):
    @property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.token)

    def send_raw(self, method, path, body=None, token=None, headers=None):
        """Return the status, the answer and the headers."""
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc)) as connection:
            data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            connection.request(
                method, path, data, {"Authorization": f"Bearer {token or self.token}", **(headers or {})}
            )
            response = connection.getresponse()
            return response.status, json.load(response), response.headers


@contextlib.contextmanager
def open_sessions(lab, *arguments, count=1):
    """Yield `count` clients, each in a separate run. The runs are finished and recorded on exit."""
    if not (lab.directory / "tasks").exists():
        lab.write_task()
    invited = queue.Queue()
    names = [f"player{number}" for number in range(count)]
    engines = [
        EngineSpec(
            name,
            "1",
            send_credentials=lambda *session, name=name: invited.put((name, SessionClient(*session))),
        )
        for name in names
    ]
    config = load_config(read_overrides(lab.build_sweep_arguments(*arguments)[1:]))
    sweep = Sweep(make_plan(config, engine_specs=engines))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(launch_sweep, sweep, Console(quiet=True))
        running.add_done_callback(lambda _: invited.put(None))
        clients = dict(invited.get() or running.result() for _ in names)
        lab.running = sweep
        try:
            yield [clients[name] for name in names]
        finally:
            for client in clients.values():
                with contextlib.suppress(OSError):
                    client.send_raw("POST", "/finish")
        running.result()


@contextlib.contextmanager
def open_session(lab, *arguments):
    with open_sessions(lab, *arguments) as [client]:
        yield client


def run_concurrently(count, work):
    """Return each `work(number)`, or the exception that it raised."""
    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(work, number) for number in range(count)]
    return [future.exception() or future.result() for future in futures]
