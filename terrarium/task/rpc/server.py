"""The candidate's end of the protocol in `protocol.py`. It runs inside the sandbox and is not trusted.

As a script, it serves `call_python` and `python_session`. It therefore imports nothing from Terrarium.
"""

import json
import os
import sys

TYPE_CHECKING = False  # Importing typing would take longer than most candidates run.
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

CANDIDATE_FILE = "candidate.py"


def describe_candidate_error(error: BaseException, source: str) -> str:
    """Format `error` with the failing line of `source`, since a model cannot count lines."""
    message = str(error)
    line_number = None
    if isinstance(error, SyntaxError) and error.filename == CANDIDATE_FILE:
        message, line_number = error.msg, error.lineno
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == CANDIDATE_FILE:
            line_number = trace.tb_lineno
        trace = trace.tb_next
    description = f"{type(error).__name__}: {message[:200]}"
    if not line_number:
        return description
    source_line = "".join(source.split("\n")[line_number - 1 : line_number]).strip()
    return f"{description} (line {line_number}: {source_line[:120]})"


class CandidateServer:
    """The request loop. A subclass defines one method for each request, which returns the reply."""

    max_message_length = 2000
    """The number of characters of `str(error)` in an "error" reply."""

    def __init__(self, request_fd: int, reply_fd: int) -> None:
        self.requests = os.fdopen(request_fd)
        self.replies = os.fdopen(reply_fd, "w")
        self.source = ""
        self.serialize: Any = json.dumps
        self.deserialize: Any = json.loads

    def receive(self) -> "Any":
        """Return the next message. Exit at end of input."""
        line = self.requests.readline()
        if not line:
            os._exit(0)
        return self.deserialize(line)

    def serve(self) -> "Any":
        """Handle requests until the result of a callback arrives, and return it."""
        while True:
            method, *parameters = self.receive()
            if method == "returned":
                return parameters[0]
            if method == "raised":
                raise RuntimeError(parameters[0])
            try:
                reply = self.serialize(getattr(self, method)(*parameters))
            except BaseException as error:
                reply = self.serialize(self.make_error_reply(error))
            self.write_line(reply)

    def send(self, message: "list[Any]") -> None:
        self.write_line(self.serialize(message))

    def write_line(self, line: str) -> None:
        self.replies.write(line + "\n")
        self.replies.flush()

    def invoke_callback(self, index: int, arguments: "Any") -> "Any":
        """Call the client's function number `index`, and return its result."""
        self.send(["callback", index, arguments])
        return self.serve()

    def make_error_reply(self, error: BaseException) -> "list[Any]":
        builtin_class = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        message = str(error)[: self.max_message_length]
        return ["error", builtin_class.__name__, message, describe_candidate_error(error, self.source)]

    def read_source(self) -> None:
        with open(CANDIDATE_FILE, encoding="utf-8") as file:  # noqa: PTH123
            self.source = file.read()

    def import_candidate(self, **attributes: object) -> "ModuleType":
        """Execute `source` as the module `candidate`, with `attributes` as initial globals."""
        module = sys.modules["candidate"] = type(sys)("candidate")
        vars(module).update(attributes)
        exec(compile(self.source, CANDIDATE_FILE, "exec", dont_inherit=True), vars(module))
        return module


class FunctionServer(CandidateServer):
    """Calls the candidate's functions by name, with JSON values and NumPy arrays."""

    max_message_length = 0  # The client uses only the description.

    def __init__(self, request_fd: int, reply_fd: int, arrays: "Any") -> None:
        """`arrays` is the module `rpc.arrays`, or None if the sandbox has no packages."""
        super().__init__(request_fd, reply_fd)
        self.serialize = json.JSONEncoder(allow_nan=False, default=arrays and arrays.to_json).encode
        if arrays:
            self.deserialize = json.JSONDecoder(object_hook=arrays.from_json).decode
        self.namespace: dict[str, Any] = {}
        self.load_error: list[Any] | None = None

    def load(self, seed: int) -> None:
        """Seed the random generators and import the candidate. An error is the reply to every call."""
        try:
            self.read_source()
            if "random" in self.source:
                __import__("random").seed(seed)
            if numpy_random := sys.modules.get("numpy.random"):
                numpy_random.seed(seed % 2**32)
            self.namespace = vars(self.import_candidate())
        except BaseException as error:
            self.load_error = self.make_error_reply(error)

    def call(self, name: str, arguments: "list[Any]", callback_indices: "list[int]") -> "list[Any]":
        if self.load_error:
            return self.load_error
        if name not in self.namespace:
            return ["error", "NameError", "", f"The code defines no function {name}."]
        for index in callback_indices:
            arguments[index] = self.make_callback(index)
        return ["value", self.namespace[name](*arguments)]

    def make_callback(self, index: int) -> "Any":
        return lambda *arguments: self.invoke_callback(index, arguments)


def main() -> None:
    request_fd, reply_fd = os.dup(0), os.dup(1)
    # Discard the candidate's output, and make `input()` raise EOFError.
    for fd in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), fd)
    # The client sends arrays.py only if the sandbox has packages.
    arrays = __import__("arrays") if "VIRTUAL_ENV" in os.environ else None
    sys.modules.pop("arrays", None)
    server = FunctionServer(request_fd, reply_fd, arrays)
    server.load(seed=int(sys.argv[1]))
    server.serve()


if __name__ == "__main__":
    main()
