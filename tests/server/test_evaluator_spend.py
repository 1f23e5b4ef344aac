"""Metering of evaluators that use a provider's SDK, or that spend outside the gateway."""

import pytest

from terrarium import load
from tests.support.endpoint import KEY, Endpoint, ScriptedReply

ARGUMENTS = ["optimizers=[best_of_n]", "budget.evals=2"]

CLIENTS = """
import pydantic, anthropic, openai

class Verdict(pydantic.BaseModel):
    fine: bool

def evaluate(candidate):
    said, claude, client = [{"role": "user", "content": candidate}], anthropic.Anthropic(), openai.OpenAI()
    replies = [
        client.chat.completions.create(model="scripted", messages=said).choices[0].message.content,
        openai.OpenAI(api_key="mine").responses.create(model="solver", input=candidate).output_text,
        claude.messages.create(model="grader", max_tokens=50, messages=said).content[0].text,
    ]
    with claude.messages.stream(model="anthropic/scripted", max_tokens=50, messages=said) as stream:
        replies.append(stream.get_final_text())
    with client.responses.stream(model="solver", input=candidate) as stream:
        replies.append(stream.get_final_response().output_text)
    assert replies == ['{"fine": true}'] * 5, replies
    assert client.responses.parse(model="solver", input="Fine?", text_format=Verdict).output_parsed.fine
    tools = [{"type": "function", "name": "add", "parameters": {"type": "object"}}]
    calls = client.responses.create(model="solver", input="Add.", tools=tools).output
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "3"} for call in calls]
    client.responses.create(model="solver", input=[*calls, *results])
    try:
        client.embeddings.create(model="small", input=candidate)
    except openai.NotFoundError as error:
        assert "its own URL and key" in error.message
        return 1
"""

EXTERNAL_URL = """
import openai
client = openai.OpenAI(base_url={url!r}, api_key={key!r})
def ask():
    client.chat.completions.create(model="own", max_tokens=9, messages=[{{"role": "user", "content": "hi"}}])
ask()  # Evaluations then reuse this connection, and open none.

def evaluate(candidate):
    ask()
    return 1, {info}
"""


def get_notes(lab):
    return " ".join(load(lab.out).notes)


def test_the_openai_and_anthropic_clients_are_metered_on_a_chat_endpoint(lab):
    def generate_reply(request):
        return (
            ScriptedReply(None, [("add", {"a": 1}), ("add", {"a": 2})])
            if request.get("tools")
            else '{"fine": true}'
        )

    lab.endpoint.script = generate_reply
    lab.write_task(evaluator=CLIENTS)
    judged = lab.run_sweep("optimizers=[zero_shot]", "budget.evals=1")
    assert lab.read_runs()["zero_shot"]["start_score"] == 1, judged.out
    assert lab.billed == pytest.approx(lab.endpoint.usd)
    assert "for scoring seeds and answers" in judged.out
    assert "not counted" not in judged.out + get_notes(lab)
    assert any(
        recorded_request.get("response_format", {}).get("json_schema")
        for recorded_request in lab.endpoint.requests
    )
    turns = [
        [turn["role"] for turn in recorded_request["messages"]] for recorded_request in lab.endpoint.requests
    ]
    assert ["assistant", "tool", "tool"] in turns


@pytest.mark.parametrize(("info", "is_reported"), [({}, True), ({"usd": 0}, False)])
def test_calls_to_an_external_url_are_reported_as_uncounted(lab, info, is_reported):
    with Endpoint(lambda request: "hello") as external:
        lab.write_task(evaluator=EXTERNAL_URL.format(url=external.url, key=KEY, info=info))
        out = lab.run_sweep(*ARGUMENTS).out
    assert len(external.requests) > 3
    assert ("opens connections of its own, and reports no spend" in out) == is_reported
    assert ("Spend that is not counted: on number" in get_notes(lab)) == is_reported


def test_client_does_not_send_the_token_to_an_external_url(lab):
    evaluator = """
    import os, openai
    def evaluate(candidate):
        try:
            openai.OpenAI(base_url=%r).chat.completions.create(model="own", messages=[])
        except openai.AuthenticationError as error:  # It quotes the key that it was sent.
            return 1, {"sent": error.message, "token": os.environ["TERRARIUM_TOKEN"] in error.message}
    """
    with Endpoint() as external:
        lab.write_task(evaluator=evaluator % external.url)
        lab.run_sweep(*ARGUMENTS)
    [info] = lab.query_rows(
        "SELECT DISTINCT json ->> 'sent' AS sent, json ->> 'token' AS token "
        "FROM evaluations JOIN documents ON documents.id = info"
    )
    assert "terrarium-has-no-key-for-this-url" in info["sent"]
    assert not info["token"]


def test_reported_spend_is_charged_per_run_and_exceeds_the_cap_only_by_work_in_flight(lab):
    evaluator = (
        "from decimal import Decimal\ndef evaluate(text, row): return float(text), {'usd': Decimal('0.01')}"
    )
    rows = "".join(f'{{"n": {n}}}\n' for n in range(10))
    lab.write_task(evaluator=evaluator, files={"train.jsonl": rows}, train="train.jsonl")
    for name in ("one", "other"):
        lab.write_engine(name, "for n in range(1, 9): server.evaluate(str(n))")
    arguments = ["optimizers=[one,other]", "budget.usd=0.225", "workers=2"]
    out = lab.run_sweep(*arguments).out
    assert "can be passed by the evaluations in flight" in out
    assert "for scoring seeds and answers" in out
    for run in lab.read_runs().values():
        assert (run["stop_reason"], run["score"]) == ("usd", 2)
        assert 0.225 < run["usd"] == run["evaluator_usd"] < 0.241
    assert lab.billed == pytest.approx(
        0.01 * lab.query_value("SELECT COUNT(*) FROM evaluations WHERE state='scored'")
    )
    assert "reported by evaluators $0." in get_notes(lab)
    assert "because evaluators report their spend afterwards" in get_notes(lab)


