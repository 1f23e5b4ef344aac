import re

import pytest

from tests.support.endpoint import ScriptedReply
from tests.support.prerequisites import require_engine

pytestmark = pytest.mark.extras


def make_improved_reply(request):
    """Answer in both forms that the packages read."""
    prompt = " ".join(message["content"] for message in request["messages"])
    levels = sorted(set(map(int, re.findall(r"level = (\d+)", prompt))))
    edits = (
        f"<<<<<<< SEARCH\nlevel = {n}\n=======\nlevel = {levels[-1] + 1}\n>>>>>>> REPLACE" for n in levels
    )
    text = "\n".join(edits) if "SEARCH" in prompt else f"```\nlevel = {levels[-1] + 1}\n```"
    return ScriptedReply(text, output_tokens=200)


@pytest.mark.parametrize("name", ["openevolve", "adaevolve", "shinka"])
def test_it_improves_within_the_cap_as_billed_by_the_endpoint(lab, name):
    require_engine(name)
    lab.write_task(evaluator="def evaluate(text): return int(text.split()[-1])", seed="level = 10\n")
    lab.endpoint.script = make_improved_reply
    lab.run_sweep(f"optimizers=[{name}]", "budget.usd=0.03")
    run = lab.read_runs()[name]
    assert (run["status"], run["stop_reason"]) == ("done", "usd") and run["score"] > 10
    assert 0.015 < run["usd"] == lab.endpoint.usd <= 0.03
    assert lab.query_value("SELECT COUNT(*) FROM parents") > 0


def test_a_truncated_program_is_not_judged_and_a_missing_fence_is_supplied(lab):
    require_engine("openevolve")
    replies = iter([ScriptedReply("```\nlevel = 1", finish_reason="length"), "level = 12\n```"])
    lab.write_task(evaluator="def evaluate(text): return int(text.split()[-1])", seed="level = 10\n")
    lab.endpoint.script = lambda request: next(replies)
    lab.run_sweep(
        "optimizers=[openevolve]", "engines.openevolve.diff_based_evolution=false", "budget.evals=1"
    )
    run = lab.read_runs()["openevolve"]
    assert (run["score"], run["calls"]) == (12, 2)
