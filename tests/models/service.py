"""A scripted provider on loopback."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import TypeAdapter

KEY = "Zq81-the-secret-77xW"
REQUEST = {"messages": [{"role": "user", "content": "Hello"}]}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "read",
            "description": "Read a file.",
            "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
        },
    }
]
USAGE = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
_HEAD = {"id": "c1", "created": 1, "model": "m", "system_fingerprint": "fp"}


@dataclass
class Answer:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    """Close the connection before the announced end of the body."""


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: Message
    body: dict


def make_completion(message=None, usage=USAGE, finish="stop"):
    message = {"role": "assistant", "content": "Hi", **(message or {})}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return Answer(_HEAD | {"object": "chat.completion", "choices": [choice], "usage": usage})


def make_chunk(delta=None, finish=None, **fields):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return _HEAD | {"object": "chat.completion.chunk", "choices": choices, **fields}


def make_stream(*events, cut=False):
    text = ": keep-alive\n\n"
    for event in events:
        if isinstance(event, dict) and "type" in event:
            text += f"event: {event['type']}\n"
        text += f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n"
    return Answer(text, headers={"Content-Type": "text/event-stream"}, cut=cut)


def make_streamed_completion(usage=USAGE):
    pieces = (
        make_chunk({"role": "assistant", "content": "H"}),
        make_chunk({"content": "i"}),
        make_chunk({}, "stop"),
    )
    return make_stream(*pieces, make_chunk(usage=usage), "[DONE]")


def make_error(status, message, headers=None, **fields):
    return Answer({"error": {"message": message, **fields}}, status, headers or {})


def assert_conforms(body, official_type):
    """Fail unless the provider's own type has every field of `body`, with a value that it allows."""

    def consume_iterators(value):  # Pydantic checks an `Iterable` only as it is read.
        if isinstance(value, dict | list | Iterator):
            for child in value.values() if isinstance(value, dict) else value:
                consume_iterators(child)

    adapter = TypeAdapter(official_type)
    consume_iterators(adapter.validate_python(body, extra="forbid"))


class Service(ThreadingHTTPServer):
    """Sends `answers` in order, then repeats the last. An answer may be a function of the request."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = [make_completion()]
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Ignore client disconnections, which the tests cause."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = RecordedRequest(self.command, self.path, self.headers, json.loads(sent or "{}"))
        self.server.requests.append(request)
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        answer = answer(request) if callable(answer) else answer
        self.close_connection |= answer is None or answer.cut
        if answer is None:
            return
        body = json.dumps(answer.body) if isinstance(answer.body, dict | list) else answer.body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(answer.status)
        length = str(len(body) + answer.cut)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": length,
            **answer.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass
