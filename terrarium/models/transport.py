"""An aiohttp transport with TCP keepalive for the SDKs, whose default transport ignores socket options."""

import socket
import ssl
from collections.abc import AsyncIterator
from functools import cached_property
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

# A NAT drops a connection that is idle for a few minutes, as it is while a model reasons.
# macOS calls the idle time TCP_KEEPALIVE.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 6}


class Transport(httpx2.AsyncBaseTransport):
    """Connections to the host of `url`, with no limit on their number."""

    def __init__(self, url: str, timeout: float, idle_seconds: float) -> None:
        self._proxy = _find_proxy(url)
        # Loading the certificates is slow, and a local server needs none.
        is_plaintext = all(urlsplit(address).scheme == "http" for address in (url, self._proxy or url))
        self._tls: ssl.SSLContext | bool = is_plaintext or httpx2.create_ssl_context()
        self._timeout = aiohttp.ClientTimeout(sock_connect=min(timeout, 20), sock_read=timeout)
        self._idle_seconds = idle_seconds

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=self._idle_seconds, ssl=self._tls, socket_factory=_open_socket
        )
        return aiohttp.ClientSession(connector=connector, timeout=self._timeout, auto_decompress=False)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._session.request(
            request.method,
            str(request.url),
            headers=request.headers,
            data=request.content or None,
            allow_redirects=False,
            proxy=self._proxy,
        )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def aclose(self) -> None:
        self._response.release()


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def _find_proxy(url: str) -> str | None:
    # aiohttp's `trust_env` would also send a password from ~/.netrc.
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