def test_max_bill_usd_stops_reported_spend_on_a_free_model(lab):
    lab.write_task(evaluator="def evaluate(text): return float(text), {'usd': 1}")
    lab.write_engine("many", "for n in range(1, 99): server.evaluate(str(n))")
    free = ["model.price.input=0", "model.price.output=0", "budget.evals=50", "max_bill_usd=3.5"]
    assert "max_bill_usd is spent" in lab.run_sweep("optimizers=[many]", *free, status=1).err
    assert lab.billed == 4


def test_invalid_reported_usd_fails_the_evaluation(lab):
    lab.write_task(evaluator="def evaluate(text): return 1, {'usd': eval(text)}")
    lab.write_engine(
        "odd",
        """for text in ["-1", "float('nan')", "'$2'", "True", "[]", "1e30", "None"]: server.evaluate(text)""",
    )
    lab.run_sweep("optimizers=[odd]")
    errors = lab.query_rows(
        "SELECT json ->> 'error' AS error "
        "FROM evaluations JOIN documents ON documents.id = info WHERE state='failed'"
    )
    assert [row["error"].startswith('info["usd"] is what') for row in errors] == [True] * 6
    assert lab.billed == 0


def test_reported_spend_survives_feedback_truncation(lab):
    lab.write_task(
        evaluator="def evaluate(text): return 1, {str(n): 'x' * 99 for n in range(9999)} | {'usd': 0.5}"
    )
    lab.run_sweep(*ARGUMENTS, "budget.evals=1")
    assert lab.read_runs()["best_of_n"]["evaluator_usd"] == 0.5


def test_an_error_that_quotes_the_gateways_url_does_not_show_the_token_to_the_engine(lab):
    lab.write_task(evaluator="import os\ndef evaluate(text): raise OSError(os.environ['OPENAI_BASE_URL'])")
    assert "/token/TOKEN/v1" in lab.run_sweep(*ARGUMENTS).out


# Routes and bodies as DSPy 3.5 and LiteLLM 1.116 send them.
OTHER_APIS = """
import json, os, urllib.request

def post(provider, route, **body):
    request = urllib.request.Request(os.environ[f"{provider}_API_BASE"] + route, json.dumps(body).encode())
    return json.loads(urllib.request.urlopen(request).read().removeprefix(b"data: "))

def evaluate(candidate):
    said, schema = [{"role": "user", "content": "hi"}], {"type": "object"}
    assert post("ANTHROPIC", "/messages", model="solver", messages=said)["content"][0]["text"] == "ok"
    assert post("OLLAMA", "/chat/completions", model="solver", messages=said)["choices"]
    assert post("OLLAMA", "/api/generate", model="solver", prompt="hi", format=schema)["response"] == "ok"
    tools = [{"type": "function", "function": {"name": "add", "parameters": schema}}]
    turn = post("OLLAMA_CHAT", "/api/chat", model="solver", messages=said, tools=tools)["message"]
    assert turn["tool_calls"][0]["function"] == {"name": "add", "arguments": {"a": 1}}
    post("OLLAMA_CHAT", "/api/chat", messages=[turn], options={"num_predict": -1, "temperature": 0.5})

    said = [{"role": "user", "parts": [{"text": "hi"}]}]
    tools = [{"functionDeclarations": [{"name": "add", "parameters": {"type": "OBJECT"}}]}]
    route = "/models/solver:generateContent"
    turn = post("GEMINI", route, contents=said, tools=tools)["candidates"][0]["content"]
    assert turn["parts"] == [{"functionCall": {"name": "add", "args": {"a": 1}}}]
    result = {"role": "user", "parts": [{"function_response": {"name": "add", "response": {"sum": 1}}}]}
    last = post(
        "GEMINI",
        "/models/scripted:streamGenerateContent?alt=sse",
        contents=[*said, turn, result],
        system_instruction={"parts": [{"text": "Add."}]},
        generationConfig={"maxOutputTokens": 9, "stop_sequences": ["x"], "responseSchema": schema},
    )
    for costly in ({"contents": [{"parts": [{"inlineData": {}}]}]}, {"tools": [{"googleSearch": {}}]}):
        try:
            return post("GEMINI", route, **{"contents": said} | costly)
        except urllib.error.HTTPError as error:
            assert b"cost" in error.read()
    return last["candidates"][0]["content"]["parts"] == [{"text": "ok"}]
"""


def test_the_routes_that_dspy_and_litellm_use_for_other_providers_are_metered(lab):
    lab.endpoint.script = lambda request: (
        ScriptedReply(None, [("add", {"a": 1})]) if request.get("tools") else "ok"
    )
    lab.write_task(evaluator=OTHER_APIS)
    out = lab.run_sweep("optimizers=[zero_shot]", "budget.evals=1").out
    assert lab.read_runs()["zero_shot"]["start_score"] == 1, out
    assert lab.billed == pytest.approx(lab.endpoint.usd)
    last = next(
        recorded_request
        for recorded_request in lab.endpoint.requests
        if recorded_request.get("stop") == ["x"]
    )
    assert [turn["role"] for turn in last["messages"]] == ["system", "user", "assistant", "tool"]
    assert last["messages"][3]["tool_call_id"] == last["messages"][2]["tool_calls"][0]["id"]
    assert lab.endpoint.requests[5]["tools"][0]["function"]["parameters"] == {"type": "object"}
    assert last["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert (last.get("max_completion_tokens") or last["max_tokens"]) == 9
