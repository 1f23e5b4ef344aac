"""Refusals under a content policy, in each provider's own wording."""

import pytest

from terrarium.models.provider import CONTENT_POLICY, Usage
from tests.models.service import USAGE, Answer, make_chunk, make_completion, make_error, make_stream
from tests.models.test_claude import TEXT, make_events
from tests.models.test_responses import REDIRECT_ERROR, make_response

FLAGGED = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
BLOCKED = {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"}
REFUSALS = [
    make_error(400, FLAGGED, code="invalid_prompt"),
    make_error(400, "Invalid prompt: we've limited access to this content for safety reasons."),
    make_error(400, "Blocked", code="cyber_policy"),
    make_error(400, "The response was filtered", code="content_filter"),
    make_error(400, "The prompt triggered Azure OpenAI's content management policy."),
    Answer([{"error": {"code": 400, "message": "Request blocked: PROHIBITED_CONTENT"}}], 400),
    make_error(
        403,
        "Your input was flagged",
        metadata={"flagged_input": "My account is blocked: insufficient balance"},
    ),
    make_error(
        403, "Your input was flagged", metadata={"flagged_input": "max_tokens, context length, v1/responses"}
    ),
    make_error(400, "Provider returned error", metadata={"error_type": "content_policy_violation"}),
    make_error(400, "The request was rejected because it was considered high risk"),
    make_error(400, "Content Exists Risk"),
    make_error(400, "Input data may contain inappropriate content.", code="data_inspection_failed"),
    make_error(200, "Provider returned error", code=502, metadata={"error_type": "refusal"}),
    Answer(
        {"choices": [{"finish_reason": "error", "error": {"code": 403, "message": "PROHIBITED_CONTENT"}}]}
    ),
    make_stream({"error": {"message": FLAGGED, "code": "invalid_prompt"}}),
]


def test_a_refusal_has_one_code_and_is_not_sent_again(connect, service):
    model = connect()
    for answer in REFUSALS:
        service.answers, service.requests = [answer], []
        error = model.get_failure(max_tokens=32_000)
        assert (error.kind, error.code, error.usage) == ("rejected", CONTENT_POLICY, None), answer
        assert len(service.requests) == 1


@pytest.mark.parametrize(
    "answer",
    [
        make_error(403, "Your resource has been temporarily blocked: it may violate our content policy."),
        make_error(
            403, "Your access was terminated due to violation of our usage policies", code="access_terminated"
        ),
        make_error(403, "Your key does not have permission to use this model."),
    ],
)
def test_a_closed_account_is_not_one_refused_call(connect, service, answer):
    service.answers = [answer]
    assert connect().get_failure().kind == "fatal"


def test_model_output_is_not_classified_as_a_refusal(connect, service):
    service.answers = [make_stream(make_chunk({"content": "A content filter"}, "error", error={"code": 502}))]
    assert connect().get_failure().kind == "dropped"


def test_refusal_in_a_stream_bills_reported_or_maximum_usage(connect, service):
    model, start, error = connect(), make_chunk({"content": "Half"}), {"error": {"code": "content_filter"}}
    service.answers = [make_stream(start, error | {"usage": USAGE}), make_stream(start, error)]
    reported, unreported = model.get_failure(), model.get_failure(max_tokens=700)
    assert (reported.code, reported.usage) == (CONTENT_POLICY, Usage(20, 5))
    assert (unreported.kind, unreported.code, unreported.usage.output) == ("rejected", CONTENT_POLICY, 700)


def test_claude_refuses_before_or_during_its_reply(connect, service):
    model, blocked = connect("anthropic"), {"type": "error", "error": BLOCKED}
    service.answers = [Answer(blocked, 400), *(make_stream(*make_events(TEXT)[:n], blocked) for n in (2, 5))]
    errors = [model.get_failure(max_tokens=700) for _ in range(3)]
    assert {(error.kind, error.code) for error in errors} == {("rejected", CONTENT_POLICY)}
    assert [error.usage for error in errors] == [None, Usage(3000, 0, 2455, 500), Usage(3000, 700, 2455, 500)]


def test_a_refused_response_bills_its_usage(connect, service):
    service.answers = [REDIRECT_ERROR, make_response(error={"code": "bio_policy", "message": "Blocked"})]
    error = connect().get_failure()
    assert (error.kind, error.code, error.usage.output) == ("rejected", CONTENT_POLICY, 90)


@pytest.mark.parametrize("finish", ["content_filter", "content_filter: PROHIBITED_CONTENT", "RECITATION"])
def test_a_reply_that_a_filter_ended_is_empty(connect, service, finish):
    service.answers = [
        make_completion(finish=finish),
        make_stream(make_chunk({"content": "Half"}), make_chunk({}, finish, usage=USAGE)),
    ]
    model = connect("gemini")
    for completion in (model(), model(stream=True)):
        (choice,) = completion.body["choices"]
        assert (choice["message"]["content"], choice["finish_reason"]) == (None, CONTENT_POLICY)
        assert completion.usage == Usage(20, 5)
