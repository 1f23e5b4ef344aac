"""The printed maximum is enforced, and a low cap still gives complete comparisons and scored answers."""

import asyncio
import json
import re

import pytest

import terrarium
from terrarium import OptimizeAnythingConfig as Config
from terrarium import Outage, UsageError
from tests.runner.test_provider_faults import SIX, parse_max_cost
from tests.support.endpoint import ScriptedReply, make_block, make_number_reply
from tests.support.session import open_session, run_concurrently

MODEL = {"provider": "openai", "price": {"input": 1, "output": 10}, "max_output_tokens": 200}


def parse_required_cap(text):
    return float(re.search(r"max_bill_usd=([\d.]*\d)", str(text))[1])


def test_scoring_that_costs_more_than_the_budget_must_be_allowed_and_is_then_within_the_maximum(lab, capsys):
    lab.endpoint.script = lambda request: ScriptedReply(make_number_reply(request), output_tokens=100)
    ask = lambda text, example: len(terrarium.complete(f"{text} {example}").text)  # noqa: E731
    task = {"evaluator": ask, "dataset": [1, 2, 3, 4], "test_set": range(100, 160), "model": MODEL}
    config = Config("refine", max_token_cost=0.02, output_dir=lab.out)
    with pytest.raises(UsageError, match="more than the budgets themselves") as raised:
        terrarium.optimize_anything("0", **task, config=config)
    assert len(lab.endpoint.billed) == 3
    capsys.readouterr()
    measurement_usd, cap = lab.endpoint.usd, parse_required_cap(raised.value)
    metadata = terrarium.optimize_anything("0", **task, config=config, max_bill_usd=cap).metadata
    assert lab.endpoint.usd - measurement_usd <= parse_max_cost(capsys.readouterr().out) <= cap
    assert metadata["usd"] <= 0.02 and 0.14 < metadata["billed_usd"] == pytest.approx(lab.endpoint.usd)


@pytest.fixture
def quiz(lab):
    (task_directory := lab.directory / "tasks/quiz").mkdir(parents=True)
    (task_directory / "task.yaml").write_text(
        "objective: Say yes.\nprompt: Guess.\nscorer: exact\ncases: cases.csv\n"
    )
    (task_directory / "cases.csv").write_text("input,expected\n" + "".join(f"q{n},yes\n" for n in range(15)))

    def build_arguments(good_tokens):
        def generate_reply(request):
            if "Say yes." in (text := str(request["messages"])):
                return ScriptedReply(make_block(f"Agree {request['seed']}."), output_tokens=100)
            return (
                ScriptedReply("yes", output_tokens=good_tokens(text))
                if "Agree" in text
                else ScriptedReply("no", output_tokens=100)
            )

        lab.endpoint.script = generate_reply
        settings = ["optimizer=refine", "budget.usd=0.1", "model.max_output_tokens=2000", f"out={lab.out}"]
        return ["optimize", "quiz", "confidence=0", *lab.endpoint.arguments, *settings]

    return build_arguments


def test_part_of_the_cap_is_reserved_to_score_the_answer(lab, quiz):
    arguments = quiz(lambda text: 100)
    assert "cannot know what scoring costs on quiz" in lab.run(*arguments, "dry_run=true").out
    assert not lab.endpoint.requests
    process = lab.run(*arguments, "max_bill_usd=0.1")
    result = json.loads((lab.out / "result.json").read_text())
    assert (result["optimized"], result["stop_reason"]) == (1, "bill"), process
    assert 0.08 < result["billed_usd"] == pytest.approx(lab.endpoint.usd) and lab.endpoint.usd <= 0.1


def test_an_unaffordable_scoring_returns_the_answer_unscored_with_the_required_cap(lab, quiz):
    arguments = quiz(lambda text: 600)
    process = lab.run(*arguments, "max_bill_usd=0.1")
    assert process.status == 1 and lab.endpoint.usd <= 0.1
    assert (lab.out / "unscored.txt").read_text().startswith("Agree")
    lab.run(*arguments, f"max_bill_usd={parse_required_cap(process.out.partition('unscored')[2])}")
    assert json.loads((lab.out / "result.json").read_text())["optimized"] == 1
    assert not (lab.out / "unscored.txt").exists()


