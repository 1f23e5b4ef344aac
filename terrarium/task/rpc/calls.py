"""Call a candidate's Python functions in the sandbox. Arguments and results are JSON values or arrays."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from terrarium.contract import Candidate
from terrarium.sandbox import InteractiveSession, Limits, ProcessResult, environments, run, start_interactive
from terrarium.task.rpc import arrays, protocol

_SERVER_SOURCE = Path(__file__).with_name("server.py").read_bytes()
_ARRAYS_SOURCE = Path(arrays.__file__).read_bytes()
_OUTPUT_BYTES = 16 << 20
_OUTPUT_BYTES_WITH_ARRAYS = 256 << 20
_MALFORMED_REPLY = "The code wrote something that is not a returned value."


@dataclass(frozen=True)
class Call:
    """The result of one call: a `value` or an `error`. `value` is untrusted, so check its type."""

    value: Any = None
    error: str | None = None


def call_python(
    code: Candidate,
    function: str,
    calls: Iterable[Sequence[Any]],
    *,
    seconds: float = 10,
    memory_mb: float = 512,
    seed: int = 0,
) -> list[Call]:
    """Call `function` of `code` once for each list of arguments, in order, in one sandboxed process.

    Args:
        code: The candidate's Python source.
        function: The name of a top-level function in `code`.
        calls: The positional arguments of each call: JSON values or NumPy arrays.
        seconds: The CPU time limit for all calls together.
        memory_mb: The memory limit of the process.
        seed: The seed of the candidate's `random` and `numpy.random`.

    Returns:
        One `Call` for each element of `calls`.
    """
    requests = [_encode_json(["call", function, list(arguments), []]) + "\n" for arguments in calls]
    outcome = run(**_build_program_options(code, seconds, memory_mb, seed), stdin="".join(requests))
    complete_lines = outcome.stdout.split(b"\n")[:-1]
    results = [_make_call(_decode_reply(line)) for line in complete_lines[: len(requests)]]
    return results + [_make_terminated_call(outcome)] * (len(requests) - len(results))


class PythonSession:
    """A candidate that stays loaded, for evaluators whose next call depends on the previous result."""

    def __init__(self, session: InteractiveSession) -> None:
        self._session = session

    def call(self, function: str, *arguments: Any) -> Call:
        """Call `function`. A callable in `arguments` runs in the evaluator when the candidate calls it."""
        callback_indices = [index for index, argument in enumerate(arguments) if callable(argument)]
        plain_arguments = [None if callable(argument) else argument for argument in arguments]

        def run_callback(index: int, callback_arguments: Any) -> protocol.Message | None:
            if index not in callback_indices or not isinstance(callback_arguments, list):
                return None
            return ["returned", arguments[index](*callback_arguments)]

        request = ["call", function, plain_arguments, callback_indices]
        reply = protocol.send_request(request, self._send_and_receive, run_callback)
        if reply is None:
            return _make_terminated_call(self._session.outcome)
        return _make_call(reply)

    def _send_and_receive(self, message: protocol.Message) -> protocol.Message | None:
        """Return the reply to `message`, or None if the process has ended."""
        self._session.send(_encode_json(message))
        line = self._session.receive()
        return None if line is None else _decode_reply(line)


@contextmanager
def python_session(
    code: Candidate, *, seconds: float = 10, memory_mb: float = 512, seed: int = 0
) -> Iterator[PythonSession]:
    """Load `code` in the sandbox, and yield a session that calls its functions.

    Args:
        code: The candidate's Python source.
        seconds: The CPU time limit for the entire session.
        memory_mb: The memory limit of the process.
        seed: The seed of the candidate's `random` and `numpy.random`.
    """
    with start_interactive(**_build_program_options(code, seconds, memory_mb, seed)) as session:
        yield PythonSession(session)


def _build_program_options(code: Candidate, seconds: float, memory_mb: float, seed: int) -> dict[str, Any]:
    if not isinstance(code, str):
        raise TypeError("the candidate must be one text of Python code")
    environment = environments.get_active_environment()
    if environment.directory:
        return {
            "argv": ["python3", "server.py", str(seed)],
            "files": {"server.py": _SERVER_SOURCE, "arrays.py": _ARRAYS_SOURCE, "candidate.py": code},
            "limits": Limits(seconds, memory_mb=memory_mb, output_bytes=_OUTPUT_BYTES_WITH_ARRAYS),
            "preload": environment.select_preloads(f"import numpy\n{code}"),
        }
    return {
        "argv": ["python3", "-S", "server.py", str(seed)],
        "files": {"server.py": _SERVER_SOURCE, "candidate.py": code},
        "limits": Limits(cpu_seconds=seconds, memory_mb=memory_mb, output_bytes=_OUTPUT_BYTES),
    }


def _encode_json(value: object) -> str:
    def encode_array(value: object) -> Any:
        encoded = arrays.to_json(value)
        if isinstance(encoded, dict) and not environments.get_active_environment().directory:
            raise TypeError("to pass an array to the candidate, add numpy to the task's requirements")
        return encoded

    return json.dumps(value, default=encode_array)


def _decode_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode_arrays(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {arrays.ARRAY_KEY}:
        return {name: _decode_arrays(item) for name, item in value.items()}
    import numpy

    array = arrays.unpack_array(value[arrays.ARRAY_KEY])
    if array.dtype.kind in "fc" and not numpy.isfinite(array).all():
        raise FloatingPointError  # Rejected as in JSON, since NaN passes checks such as `not x > limit`.
    return array


def _decode_reply(line: bytes | str) -> protocol.Message:
    """Parse an untrusted line. A line that cannot be parsed becomes an "error" reply."""
    try:
        kind, *content = orjson.loads(line)
        if environments.get_active_environment().directory:
            content = _decode_arrays(content)
    except FloatingPointError:
        return ["error", "ValueError", "", "The code returned an array that holds NaN or infinity."]
    except (ValueError, TypeError, OverflowError, SyntaxError, RecursionError):
        return ["error", "ValueError", "", _MALFORMED_REPLY]
    return [kind, *content]


def _make_call(reply: protocol.Message) -> Call:
    match reply:
        case "value", value:
            return Call(value)
        case "error", _, _, str(description) if description:
            return Call(error=description[:300])
    return Call(error=_MALFORMED_REPLY)


def _make_terminated_call(outcome: ProcessResult) -> Call:
    if outcome.status in ("ok", "error"):
        return Call(error=f"The code ended its process (status {outcome.exit_code}) without returning.")
    return Call(error=f"The code went over its limit on {outcome.status}.")
