"""From Messages events to Chat Completions chunks."""

import json
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

from terrarium.models.claude.requests import THINKING_TYPES
from terrarium.models.provider import CONTENT_POLICY, Json, Usage
from terrarium.models.usage import write_usage

# Anthropic's docs require discarding such a reply and its tool calls, as with a refusal.
_FINISH_REASONS = {"schema_enforcement_failed": CONTENT_POLICY}


class EventReader:
    """Translates the events of one Messages reply."""

    def __init__(self) -> None:
        self._header: Json = {"object": "chat.completion.chunk", "created": int(time.time())}
        self._usage: Json = {}
        self._blocks: list[Json] = []
        """The reply's blocks in order: complete thinking blocks, and placeholders for text and tool calls."""
        self._started = False
        self._call_count = 0
        self._call_has_arguments = True

    @property
    def us_only(self) -> bool:
        return self._usage.get("inference_geo") == "us"

    @property
    def input_usage(self) -> Usage | None:
        """The prompt's tokens, which Anthropic reports before the reply begins."""
        counts = self._usage
        if counts.get("input_tokens") is None:
            return None
        read = counts.get("cache_read_input_tokens") or 0
        written = counts.get("cache_creation_input_tokens") or 0
        written_1h = min(written, (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)
        return Usage(counts["input_tokens"] + read + written, 0, read, written, cache_write_1h=written_1h)

    async def iter_chunks(self, events: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
        async with aclosing(events):
            async for event in events:
                for chunk in self._read(event):
                    yield chunk

    def _read(self, event: Json) -> Iterator[Json]:
        match event.get("type"):
            case "message_start":
                self._start_message(event["message"])
            case "content_block_start":
                yield from self._start_block(event["content_block"])
            case "content_block_delta":
                yield from self._extend_block(event["delta"])
            case "content_block_stop" if not self._call_has_arguments:
                yield from self._extend_block({"partial_json": "{}"})
            case "message_delta":
                yield from self._finish_message(event["delta"].get("stop_reason"), event.get("usage") or {})
            case "message":  # A proxy that does not stream.
                self._start_message(event)
                for block in event["content"]:
                    yield from self._start_block(block)
                    if "input" in block:
                        yield from self._extend_block({"partial_json": json.dumps(block["input"])})
                yield from self._finish_message(event["stop_reason"] or "end_turn", event.get("usage") or {})

    def _start_message(self, message: Json) -> None:
        self._header |= {"id": message["id"], "model": message["model"]}
        # The output count in `message_start` covers only the first token.
        self._usage = {**(message.get("usage") or {}), "output_tokens": None}

    def _start_answer(self) -> Iterator[Json]:
        """Yield the first chunk. It is deferred until there is content, so an overload can be retried."""
        if not self._started:
            self._started = True
            yield self._make_chunk({"role": "assistant"})

    def _start_block(self, block: Json) -> Iterator[Json]:
        yield from self._start_answer()
        if block["type"] == "text":
            self._blocks.append({"type": "text", "length": 0})
            yield from self._extend_block(block)
        elif block["type"] == "tool_use":
            self._blocks.append({"type": "tool_use"})
            call = {
                "id": block["id"],
                "type": "function",
                "function": {"name": block["name"], "arguments": ""},
            }
            yield self._make_chunk({"tool_calls": [{"index": self._call_count, **call}]})
            self._call_count, self._call_has_arguments = self._call_count + 1, False
        elif block["type"] in THINKING_TYPES:
            self._blocks.append(dict(block))

    def _extend_block(self, delta: Json) -> Iterator[Json]:
        block = self._blocks[-1]
        for key in delta.keys() & {"thinking", "signature"}:
            block[key] = block.get(key, "") + delta[key]
        if text := delta.get("text"):
            block["length"] += len(text)
            yield self._make_chunk({"content": text})
        if arguments := delta.get("partial_json"):
            self._call_has_arguments = True
            yield self._make_chunk(
                {"tool_calls": [{"index": self._call_count - 1, "function": {"arguments": arguments}}]}
            )

    def _finish_message(self, stop_reason: str | None, usage: Json) -> Iterator[Json]:
        self._usage |= {key: count for key, count in usage.items() if count is not None}
        if not stop_reason:
            return
        yield from self._start_answer()
        # A truncated thinking block has no signature, and the API would reject it.
        blocks = [block for block in self._blocks if block["type"] != "thinking" or block.get("signature")]
        has_thinking = any(block["type"] in THINKING_TYPES for block in blocks)
        yield self._make_chunk(
            {"claude_blocks": blocks} if has_thinking else {}, _FINISH_REASONS.get(stop_reason, stop_reason)
        )
        prompt, output = self.input_usage, self._usage.get("output_tokens")
        if prompt and output is not None:
            thinking = (self._usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0
            billed = replace(prompt, output=output, reasoning=thinking)
            yield self._header | {"choices": [], "usage": write_usage(billed)}

    def _make_chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        return self._header | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
