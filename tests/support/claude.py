"""A Messages endpoint on loopback that follows a script, keeps a prompt cache, and keeps its own bill."""

import asyncio
import json
import time

from aiohttp import web

from tests.support.endpoint import KEY, Endpoint, ScriptedReply

PLAIN, WRITE, READ, OUTPUT = 3, 3.75, 0.3, 15
"""Claude Sonnet 4.6's prices, in USD per million tokens."""


def _iter_prefixes(request):
    """Yield each prefix of the prompt that ends with a block, and whether it is marked for caching."""
    blocks = [
        *request.get("system", []),
        *(block for turn in request["messages"] for block in turn["content"]),
    ]
    key, size = hash(text := json.dumps(request.get("tools"))), len(text)
    for block in blocks:
        text = json.dumps({name: value for name, value in block.items() if name != "cache_control"})
        key, size = hash((key, text)), size + len(text)
        yield key, size // 4, "cache_control" in block or (block is blocks[-1] and "cache_control" in request)


class ClaudeEndpoint(Endpoint):
    """A `ScriptedReply` with the status 529 is an overload error sent after the stream has started."""

    path = "/v1/{route:messages.*}"
    arguments = ("model=anthropic", "model.reasoning_effort=medium")

    def __init__(self, script, lifetime=300, read_clock=time.monotonic, before_reply=lambda: None):
        """As at Anthropic, `lifetime` counts from the start of the request that writes or reads an entry."""
        super().__init__(script)
        self.lifetime, self.cache = lifetime, {}
        self.read_clock, self.before_reply = read_clock, before_reply

    async def _handle(self, http):
        assert KEY in http.headers.get("x-api-key", http.headers.get("Authorization"))
        request = await http.json()
        prefixes = list(_iter_prefixes(request))
        if http.match_info["route"] != "messages":
            return web.json_response({"input_tokens": prefixes[-1][1]})
        self.requests.append(request)
        answer = self.script(request)
        answer = answer if isinstance(answer, ScriptedReply) else ScriptedReply(answer)
        if answer.status not in (200, 529):
            error = {"type": "error", "error": {"type": "api_error", "message": answer.text}}
            return web.json_response(error, status=answer.status, headers=answer.headers)
        usage = self._read_cache(prefixes)
        requested_tokens = answer.output_tokens or len(answer.text or "") // 4 + 1
        output = 0 if answer.status == 529 else min(requested_tokens, request["max_tokens"])
        prices = zip([*usage.values(), output], (PLAIN, WRITE, READ, OUTPUT), strict=True)
        self.microusd += sum(tokens * price for tokens, price in prices)
        self.billed.append(request)
        await asyncio.sleep(answer.delay)
        self.before_reply()
        events = [
            {"type": "message_start", "message": {"id": "m", "model": request["model"], "usage": usage}}
        ]
        if answer.status == 529:
            events.append({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
        else:
            events += _iter_content_events(answer, cut=output < requested_tokens)
            stop = (
                "max_tokens" if output < requested_tokens else "tool_use" if answer.tool_calls else "end_turn"
            )
            final_event = {
                "type": "message_delta",
                "delta": {"stop_reason": stop},
                "usage": {"output_tokens": output},
            }
            events += [] if answer.drop else [final_event, {"type": "message_stop"}]
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=body, content_type="text/event-stream")

    def _read_cache(self, prefixes):
        now, marked = self.read_clock(), [(key, size) for key, size, mark in prefixes if mark]
        cached = marked[-1][1] if marked else 0
        warm = [(key, size) for key, size, _ in prefixes if size <= cached and self.cache.get(key, 0) > now]
        read = warm[-1][1] if warm else 0
        self.cache |= {key: now + self.lifetime for key, _ in [*marked, *warm[-1:]]}
        return {
            "input_tokens": prefixes[-1][1] - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
        }


def _iter_content_events(answer, cut):
    blocks = [({"type": "thinking", "thinking": ""}, {"thinking": "Let me think.", "signature": "signed"})]
    if answer.text and not cut:
        blocks.append(({"type": "text", "text": ""}, {"text": answer.text}))
    for number, (name, arguments) in enumerate([] if cut else answer.tool_calls):
        call = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        blocks.append((call, {"partial_json": json.dumps(arguments)}))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
