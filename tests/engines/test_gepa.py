import asyncio

import pytest

from tests.engines.agents import get_last_message, make_tool_reply, make_write_call, set_replies
from tests.support.endpoint import make_block, make_number_reply

OPTIMIZER = "optimizers=[gepa]"
SETS = {"train.csv": 0, "val.csv": 500}


def test_proposals_of_one_iteration_are_made_at_once(lab):
    async def wait_for_four_requests(request):
        async with asyncio.timeout(60):
            while lab.endpoint.max_in_flight < 4:
                await asyncio.sleep(0.01)
        return make_number_reply(request)

    lab.endpoint.script = wait_for_four_requests
    options = "engines.gepa.engine={sampling_strategy:{p:2,n:2},max_candidate_proposals:2}"
    lab.run_sweep(OPTIMIZER, options)
    run = lab.read_runs()["gepa"]
    assert (lab.endpoint.max_in_flight, run["calls"], run["stop_reason"]) == (4, 8, "finished")
    assert run["score"] == max(request["seed"] % 100 for request in lab.endpoint.requests)


def test_a_custom_reflection_template_is_used(lab):
    lab.write_task(
        seed="<side_info>", evaluator='def evaluate(candidate): return 1, {"said": "<curr_param>"}'
    )
    template = "engines.gepa.reflection.reflection_prompt_template='Mend <curr_param> given <side_info>'"
    lab.run_sweep(OPTIMIZER, template, "budget.evals=1")
    assert get_last_message(lab, 0).startswith("Mend <side_info> given score: 1\nsaid: <curr_param>")
    assert "Give a high number." in lab.endpoint.requests[0]["messages"][0]["content"]


def test_the_agent_as_proposer(lab):
    set_replies(
        lab,
        make_tool_reply(("run", {"command": "expr 6 '*' 7 > candidate.txt"})),
        make_tool_reply(("submit", {})),
        make_block(50),
        make_tool_reply(make_write_call(60)),
    )
    lab.run_sweep(OPTIMIZER, "engines.gepa.proposer=agent", "budget.evals=3")
    assert "score: 42" in get_last_message(lab, 2)
    assert (lab.read_runs()["gepa"]["score"], lab.read_runs()["gepa"]["proposals"]) == (60, 3)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("engine.run_dir=here", "unknown key 'engines.gepa.engine.run_dir'"),
        ("engine.sampling_strategy.p=0", "greater than or equal to 1"),
        ("reflection.reflection_prompt_template=Better", "needs <curr_param>"),
    ],
)
def test_a_bad_option_is_refused_before_any_spend(lab, option, cause):
    assert cause in lab.run_sweep(OPTIMIZER, f"engines.gepa.{option}", status=2).err
    assert not lab.endpoint.requests


def test_the_cache_does_not_serve_a_validation_case_from_a_training_one(lab):
    """Training scores are lower than any validation score, so a mixed-up one hides a gain."""
    cases = {name: "bonus\n" + "".join(f"{n + bonus}\n" for n in range(12)) for name, bonus in SETS.items()}
    evaluator = "def evaluate(candidate, example):\n    return float(candidate) + float(example['bonus'])"
    lab.write_task(evaluator=evaluator, files=cases, train="train.csv", val="val.csv", range=[0, 1000])
    lab.endpoint.script = make_number_reply
    runs = {}
    for cache in ("false", "true"):
        lab.out = lab.directory / cache
        lab.run_sweep(OPTIMIZER, f"engines.gepa.engine.cache_evaluation={cache}", "budget.evals=120")
        runs[cache] = lab.read_runs()["gepa"]
    assert runs["true"]["score"] >= runs["false"]["score"] > runs["false"]["start_score"]


def write_two_part_task(lab, evaluator):
    files = {"a.txt": "1", "b.txt": "1", "train.csv": "n\n" + "".join(f"{n}\n" for n in range(6))}
    manifest = lab.write_task(evaluator=evaluator, files=files, train="train.csv", range=None) / "task.yaml"
    manifest.write_text(manifest.read_text().replace("seed: seed.txt", "seed: {draft: a.txt, final: b.txt}"))


def test_part_specific_feedback_is_shown_only_for_that_part(lab):
    info = '{"log": "for both", "draft_specific_info": {"hint": "for the draft"}}'
    write_two_part_task(lab, f"def evaluate(candidate, example):\n    return 1, {info}")
    lab.run_sweep(OPTIMIZER, "engines.gepa.engine.max_candidate_proposals=2")
    draft_prompt, final_prompt = (get_last_message(lab, call) for call in (0, 1))
    assert "part `draft`" in draft_prompt and "hint: for the draft" in draft_prompt
    assert "for both" in final_prompt and "for the draft" not in final_prompt


def test_merging_continues_with_scores_below_zero(lab):
    evaluator = """
    def evaluate(candidate, example):
        draft, final = int(candidate["draft"]), int(candidate["final"])
        return (3 * draft - final if int(example["n"]) % 2 else 3 * final - draft) - 1000
    """
    write_two_part_task(lab, evaluator)
    lab.run_sweep(OPTIMIZER, "engines.gepa.merge={}", "budget.evals=250")
    assert lab.read_runs()["gepa"]["stop_reason"] == "evals"
    assert lab.query_rows("SELECT 1 FROM parents GROUP BY candidate HAVING COUNT(*) = 2")
