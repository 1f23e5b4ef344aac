"""The server for `proxy`: exposes the candidate's module and objects by handle. It is not trusted."""

import json
import os
import pickle
from contextlib import suppress
from pathlib import Path
from types import MethodType, SimpleNamespace
from typing import Any

from terrarium.task.rpc import arrays, generators, protocol, values
from terrarium.task.rpc.server import CANDIDATE_FILE, CandidateServer


class Record(SimpleNamespace):
    """A copy of one of the evaluator's objects. If it is returned, the evaluator receives the original."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__  # type: ignore[assignment]


class ObjectServer(CandidateServer):
    """Handles the requests "load", "get", "put" and "call"."""

    def __init__(self) -> None:
        # Opening a named pipe for both reading and writing does not wait for the evaluator.
        super().__init__(os.open(protocol.REQUEST_PIPE, os.O_RDWR), os.open(protocol.REPLY_PIPE, os.O_RDWR))
        self.serialize, self.deserialize = values.serialize_message, values.deserialize_message
        self.handles: list[Any] = []
        self.records: dict[int, Record] = {}
        self.references: dict[int, int] = {}
        self.request_id = ""
        self.shares_generators = False

    def receive(self) -> Any:
        while True:
            request_id, _, payload = self.requests.readline().partition(" ")
            if not payload:
                continue
            with suppress(ValueError):  # A partial line from a process that was killed.
                message = self.deserialize(payload)
                break
        self.request_id = request_id
        if message[0] != "generators":
            return message
        self.shares_generators = True
        generators.apply_states(message[1])
        return message[2]

    def write_line(self, line: str) -> None:
        if self.shares_generators and (draws := generators.collect_draws()):
            line = f'["generators",{json.dumps(draws)},{line}]'
        self.replies.write(f"\n{self.request_id} {line}\n")
        self.replies.flush()

    def load(self) -> list[Any]:
        module = self.import_candidate(__file__=str(Path(CANDIDATE_FILE).absolute()))
        functions = {
            name: self.register_handle(value) for name, value in vars(module).items() if callable(value)
        }
        return ["module", self.register_handle(module), functions]

    def get(self, handle: int, name: str) -> list[Any]:
        owner = self.handles[handle]
        if not hasattr(owner, name):
            return ["missing"]
        attribute = getattr(owner, name)
        if not isinstance(attribute, MethodType):
            return self.make_reply(attribute)

        def call_method(*arguments: Any, **keywords: Any) -> Any:
            return getattr(owner, name)(*arguments, **keywords)

        # The client caches this handle, so the name is looked up again for each call.
        return ["method", self.register_handle(call_method)]

    def put(self, handle: int, name: str, value: Any) -> list[Any]:
        setattr(self.handles[handle], name, self.decode(value))
        return self.make_reply(None)

    def call(self, handle: int, encoded_arguments: Any, encoded_keywords: Any, constructs: bool) -> list[Any]:
        function = self.handles[handle]
        arguments, keywords = self.decode(encoded_arguments), self.decode(encoded_keywords) or {}
        result = function(*arguments, **keywords)
        if constructs and isinstance(function, type):
            return ["handle", self.register_handle(result)]
        if result is None and (keywords or not values.SCALAR_TYPES.issuperset(map(type, arguments))):
            originals = [self.decode(encoded_arguments), self.decode(encoded_keywords) or {}]
            if self.serialize_plain_data([arguments, keywords]) != self.serialize_plain_data(originals):
                return ["value", {"opaque": "its result by changing its arguments"}]
        return self.make_reply(result)

    def serialize_plain_data(self, value: Any) -> str:
        return json.dumps(values.encode_value(value, lambda other: None))

    def make_reply(self, value: Any) -> list[Any]:
        return ["handle", self.register_handle(value)] if callable(value) else ["value", self.encode(value)]

    def register_handle(self, value: Any) -> int:
        self.handles.append(value)
        return len(self.handles) - 1

    def encode(self, value: Any) -> Any:
        return values.encode_value(value, self.encode_object)

    def encode_object(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self.references:
            return {"reference": self.references[id(value)]}
        if hasattr(kind, "__array__") and not hasattr(kind, "columns"):
            return {"array": arrays.pack_array(value)}
        if hasattr(kind, "__float__"):
            return float(value)
        has_methods = any(callable(getattr(kind, name)) for name in dir(kind) if not name.startswith("_"))
        if hasattr(value, "__dict__") and not has_methods and not callable(value):
            return {"record": self.encode(vars(value))}
        return {"opaque": f"a {kind.__name__}"}

    def decode(self, data: Any) -> Any:
        return values.decode_value(data, self.decode_object)

    def decode_object(self, tag: str, content: Any) -> Any:
        if tag == "pickle":
            return pickle.loads(bytes.fromhex(content))
        if tag == "callback":
            return lambda *arguments, **keywords: self.decode(
                self.invoke_callback(content, self.encode([arguments, keywords]))
            )
        reference, attributes = content
        record = self.records.setdefault(reference, Record())
        self.references[id(record)] = reference
        vars(record).update(self.decode(attributes))
        return record
