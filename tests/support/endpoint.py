"""A Chat Completions endpoint on loopback that follows a script, and keeps its own bill."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web

KEY = "sk-test-0123456789abcdef"
INPUT_PRICE, OUTPUT_PRICE = 1, 10
"""USD per million tokens."""


@dataclass
class ScriptedReply:
    text: str | None = ""
    tool_calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    output_tokens: int | None = None
    """By default a token for four characters. Never more than the request allows."""
    usage: dict | bool = True
    """What to report in place of the true usage, or False for nothing."""
    finish_reason: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    drop: bool = False
    """Bill it, then close the connection half way."""


def make_block(text):
    return f"```\n{text}\n```"


def make_number_reply(request):
    """A number from 0 to 99 that depends only on the call's seed."""
    return make_block(request["seed"] % 100)


class Endpoint:
    """`script(request)` returns a text or a `ScriptedReply`, and may be async."""

    path = "/v1/chat/completions"

    def __init__(self, script=make_number_reply):
        self.script = script
        self.requests, self.billed = [], []
        self.microusd = self.tokens = self.in_flight = self.max_in_flight = 0

    @property
    def usd(self):
        return self.microusd / 1e6

    @property
    def environment(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"}

    @property
    def arguments(self):
        """The overrides that choose it, with its prices."""
        return ["model=openai", f"model.price.input={INPUT_PRICE}", f"model.price.output={OUTPUT_PRICE}"]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=1 << 27)
        app.router.add_route("*", self.path, self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        for unanswered in asyncio.all_tasks(self._loop):
            unanswered.cancel()
            self._loop.run_until_complete(asyncio.wait([unanswered]))
        self._loop.close()

    async def _handle(self, http):
        if http.headers.get("Authorization") != f"Bearer {KEY}":
            return _make_error_response(
                401, f"Incorrect API key provided: {http.headers.get('Authorization')}"
            )
        self.requests.append(request := await http.json())
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            answer = self.script(request)
            answer = await answer if inspect.isawaitable(answer) else answer
            answer = answer if isinstance(answer, ScriptedReply) else ScriptedReply(answer)
            if answer.status != 200:
                return _make_error_response(answer.status, answer.text or "scripted failure", answer.headers)
            body = self._charge(request, answer)
            await asyncio.sleep(answer.delay)
        finally:
            self.in_flight -= 1
        if request.get("stream"):
            return await _stream_response(http, body, answer.drop)
        if answer.drop and http.transport:
            http.transport.abort()
        return web.json_response(body)

    def _charge(self, request, answer):
        limit = request.get("max_completion_tokens") or request["max_tokens"]
        requested_tokens = answer.output_tokens or len(answer.text or "") // 4 + 1
        prompt, output = (
            len(json.dumps(request["messages"], ensure_ascii=False)) // 4,
            min(requested_tokens, limit),
        )
        self.microusd += prompt * INPUT_PRICE + output * OUTPUT_PRICE
        self.tokens += prompt + output
        self.billed.append(request)
        message = {"role": "assistant", "content": answer.text and answer.text[: 4 * limit]}
        if answer.tool_calls:
            message["tool_calls"] = [
                {
                    "id": f"call_{n}",
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for n, (name, arguments) in enumerate(answer.tool_calls)
            ]
        default_finish_reason = (
            "length" if requested_tokens > limit else "tool_calls" if answer.tool_calls else "stop"
        )
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        return {
            "id": f"chatcmpl-{request.get('seed')}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [
                {
                    "index": 0,
                    "message": message,
                    "finish_reason": answer.finish_reason or default_finish_reason,
                }
            ],
        } | ({"usage": usage if answer.usage is True else answer.usage} if answer.usage else {})


def _make_error_response(status, message, headers=None):
    return web.json_response({"error": {"message": message, "type": "error"}}, status=status, headers=headers)


async def _stream_response(http, body, drop):
    [choice] = body["choices"]
    text, calls = choice["message"]["content"] or "", choice["message"].get("tool_calls", [])
    deltas = [{"role": "assistant", "content": text[: len(text) // 2]}, {"content": text[len(text) // 2 :]}]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    chunks += [{"choices": [], "usage": body["usage"]}] if "usage" in body else []
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    try:
        await response.prepare(http)
        for chunk in chunks[:1] if drop else chunks:
            await response.write(f"data: {json.dumps(head | chunk)}\n\n".encode())
        if drop:
            await asyncio.sleep(0.02)
            http.transport.abort()
        else:
            await response.write(b"data: [DONE]\n\n")
    except (ConnectionError, AttributeError):
        pass
    return response
