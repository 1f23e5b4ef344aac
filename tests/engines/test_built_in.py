"""What holds for all six built-in engines alike."""

import json
from itertools import count

from tests.support.endpoint import ScriptedReply, make_block

SEARCHERS = ["best_of_n", "refine", "gepa", "autoresearch", "meta_harness"]
ALL = f"optimizers=[zero_shot,{','.join(SEARCHERS)}]"


def get_prompts(lab):
    return [json.dumps(request["messages"]) for request in lab.endpoint.requests]


def test_an_unusable_reply_is_charged_and_never_evaluated(lab):
    unusable = [
        ScriptedReply(None),
        ScriptedReply("<think>```\n99\n```", finish_reason="length"),
        ScriptedReply("```\n99", finish_reason="length"),
    ]
    lab.endpoint.script = lambda request: unusable[request["seed"] % 3]
    lab.run_sweep(ALL, "limits.idle_calls=9")
    for name, run in lab.read_runs().items():
        assert (run["status"], run["evals"], run["score"]) == ("done", 0, 0)
        assert run["calls"] == (1 if name == "zero_shot" else 9)
    assert lab.query_value("SELECT SUM(empty) FROM calls") == len(lab.endpoint.requests) == 46


def test_huge_feedback_is_cut_visibly_to_fit_the_window(lab):
    lab.write_task(
        evaluator='def evaluate(candidate): return float(candidate), {"log": "word " * 10**6 + "THE END"}'
    )
    numbers = count(1)

    def make_reply(request):
        if len(json.dumps(request["messages"])) > 2 * 4096:  # Fewer characters a token than engines expect.
            return ScriptedReply("This model's maximum context length is 4096 tokens", status=400)
        return make_block(next(numbers))

    lab.endpoint.script = make_reply
    lab.run_sweep(
        "optimizers=[refine,gepa,autoresearch,meta_harness]", "budget.evals=6", "model.context_tokens=4096"
    )
    assert [run["evals"] for run in lab.read_runs().values()] == [6] * 4
    assert all("cut ...]" in prompt and "THE END" in prompt for prompt in get_prompts(lab))


def test_one_evaluation_buys_a_real_proposal(lab):
    lab.write_task("exact")
    lab.write_task("noisy", deterministic=False)
    lab.write_task("seedless", seed=None)
    lab.endpoint.script = lambda request: (
        f"Try this:\n{make_block(7)}\nIt is higher, as you can see for yourself."
    )
    lab.run_sweep(ALL, "tasks=[exact,noisy,seedless]", "budget.evals=1")
    assert lab.query_rows("SELECT DISTINCT score, calls, proposals FROM runs") == [
        {"score": 7, "calls": 1, "proposals": 1}
    ]


def test_prompts_start_with_one_fixed_message_and_hide_held_out_examples(lab):
    splits = {
        f"{split}.jsonl": f'{{"word": "{split}-a"}}\n{{"word": "{split}-b"}}'
        for split in ("train", "val", "test")
    }
    evaluator = 'def evaluate(candidate, example): return float(candidate), {"saw": example["word"]}'
    lab.write_task(evaluator=evaluator, files=splits, train="train.jsonl", val="val.jsonl", test="test.jsonl")
    lab.run_sweep(ALL, "budget.evals=24")
    assert all("train-a" in prompt for prompt in get_prompts(lab))
    assert not any("val-" in prompt or "test-" in prompt for prompt in get_prompts(lab))
    first = [request["messages"][0] for request in lab.endpoint.requests]
    # The three baselines share theirs.
    assert len({message["content"] for message in first if message["role"] == "system"}) == 4 < len(first)
    assert {message["role"] for message in first} == {"system"}
    with_lineage = lab.query_rows("SELECT DISTINCT engine FROM parents JOIN stages ON stages.id = stage")
    assert len(with_lineage) == 6


def test_baselines_show_what_they_should(lab):
    numbers = iter([50, 20, 70] * 2)
    lab.endpoint.script = lambda request: make_block(next(numbers))
    lab.run_sweep("optimizers=[best_of_n]", "budget.evals=3")
    assert len(set(get_prompts(lab))) == 1 and "evaluation" not in get_prompts(lab)[0]
    lab.run_sweep("optimizers=[best_of_n,refine]", "budget.evals=3")
    for prompt, parent in zip(get_prompts(lab)[3:], [0, 50, 50], strict=True):
        assert f"score: {parent}\\nhint: higher" in prompt