def test_a_low_cap_runs_only_complete_comparisons(lab):
    lab.endpoint.script = lambda request: ScriptedReply(
        make_block(request["seed"] / 2**31), output_tokens=200_000
    )
    arguments = [SIX, "seeds=10", "budget.usd=20", "model.price.input=0", "model.max_output_tokens=200000"]
    arguments += ["model.context_tokens=400000", "sandbox=bubblewrap"]
    process = lab.run_sweep(*arguments, "max_bill_usd=500", status=1)
    assert "covers 6 of the 10 comparisons" in process.out and lab.endpoint.usd <= 500
    finished = lab.query_rows("SELECT seed, COUNT(*) AS runs FROM runs WHERE status='done' GROUP BY seed")
    assert finished == [{"seed": seed, "runs": 6} for seed in range(6)]
    assert (
        lab.query_value("SELECT MAX(run_seed) FROM stages") == 5
        and 750 <= parse_required_cap(process.err) < 800
    )


def test_a_broken_evaluator_stops_the_sweep_and_a_repaired_one_resumes(lab):
    def broken(candidate):
        return flaot(candidate)  # noqa: F821

    config = Config("refine", 200, 1, output_dir=lab.out)
    with pytest.raises(Outage, match=r"(?s)NameError: name 'flaot'.*:\d+ in broken"):
        terrarium.optimize_anything("0", evaluator=broken, config=config, model=MODEL)
    assert len(lab.endpoint.billed) <= 4
    result = terrarium.optimize_anything("0", evaluator=float, config=config, model=MODEL)
    assert result.best_score > 90 and result.metadata["baseline"] == 0


def test_an_evaluator_that_is_repaired_outside_its_code_resumes(lab):
    lab.write_task(evaluator="def evaluate(candidate):\n    open('../../.data')\n    return int(candidate)")
    arguments = ["optimizers=[zero_shot,refine]", "budget.evals=6"]
    assert "limits.same_failures" in lab.run_sweep(*arguments, status=1).err
    (lab.directory / ".data").touch()
    lab.run_sweep(*arguments)
    assert all(run["start_score"] == 0 < run["score"] for run in lab.read_runs().values())


def test_a_target_on_the_first_config_ends_only_that_stage(lab):
    configs = [Config("refine", 30, 1, stop_at_score=50), Config("best_of_n", 5, 1)]
    result = terrarium.optimize_sequential("0", evaluator=float, configs=configs, model=MODEL)
    first, second = result.metadata["all_results"]
    assert (first.metadata["stop_reason"], second.total_evals) == ("target", 5)


def test_short_calls_run_many_at_once_under_a_tight_cap_and_a_long_one_is_made_again(lab):
    async def generate_reply(request):
        for _ in range(600):  # Delay the replies until enough calls are in flight, at any machine speed.
            if len(lab.endpoint.requests) == 1 or lab.endpoint.max_in_flight > 20:
                break
            await asyncio.sleep(0.05)
        return ScriptedReply("x", output_tokens=5000 if "long" in str(request["messages"]) else 50)

    lab.endpoint.script = generate_reply
    arguments = [
        "budget.usd=2",
        "model.max_output_tokens=48000",
        "model.context_tokens=200000",
        "limits.idle_calls=999",
    ]
    with open_session(lab, *arguments) as client:
        client.complete("first")
        replies = run_concurrently(
            60, lambda number: client.complete("long" if number == 40 else f"call {number}")
        )
    assert lab.endpoint.max_in_flight > 20 and replies[40].output_tokens == 5000
    repeated = lab.query_value("SELECT TOTAL(picousd) / 1e12 FROM calls WHERE state='repeated'")
    assert lab.read_runs()["player0"]["usd"] == pytest.approx(lab.endpoint.usd - repeated)
