"""What an engine, the model and the report are told about replies that gave no candidate."""

import pytest

import terrarium
from tests.engines.agents import get_last_message, set_replies
from tests.support.endpoint import ScriptedReply, make_block

BAD_EDIT = "<<<<<<< SEARCH\n17\n=======\n99\n>>>>>>> REPLACE"


@pytest.mark.parametrize("engine", ["refine", "best_of_n", "gepa", "autoresearch", "meta_harness"])
def test_an_ambiguous_reply_is_not_evaluated_and_the_model_is_told_why(lab, engine):
    set_replies(lab, BAD_EDIT, make_block(50))
    lab.run_sweep(f"optimizers=[{engine}]", "budget.evals=1")
    assert "the edit that starts with '17' does not match" in get_last_message(lab, 1)
    assert lab.endpoint.requests[1]["messages"][-2]["content"] == BAD_EDIT
    run = lab.read_runs()[engine]
    assert (run["score"], run["evals"], run["calls"]) == (50, 1, 2)
    assert lab.query_value("SELECT COUNT(*) FROM unread_replies") == 1


def test_the_report_gives_each_optimizers_share_of_lost_replies(lab):
    cut_off, refused = (
        ScriptedReply("```\n9", finish_reason="length"),
        ScriptedReply("", finish_reason="content_filter"),
    )
    set_replies(lab, BAD_EDIT, BAD_EDIT, cut_off, refused, make_block(50), make_block(60))
    lab.run_sweep("optimizers=[refine]", "budget.evals=1")
    lab.run_sweep("optimizers=[refine,zero_shot]", "budget.evals=1")
    study = terrarium.load(lab.out)
    assert study.table("replies").rows == [
        ["refine", "5", "40.0%", "20.0%", "20.0%"],
        ["zero_shot", "1", "0.0%", "0.0%", "0.0%"],
    ]
    [note] = [note for note in study.notes if note.startswith("Replies that gave no candidate")]
    assert "refine 80%." in note and "does not match" in note and "refine on number, seed 0" in note
    assert "2 stages match" in lab.run("replay", lab.out).out
