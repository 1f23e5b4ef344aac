"""Send JSON to a provider through its SDK's client. The SDK's typed models are slow, and are not used."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

import aiohttp
import httpx2
import orjson

from terrarium.models.config import ModelConfig
from terrarium.models.failures import classify_body_error, classify_status
from terrarium.models.parts import replace_lone_surrogates
from terrarium.models.provider import CONTENT_POLICY, MALFORMED_ERRORS, STREAM_END, Json, ProviderError
from terrarium.models.transport import Transport
from terrarium.models.usage import from_responses, read_usage

_SDK_HEADERS = ("Accept", "Content-Type", "User-Agent", "anthropic-version")
_MAX_MESSAGE_LENGTH = 2000
_SECRET_PATTERN = re.compile(r"\b(sk|csk|ak)-[\w*.-]{8,}|(?<=://)[^/\s@]+(?=@)")
"""An API key, or the password in a proxy's URL."""


class Endpoint:
    """The HTTP connection to one provider. It turns every failure into a `ProviderError`.

    `sdk` is the `openai` or the `anthropic` module, whose clients have the same interface.
    """

    def __init__(self, sdk: Any, client_class: Any, config: ModelConfig, key: str | None) -> None:
        self._sdk = sdk
        self._key = key
        self._secrets = [key or "", *config.headers.values()]
        self._url = config.base_url or ""
        self._client_class = client_class
        self._timeout = config.timeout
        # Servers often close idle connections after 5 s. A call sent on a closed one would count as lost.
        self._client = self._connect(idle_seconds=2)
        # llama.cpp closes the connection after a stream. Without TLS a new connection costs little.
        self._stream_client = self._connect(idle_seconds=0) if self._url.startswith("http:") else self._client
        # The SDKs add an organization, a project and custom headers from the environment. Omit them.
        omitted = {name: sdk.omit for name in self._client.default_headers if name not in _SDK_HEADERS}
        headers = omitted | {"Authorization": f"Bearer {self._client.api_key}"}
        overridden = {name.lower() for name in config.headers}
        headers = {name: value for name, value in headers.items() if name.lower() not in overridden}
        self._options = {"headers": headers | config.headers}

    def _connect(self, idle_seconds: float) -> Any:
        return self._client_class(
            api_key=self._key or "none",
            base_url=self._url,
            max_retries=0,
            timeout=self._timeout,
            http_client=httpx2.AsyncClient(transport=Transport(self._url, self._timeout, idle_seconds)),
        )

    async def aclose(self) -> None:
        await self._client.close()
        await self._stream_client.close()

    async def send(self, path: str, body: Json | None) -> AsyncGenerator[Json, None]:
        """Yield each event of a stream, or the single unstreamed reply. Raises only `ProviderError`.

        The request is a POST of `body`, or a GET if there is none.
        """
        client = self._stream_client if body and body.get("stream") else self._client
        try:
            request = client.get if body is None else partial(client.post, content=orjson.dumps(body))
        except TypeError as error:
            raise ProviderError("rejected", f"the request is not valid JSON: {error}") from None
        try:
            response = await request(path, cast_to=httpx2.Response, options=self._options, stream=True)
            async with aclosing(response):
                kind = response.headers.get("content-type", "")
                if "html" in kind:
                    raise ProviderError("fatal", f"{self._url} serves a web page: check model.base_url")
                if "event-stream" not in kind:
                    yield self._parse(await response.aread())
                    return
                async for event in httpx2.EventSource(response):
                    if event.data:
                        yield STREAM_END if event.data == "[DONE]" else self._parse(event.data.encode())
        except self._sdk.APIStatusError as error:
            reply = error.response
            raise classify_status(reply.status_code, self._sanitize(reply.text), reply.headers) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, TimeoutError) as error:
            raise self._classify_connection_error(error) from None

    async def fetch_json(self, path: str, body: Json | None) -> Json:
        """Return the reply to a request that is not streamed."""
        replies = [reply async for reply in self.send(path, body)]
        return replies[0] if replies else {}

    def _parse(self, data: bytes) -> Json:
        reply = _decode_json(data)
        if not isinstance(reply, dict):
            text = self._sanitize(data.decode(errors="replace"))
            raise ProviderError("dropped", f"the provider's reply is not a JSON object: {text}")
        error = reply.get("error") or _get_choice_error(reply)
        if not error:
            return reply
        # Only the error is read. The rest of the reply may hold the model's text or the prompt.
        failure = classify_body_error(error, self._sanitize(orjson.dumps(error).decode()))
        reported = reply.get("usage")
        failure.usage = read_usage(from_responses(reported) if "output" in reply else reported)
        if failure.code != CONTENT_POLICY and (failure.usage or not reply.get("error")):
            raise ProviderError("dropped", str(failure), usage=failure.usage)
        raise failure

    def _classify_connection_error(self, error: BaseException) -> ProviderError:
        # Only aiohttp's original error tells whether the request was sent.
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        unsent = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError
        reason = self._sanitize(str(error) or type(error).__name__)
        if isinstance(error, unsent):
            return ProviderError("down", f"cannot reach {self._url}: {reason}")
        return ProviderError("dropped", f"lost the call to {self._url}: {reason}")

    def _sanitize(self, text: str) -> str:
        """Return `text` as one short printable line, without header values or API keys, even masked ones."""
        # A placeholder key such as "x" is no secret, and replacing it would garble the message.
        for secret in self._secrets:
            if len(secret) > 5:
                text = text.replace(secret, "[key]")
        text = " ".join(_SECRET_PATTERN.sub("[key]", text[: 10 * _MAX_MESSAGE_LENGTH]).split())
        return "".join(filter(str.isprintable, text))[:_MAX_MESSAGE_LENGTH]


def _decode_json(data: bytes) -> Any:
    """Return the JSON value, or None if there is none."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(data)
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(replace_lone_surrogates(data.decode(errors="replace")))
    return None


def _get_choice_error(reply: Json) -> Any:
    """Return the first choice's error, where OpenRouter reports a host that failed during its reply."""
    try:
        return reply["choices"][0].get("error") if "choices" in reply else None
    except MALFORMED_ERRORS:
        return None
