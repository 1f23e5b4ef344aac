import json

from tests.engines.agents import (
    get_last_message,
    get_tool_outputs,
    make_read_call,
    make_tool_reply,
    make_write_call,
    set_replies,
)
from tests.support.endpoint import make_block

SUBMIT = ("submit", {"hypothesis": "an idea"})


def test_each_round_is_a_fresh_agent_with_the_history_of_earlier_ones(lab):
    table = ("read", {"path": "history/results.tsv"})
    set_replies(
        lab,
        make_tool_reply(make_write_call(30), SUBMIT, table),
        make_tool_reply(SUBMIT),
        make_tool_reply(make_write_call(20), SUBMIT, make_write_call(99), SUBMIT),
        make_tool_reply(
            ("run", {"command": "cat history/2/candidate.txt; echo; grep -c higher history/2/feedback.txt"})
        ),
        make_tool_reply(make_write_call(35)),
    )
    lab.run_sweep("optimizers=[meta_harness]", "engines.meta_harness.k=2", "budget.evals=3")
    assert "30" not in get_tool_outputs(lab, 1)[-1]  # Scores are for the next round.
    assert "scored before" in get_last_message(lab, 2)
    assert len(lab.endpoint.requests[3]["messages"]) == 2
    assert "2\t20\tan idea" in get_last_message(lab, 3) and "```\n30\n```" in get_last_message(lab, 3)
    assert get_last_message(lab, 4).startswith("20\n1\n[exit status 0]")
    # The third of a round of two was refused, and the edit left at the end of a round was handed in.
    assert lab.read_runs()["meta_harness"]["score"] == 35


def test_an_agent_can_follow_the_complete_protocol(lab):
    evaluator = 'def evaluate(candidate, example): return 100 - abs(float(candidate) - example["n"])'
    lab.write_task(evaluator=evaluator, files={"train.jsonl": '{"n": 10}\n{"n": 60}'}, train="train.jsonl")
    prototypes = (
        "mkdir scratch; echo 8 > scratch/a; echo 12 > scratch/b; sort -n scratch/* | tail -1; rm -r scratch"
    )

    def make_submit_call(hypothesis, **more):
        return "submit", {"hypothesis": hypothesis, **more}

    def make_report_call(round, text):
        return "report", {"round": round, "text": text}

    set_replies(
        lab,
        make_tool_reply(make_read_call("protocol.md"), make_report_call(1, "Too early.")),
        make_tool_reply(("run", {"command": prototypes})),
        make_tool_reply(
            make_write_call(12),
            make_submit_call("low wins", mechanisms="low"),
            make_write_call(70),
            make_submit_call("high wins", explores=True),
        ),
        make_tool_reply(
            make_read_call("protocol.md"), make_read_call("rounds.jsonl"), make_read_call("leaders.jsonl")
        ),
        make_tool_reply(
            make_report_call(1, "line\n" * 31),
            make_report_call(1, "Each wins one."),
            make_write_call("Forged.", "reports/1.md"),
        ),
        make_tool_reply(
            ("restore", {"attempt": 2}),
            make_write_call(30),
            make_submit_call("merge"),
            make_write_call(31),
            make_submit_call("merge again"),
        ),
        make_tool_reply(
            make_read_call("reports/1.md"), ("run", {"command": "echo Forged > reports/1.md; ls"})
        ),
        make_tool_reply(make_read_call("reports/1.md")),
    )
    lab.run_sweep("optimizers=[meta_harness]", "engines.meta_harness.k=2", "limits.idle_calls=4")
    protocol, too_early = get_tool_outputs(lab, 1)
    assert "You design 2 candidates" in protocol and "not read" not in too_early and "Error" in too_early
    assert all(step in protocol for step in ("Report.", "Prototype.", "Criticize.", "parameters"))
    assert get_last_message(lab, 2) == "12\n[exit status 0]"
    rounds, leaders = (
        [json.loads(line) for line in text.splitlines()] for text in get_tool_outputs(lab, 4)[1:]
    )
    assert [list(row.values()) for row in rounds] == [
        [1, 1, 75, 10, "low wins", "low", False],
        [1, 2, 65, 0, "high wins", "", True],
    ]
    assert leaders == [
        {"on": "train/0", "attempt": 1, "score": 98},
        {"on": "train/1", "attempt": 2, "score": 90},
    ]
    too_long, saved, forged = get_tool_outputs(lab, 5)
    assert "at most 30 lines" in too_long and saved.startswith("Saved") and "read-only" in forged
    assert get_tool_outputs(lab, 7)[0] == get_last_message(lab, 8) == "Each wins one."
    assert get_last_message(lab, 7).endswith(protocol)  # This round's agent did not read it.


def test_a_model_that_calls_no_tools_gets_only_the_short_form(lab):
    numbers = iter(range(1, 99))
    lab.endpoint.script = lambda request: make_block(next(numbers))
    lab.run_sweep("optimizers=[meta_harness,autoresearch]", "budget.evals=3")
    assert [run["proposals"] for run in lab.read_runs().values()] == [3, 3]
    assert "How to run" not in json.dumps(lab.endpoint.requests)
