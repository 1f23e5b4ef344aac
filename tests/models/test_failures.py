"""Providers' errors, sorted into what the gateway should do."""

import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from tests.models.service import KEY, Answer, make_error, make_stream

TOO_LONG = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."


@pytest.mark.parametrize(
    ("provider", "answer", "kind"),
    [
        ("openai", make_error(401, "Incorrect API key provided", code="invalid_api_key"), "fatal"),
        ("openai", make_error(404, "The model `m` does not exist", code="model_not_found"), "fatal"),
        ("openai", make_error(429, "Rate limit reached", code="rate_limit_exceeded"), "busy"),
        ("openai", make_error(429, "You exceeded your current quota", code="insufficient_quota"), "fatal"),
        ("openai", make_error(429, "No more", code="project_spend_limit_exceeded"), "fatal"),
        ("openai", make_error(400, "Invalid value for 'messages[0].role'"), "rejected"),
        ("openai", make_error(500, "The server had an error"), "down"),
        ("openai", Answer("<h1>Bad gateway</h1>", 502, {"Content-Type": "text/html"}), "down"),
        ("openai", Answer("upstream timed out", 504), "dropped"),
        ("openai", Answer("<h1>Welcome</h1>", 200, {"Content-Type": "text/html"}), "fatal"),
        ("openai", Answer("", 307, {"Location": "/elsewhere"}), "fatal"),
        ("anthropic", make_error(401, "invalid x-api-key", type="authentication_error"), "fatal"),
        ("anthropic", make_error(400, "Your credit balance is too low"), "fatal"),
        ("anthropic", make_error(400, "This model does not support the effort parameter."), "fatal"),
        ("anthropic", make_error(529, "Overloaded", type="overloaded_error"), "busy"),
        ("anthropic", make_stream({"type": "error", "error": {"type": "overloaded_error"}}), "busy"),
        ("gemini", Answer([{"error": {"message": "API key not valid."}}], 400), "fatal"),
        ("gemini", Answer([{"error": {"message": "You exceeded your current quota"}}], 429), "busy"),
        ("gemini", make_error(503, "The model is overloaded."), "busy"),
        ("cerebras", Answer({"message": "Payment required", "code": "payment_required"}, 402), "fatal"),
        ("moonshot", make_error(429, "Suspended", type="exceeded_current_quota_error"), "fatal"),
        ("moonshot", make_error(429, "Try later", type="engine_overloaded_error"), "busy"),
        ("openrouter", make_error(402, "Insufficient credits. Add more."), "fatal"),
        ("openrouter", make_error(404, "No endpoints found that satisfy the max price"), "fatal"),
        ("openrouter", make_error(200, "Rate limited upstream", code=429), "busy"),
        ("openrouter", make_error(200, "Provider returned error", code=502), "dropped"),
        ("vllm", make_error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "fatal"),
        ("ollama", make_error(400, "m does not support tools"), "fatal"),
    ],
)
def test_an_error_has_its_kind_and_is_not_retried_here(connect, service, provider, answer, kind):
    service.answers = [answer]
    assert (connect(provider).get_failure().kind, len(service.requests)) == (kind, 1)


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("vllm", make_error(400, TOO_LONG)),
        ("anthropic", make_error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        ("anthropic", make_error(413, "Request exceeds the maximum size")),
        ("gemini", make_error(400, "The input token count (1200000) exceeds the maximum number of tokens")),
        ("moonshot", make_error(400, "Your request exceeded model token limit: 262144")),
    ],
)
def test_a_long_prompt_has_one_code(connect, service, provider, answer):
    service.answers = [answer]
    error = connect(provider).get_failure(max_tokens=2000)
    assert (error.kind, error.code) == ("rejected", "context_length_exceeded")


@pytest.mark.parametrize(
    ("message", "advice"),
    [(TOO_LONG, "model.context_tokens=8192"), ("max_tokens is too large: 32000", "model.max_output_tokens")],
)
def test_a_limit_that_no_prompt_fits_names_the_setting(connect, service, message, advice):
    service.answers = [make_error(400, message)]
    error = connect().get_failure(max_tokens=32_000)
    assert error.kind == "fatal"
    assert advice in str(error)


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (make_error(429, "", {"Retry-After": "7"}), 7),
        (make_error(429, "", {"Retry-After": "1", "retry-after-ms": "250"}), 0.25),
        (make_error(429, "", details=[{"retryDelay": "31s"}]), 31),
        (make_error(503, "", {"Retry-After": "Mon, 01 Jan 2001 00:00:00 GMT"}), 0),
        (make_error(402, "", {"Retry-After": "120"}, metadata={"reason": "in_flight_budget_exhausted"}), 120),
        (
            make_error(
                402, "Retry after in-flight requests settle", metadata={"headers": {"Retry-After": "9"}}
            ),
            9,
        ),
        *((make_error(429, "", {"Retry-After": value}), None) for value in ("soon", "-1", "inf", "nan")),
    ],
)
def test_retry_after(connect, service, answer, seconds):
    service.answers = [answer]
    error = connect().get_failure()
    assert (error.kind, error.retry_after) == ("busy", seconds)


def test_retry_after_may_be_a_date(connect, service):
    service.answers = [
        lambda _: make_error(429, "", {"Retry-After": formatdate(time.time() + 600, usegmt=True)})
    ]
    assert 500 < connect().get_failure().retry_after <= 600


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_unsent_call_is_free_and_timed_out_call_is_not(connect, service, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert (
            connect(provider, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}").get_failure().kind
            == "down"
        )
    finished = threading.Event()
    service.answers = [lambda _: finished.wait() and None]
    try:
        assert connect(provider, timeout=1).get_failure().kind == "dropped"
    finally:
        finished.set()


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "answer",
    [
        make_error(401, f"Bad key {KEY}, or sk-proj-****abcd"),
        make_error(200, f"Bearer {KEY}"),
        Answer(f"\x1b[2J{KEY}\n" * 10**4, 500),
        Answer(f"not JSON: {KEY}"),
        make_stream({"type": "error", "error": {"message": KEY}}),
    ],
)
def test_an_error_is_one_short_line_without_the_key(connect, service, provider, answer):
    service.answers = [answer]
    error = connect(provider).get_failure()
    assert "[key]" in str(error)
    assert str(error).isprintable()
    assert len(str(error)) < 2100
    traceback_text = "".join(traceback.format_exception(error))
    assert KEY not in traceback_text
    assert "abcd" not in traceback_text


def test_a_request_that_cannot_be_encoded_is_refused_unsent(connect, service):
    error = connect().get_failure({"messages": [{"role": "user", "content": "\ud800"}]})
    assert (error.kind, service.requests) == ("rejected", [])
