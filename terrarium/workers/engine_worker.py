"""The entry points of an engine's process."""

import os
import pickle
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from terrarium import sandbox
from terrarium._util.validation import format_unknown_key, format_validation_error
from terrarium.client import Server
from terrarium.contract import EngineConfig
from terrarium.errors import BudgetExhausted, Outage, RequestRejected
from terrarium.registry import Engine, activate_sibling_modules
from terrarium.versioning.file_access import Listener, watch_file_access
from terrarium.workers.child_setup import configure_environment, seed_randomness
from terrarium.workers.output import describe_exception, forward_output, redirect_to_log


def run_engine(
    channel: Connection,
    engine: bytes,
    config: EngineConfig,
    listener: Listener | None,
    url: str,
    token: str,
    setup: sandbox.Setup | None,
    log: Path | None,
) -> None:
    """Run the pickled `engine`. Send ("done", None), ("outage", reason) or ("crashed", reason).

    If `log` is None, the output is sent through `channel`, as bytes.
    """
    send_lock = threading.Lock()

    def send_message(message: object) -> None:
        with send_lock:
            channel.send(message)

    finish_log = redirect_to_log(log) if log else forward_output(send_message)
    configure_environment(url, token, setup)
    outcome: tuple[str, str | None] = ("done", None)
    try:
        execute_engine(pickle.loads(engine), config, url, token, listener)
    except BudgetExhausted:
        pass
    except (Outage, sandbox.SandboxError) as error:
        outcome = ("outage", str(error))
    except BaseException as error:
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        if not is_clean_exit:
            outcome = ("crashed", describe_exception(error, source=True))
            with suppress(ValueError, OSError):  # The engine may have closed the stream.
                traceback.print_exc()
    finish_log()
    send_message(outcome)


def execute_engine(
    engine: type[Engine], config: EngineConfig, url: str, token: str, listener: Listener | None = None
) -> None:
    """Build an engine and run it against the server, in this process."""
    seed_randomness(config.seed)
    server = Server(url, token)
    with activate_sibling_modules(engine), watch_file_access(listener):
        result = engine(config).run(server.task(), server)
    answer = getattr(result, "best_candidate", None)
    if answer and isinstance(answer, str | dict):
        with suppress(RequestRejected):  # It is not a valid candidate, so the best scored one stands.
            server.submit_answer(answer)


class _TrackedOptions(dict[str, Any]):
    """Engine options that record which keys were read."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.accessed_keys: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.accessed_keys.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.accessed_keys.add(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self.accessed_keys.add(key)
        return super().pop(key, *default)

    def __iter__(self) -> Any:  # `dict(options)` and `**options` then go through `__getitem__`.
        return super().__iter__()

    def items(self) -> Any:
        self.accessed_keys.update(self)
        return super().items()


class EngineRequirements(NamedTuple):
    shell: bool
    format: str | None
    unavailable: str | None
    """Why it cannot run in the process that validated it, which may be in a sandbox."""


def validate_options(channel: Connection, name: str, engine: bytes, config: EngineConfig) -> None:
    """Construct the engine without running it. Send an error message, or its `EngineRequirements`."""
    redirect_to_log(Path(os.devnull))
    options = _TrackedOptions(dict(config.engine_config))
    try:
        engine_class = pickle.loads(engine)
        with activate_sibling_modules(engine_class):
            instance = engine_class(replace(config, engine_config=options))
    except ValidationError as error:
        channel.send(format_validation_error(error, f"engines.{name}"))
    except BaseException as error:
        channel.send(f"engines.{name}: {describe_exception(error).splitlines()[0]}")
    else:
        unread_key = next((key for key in config.engine_config if key not in options.accessed_keys), None)
        if unread_key:
            channel.send(format_unknown_key(f"engines.{name}.{unread_key}", options.accessed_keys))
        else:
            uses_shell = bool(getattr(instance, "uses_shell", False))
            api_format, unavailable = (getattr(instance, name, None) for name in ("speaks", "unavailable"))
            channel.send(EngineRequirements(uses_shell, api_format, unavailable))
