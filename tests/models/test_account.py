"""Settings and errors that concern the account at a provider."""

import re
from pathlib import Path

import pytest
from openai.types.shared import chat_model

from tests.models.service import KEY, Answer, make_error
from tests.support.pages import ROOT

WORKSPACE = "wrkspc_0123456789"


def run_claude_sweep(lab, service, monkeypatch, *arguments):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    model = ["model=anthropic", f"model.base_url={service.url}"]
    return lab.run_sweep(*model, "optimizers=[zero_shot]", *arguments, status=1)


def test_an_enforced_spend_limit_stops_the_sweep_at_once(lab, service, monkeypatch):
    error = {
        "type": "rate_limit_error",
        "message": "Paused.",
        "details": {"error_code": "enforced_spend_limit_reached"},
    }
    service.answers = [Answer({"type": "error", "error": error}, 429)]
    assert "refuses every call" in run_claude_sweep(lab, service, monkeypatch).err
    assert len(service.requests) == 1


def test_extra_headers_are_sent_and_their_values_are_never_stored_or_printed(lab, service, monkeypatch):
    service.answers = [make_error(401, f"invalid api key for {WORKSPACE}")]
    header = f"model.headers.anthropic-workspace-id={WORKSPACE}"
    done = run_claude_sweep(lab, service, monkeypatch, header)
    assert service.requests[0].headers["anthropic-workspace-id"] == WORKSPACE
    assert WORKSPACE not in done.out + done.err + lab.run("sweep", "--cfg", header).out
    assert WORKSPACE.encode() not in (lab.out / "ledger.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("argument", "expected_text"),
    [
        ("model.name=[a,b]", "terrarium report DIR1 DIR2"),
        ("models.solver.name=a,b", "expected one model"),
        ("model.headers.x-team=café", "printable ASCII"),
        ("model.headers.content-length=1", "not a header name that can be set"),
    ],
)
def test_an_invalid_model_setting_is_refused(lab, argument, expected_text):
    assert expected_text in lab.run_sweep(argument, status=2).err


def test_the_docs_name_no_model_that_openai_has_deprecated():
    deprecation_notes = Path(chat_model.__file__).read_text().partition("Deprecated values")[2]
    deprecated = set(re.findall(r'"(gpt-[\w.-]+)"', deprecation_notes))
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    assert "gpt-5-mini" in deprecated and not deprecated & set(re.findall(r"gpt-[\w.-]*\w", text))
