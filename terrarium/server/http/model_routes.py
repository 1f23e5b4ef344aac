"""The routes for model calls, which select each request's model and API format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import orjson
from aiohttp import web

from terrarium._util.formatting import format_list
from terrarium.errors import RequestRejected
from terrarium.models.provider import MALFORMED_ERRORS, Json
from terrarium.models.replies import send_as_chunks
from terrarium.models.roles import GRADER_ROLE, SOLVER_ROLE, Model, Models
from terrarium.server.formats import gemini, messages, ollama, responses
from terrarium.server.formats.chat import ModelRequest, parse_chat_request
from terrarium.server.gateway.callers import Caller, EvaluationContext
from terrarium.server.gateway.gateway import Gateway
from terrarium.server.http.serialization import make_json_response

CHAT, GEMINI_STREAM = "chat/completions", "streamGenerateContent"
FORMATS = {
    "messages": messages,
    "responses": responses,
    "generateContent": gemini,
    GEMINI_STREAM: gemini,
    "chat": ollama,
    "generate": ollama,
}
"""The conversion module of each API other than Chat Completions, keyed by the suffix of its route."""


@dataclass
class ModelRoutes:
    gateway: Gateway
    models: Models

    def list_models(self) -> web.Response:
        return make_json_response({"object": "list", "data": list(map(_describe_model, self.models))})

    async def call(self, caller: Caller, route: Mapping[str, str], body: Json) -> web.Response:
        """Serve one model call. `route` has the API's `format`, and for Gemini also the `model`."""
        api = route["format"]
        name = str(route.get("model") or body.get("model") or caller.default_role)
        requested_model = self.models.find(name, caller.default_role)
        model = requested_model or self._get_fallback_model(caller, name)
        try:
            call = _parse_request(api, body, model, translates=isinstance(caller, EvaluationContext))
        except MALFORMED_ERRORS as error:
            raise RequestRejected(f"the request is malformed: {error!r:.200}") from None
        call = replace(call, role=model.role, requested_model=None if requested_model else name[:80])
        stream = bool(body.get("stream")) or api == GEMINI_STREAM
        reply = await caller.state.run_work(
            self.gateway.complete(caller, call, stream=stream and api == CHAT)
        )
        if api == CHAT:
            if not stream:
                return make_json_response(reply)
            return _make_event_stream(await _encode_chunks(reply, body.get("stream_options")))
        converter = FORMATS[api]
        response = converter.format_response(reply)
        if not stream or converter is ollama:
            return make_json_response(response)
        if converter is gemini:
            return _make_event_stream([b"data: %b\n\n" % orjson.dumps(response)])
        events = converter.iter_events(response)
        return _make_event_stream(
            [b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event)) for event in events]
        )

    def reject_route(self, caller: Caller, route: str) -> NoReturn:
        """Raise HTTP 404 for a `route` that the gateway does not meter."""
        reason = (
            f"the gateway does not serve /{route[:80]}. Ask for one of the sweep's models as "
            '"openai/ROLE". For anything else, such as embeddings, give the client its own URL and key, '
            'and report the cost as info["usd"]'
        )
        raise web.HTTPNotFound(text=reason)

    def _get_fallback_model(self, caller: Caller, name: str) -> Model:
        """Return the default model for an engine. Halt for an evaluator, whose score depends on the model."""
        if not isinstance(caller, EvaluationContext):
            return self.models.default
        known = [SOLVER_ROLE, GRADER_ROLE, *(model.role for model in self.models)]
        known += [model.config.label for model in self.models]
        # The evaluator may catch the error and return a number, which must not become a score.
        caller.outage = (
            f"the evaluator of {caller.state.stage.task.name} asks for the model {name[:80]!r}, which this "
            f"sweep lacks. Add it with models.{SOLVER_ROLE}=PROVIDER/NAME "
            f'(in Python, models={{"{SOLVER_ROLE}": "PROVIDER/NAME"}}), '
            f"or ask for one of {format_list(dict.fromkeys(known), 20)}"
        )
        self.gateway.halt(caller.outage)
        raise RequestRejected(caller.outage, "model_not_found")


def _parse_request(api: str, body: Json, model: Model, *, translates: bool) -> ModelRequest:
    """Parse `body` as `api`. Without `translates`, `api` must be Chat Completions or native to `model`."""
    if api == CHAT:
        return parse_chat_request(body)
    if not translates and api != model.config.native_format:
        raise RequestRejected(f"{model.setting}={model.config.provider} has no /{api}: use /v1/{CHAT}")
    # Most other hosts under `model=openai` serve only Chat Completions.
    if api == "responses" and translates and model.config.seller != "openai":
        return responses.parse_as_chat(body)
    call: ModelRequest = FORMATS[api].parse_request(body)
    return call


def _describe_model(model: Model) -> Json:
    config, rates = model.config, model.prices and model.prices.tiers[0]
    return {
        "id": config.label,
        "object": "model",
        "created": 0,
        "owned_by": "terrarium",
        "role": model.role,
        "context_tokens": config.context_tokens,
        "max_output_tokens": config.max_output_tokens,
        "price": rates and {"input": rates.input / 1e6, "output": rates.output / 1e6},
    }


async def _encode_chunks(reply: Json, options: object) -> list[bytes]:
    lines = []

    async def append_chunk(chunk: Json) -> None:
        if chunk["choices"] or (isinstance(options, dict) and options.get("include_usage")):
            lines.append(b"data: %b\n\n" % orjson.dumps(chunk))

    await send_as_chunks(reply, append_chunk)
    return [*lines, b"data: [DONE]\n\n"]


def _make_event_stream(lines: list[bytes]) -> web.Response:
    return web.Response(body=b"".join(lines), content_type="text/event-stream")
