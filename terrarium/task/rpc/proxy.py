"""The client in an external evaluator: proxies that forward calls to a candidate in another sandbox.

Results are plain data. A remote object could return a different value on each access, so the evaluator gets
one only when it explicitly instantiates a class with a capitalized name, such as `Solution`.
"""

import builtins
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from terrarium.task.rpc import generators, guard, probes, protocol, values
from terrarium.task.rpc.channel import Channel

OPAQUE_FILE, ERROR_FILE = (f"{guard.STATE_DIRECTORY}/{name}" for name in ("opaque", "error"))

_sent_objects: dict[int, Any] = {}
_callbacks: list[Callable[..., Any]] = []


class _Connection:
    """One process's channel to the candidate, with the options that the entry point has set."""

    def __init__(self) -> None:
        self.channel = Channel()
        self.probe = os.environ.get(probes.VARIABLE)
        self._shares_generators = generators.VARIABLE in os.environ
        self._exchange: Callable[[bytes], bytes] = self.channel.send_and_receive
        if self.probe:
            self._exchange = probes.SlowReplies(self._exchange, self.probe == probes.RECORD)

    def send_and_receive(self, message: protocol.Message) -> Any:
        if self._shares_generators and (states := generators.collect_states()):
            message = ["generators", states, message]
        reply = values.deserialize_message(
            self._exchange(values.serialize_message(message).encode()).decode()
        )
        if self._shares_generators and reply[0] == "generators":
            generators.apply_draws(reply[1])
            return reply[2]
        return reply


_connections: list[_Connection] = []
os.register_at_fork(after_in_child=_connections.clear)


def _get_connection() -> _Connection:
    if not _connections:
        _connections.append(_Connection())
    return _connections[0]  # If two threads created one each, both use the first.


class Remote:
    """A proxy for one of the candidate's functions, classes or instances."""

    def __init__(self, handle: int, name: str) -> None:
        vars(self).update(_handle=handle, __name__=name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        constructs = self.__name__[:1].isupper()
        encoded_keywords = _encode_value(keywords) if keywords else None
        match _send_request("call", self._handle, _encode_value([*arguments]), encoded_keywords, constructs):
            case "handle", int(handle):
                return Instance(handle, "") if constructs else Remote(handle, "")
            case reply:
                return _unwrap_reply(reply, is_result=True)

    def __getattr__(self, name: str) -> Any:
        if not self.__name__[:1].isupper():
            raise AttributeError(name)
        return _get_attribute(self._handle, name)

    def __reduce__(self) -> Any:
        return type(self), (self._handle, self.__name__)


class Instance(Remote):
    def __getattr__(self, name: str) -> Any:
        return _get_attribute(self._handle, name, method_cache=vars(self))

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Remote):
            del vars(self)[name]
        _unwrap_reply(_send_request("put", self._handle, name, _encode_value(value)))


def load_namespace(namespace: dict[str, Any]) -> None:
    """Fill `namespace`, the globals of the stub module, with proxies for the candidate's functions."""
    if namespace.get("__name__") == "__main__":
        guard.reject_evaluation("the evaluator runs the candidate as a script")
    match _send_request("load"):
        case "module", int(handle), dict(functions):
            # Never overwrite an existing name: the evaluator may have passed its own globals to exec.
            for name, function in functions.items():
                if not name.startswith("__") and not hasattr(builtins, name):
                    namespace.setdefault(name, Remote(function, name))
            namespace["__getattr__"] = lambda name: _get_attribute(handle, name)
        case reply:
            _unwrap_reply(reply)


def _get_attribute(handle: int, name: str, method_cache: dict[str, Any] | None = None) -> Any:
    # Special attributes are never forwarded: NumPy would take a memory address from `__array_interface__`.
    attribute_reply = ["missing"] if name.startswith("__") else _send_request("get", handle, name)
    match attribute_reply:
        case ["missing"]:
            raise AttributeError(f"the program has no attribute {name!r}")
        case "method", int(method_handle) if method_cache is not None:
            return method_cache.setdefault(name, Remote(method_handle, name))
        case "handle" | "method", int(attribute_handle):
            return Remote(attribute_handle, name)
        case reply:
            return _unwrap_reply(reply, is_result=method_cache is None)


def _unwrap_reply(reply: Any, is_result: bool = False) -> Any:
    """Return the value in `reply`, or raise its error. A trial's probe alters the value if `is_result`."""
    match reply:
        case "value", data:
            probe = _get_connection().probe
            value = _decode_value(data)
            return probes.alter_result(probe, value) if probe and is_result else value
        case "error", str(name), str(message), str(description):
            Path(ERROR_FILE).write_text(description[:500], errors="replace")
            error_class = getattr(builtins, name, None)
            # Join the lines, so that an evaluator that prints the message cannot print a forged score.
            message = " ".join(message.split())
            # Unicode errors and exception groups cannot be constructed from a message.
            is_exception = isinstance(error_class, type) and issubclass(error_class, Exception)
            if error_class and is_exception and not name.startswith(("Uni", "Exc")):
                raise error_class(message)
            raise RuntimeError(message)
    raise RuntimeError("the program sent something that is not a returned value")


def _send_request(*message: Any) -> Any:
    connection = _get_connection()
    with connection.channel:
        return protocol.send_request(message, connection.send_and_receive, _run_callback)


def _run_callback(index: int, encoded_arguments: Any) -> protocol.Message | None:
    if not 0 <= index < len(_callbacks):
        return None
    try:
        arguments, keywords = _decode_value(encoded_arguments)
        return ["returned", _encode_value(_callbacks[index](*arguments, **keywords))]
    except Exception as error:
        return ["raised", f"{type(error).__name__}: {error}"]


def _encode_value(value: Any) -> Any:
    return values.encode_value(value, _encode_object)


def _encode_object(value: Any) -> Any:
    """Encode an object. One of a task's classes is copied, and its public methods become callbacks."""
    kind = type(value)
    if callable(value) and not isinstance(value, type):
        _callbacks.append(value)
        return {"callback": len(_callbacks) - 1}
    if not _is_task_class(kind):
        return {"pickle": pickle.dumps(value).hex()}
    _sent_objects[id(value)] = value
    public = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    return {"record": [id(value), _encode_value(public)]}


def _is_task_class(kind: type) -> bool:
    top_level_name = kind.__module__.partition(".")[0]
    file = getattr(sys.modules.get(top_level_name), "__file__", None) or ""
    return top_level_name not in sys.stdlib_module_names and not file.startswith(("/usr/", "/env/"))


def _decode_value(data: Any) -> Any:
    return values.decode_value(data, _decode_object, guard.record_returned_text)


def _decode_object(tag: str, content: Any) -> Any:
    if tag == "reference":
        return _sent_objects[content]
    if tag == "record":
        return SimpleNamespace(
            **{name: attribute for name, attribute in _decode_value(content).items() if name[:1] != "_"}
        )
    Path(OPAQUE_FILE).write_text(str(content)[:100], errors="replace")
    return None
