"""The connection to a provider: keepalive and proxies."""

import base64
import gzip
import json
import socket

import aiohttp

from tests.models.service import KEY, Answer, make_completion


def test_the_connection_of_a_call_has_tcp_keepalive(connect, monkeypatch):
    options, start = [], aiohttp.ClientResponse.start

    def watch(response, connection):
        used = connection.transport.get_extra_info("socket")
        idle = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE
        options.append(
            (
                bool(used.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)),
                used.getsockopt(socket.IPPROTO_TCP, idle),
            )
        )
        return start(response, connection)

    monkeypatch.setattr(aiohttp.ClientResponse, "start", watch)
    model = connect()
    model(), model(stream=True)
    assert options == [(True, 60)] * 2


def test_a_compressed_reply_is_read(connect, service):
    service.answers = [
        Answer(gzip.compress(json.dumps(make_completion().body).encode()), 200, {"Content-Encoding": "gzip"})
    ]
    assert connect().get_message()["content"] == "Hi"


def test_a_proxy_is_used_except_for_this_machine(connect, service, monkeypatch):
    monkeypatch.setenv("http_proxy", service.url.replace("//", "//me:pass@"))
    monkeypatch.setenv("no_proxy", "127.0.0.3")
    connect(base_url="http://127.0.0.2:9/v1")(), connect()()
    proxied, direct = service.requests
    assert (proxied.path, direct.path) == ("http://127.0.0.2:9/v1/chat/completions", "/v1/chat/completions")
    assert proxied.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:pass').decode()}"
    assert proxied.headers["Authorization"] == f"Bearer {KEY}"


def test_proxy_refusal_is_an_outage_and_its_password_is_redacted(connect, service, monkeypatch):
    monkeypatch.setenv("https_proxy", service.url.replace("//", "//me:hunter2@"))
    monkeypatch.setenv("no_proxy", "127.0.0.3")
    error = connect(base_url="https://127.0.0.2:9/v1").get_failure()
    assert (error.kind, "501" in str(error), "hunter2" in str(error)) == ("down", True, False)
