"""Only a known, normal finish reason gives a complete reply."""

import pytest

from tests.models.service import make_chunk, make_completion, make_stream


@pytest.mark.parametrize(
    ("native_reason", "expected_reason"),
    [
        *((reason, "stop") for reason in ("stop", "STOP", "eos", "end", "end_turn", None)),
        *((reason, "length") for reason in ("length", "model_length", "MAX_TOKENS", "repetition", "OTHER")),
        ("content_filter: SAFETY", "content_filter"),
        ("IMAGE_PROHIBITED_CONTENT", "content_filter"),
        ("guardrail_intervened", "content_filter"),
    ],
)
def test_a_finish_reason_is_normalized(connect, service, native_reason, expected_reason):
    stream = make_stream(make_chunk({"content": "Hi"}), make_chunk({}, native_reason), "[DONE]")
    service.answers = [make_completion(finish=native_reason), stream]
    model = connect()
    for is_streamed in (False, True):
        assert model(stream=is_streamed).body["choices"][0]["finish_reason"] == expected_reason


@pytest.mark.parametrize("native_reason", ["abort", "insufficient_system_resource", "error"])
def test_an_aborted_reply_is_a_lost_call_with_its_usage(connect, service, native_reason):
    service.answers = [make_completion(finish=native_reason)]
    error = connect().get_failure()
    assert error.kind == "dropped" and error.usage and native_reason in str(error)
