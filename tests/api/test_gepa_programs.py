"""Programs written for gepa's own `optimize_anything`, with only the import changed."""

import asyncio
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import gepa.optimize_anything as oa
import pytest
from gepa.core.result import GEPAResult
from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig
from gepa.strategies.proposal_sampling import IndependentSampling
from gepa.strategies.proposal_selection import TopKImprovements
from gepa.utils import stop_condition as stop

from terrarium import OptimizeAnythingConfig, Outage, UsageError, complete, optimize_anything
from terrarium.api.gepa_config import translate_config
from terrarium.api.gepa_evaluator import GepaEvaluator
from terrarium.config.load import load_config
from terrarium.config.overrides import read_overrides
from terrarium.toolkit.replies import read_blocks
from tests.support.endpoint import KEY, Endpoint, make_block
from tests.support.pages import ROOT


def test_the_program_in_the_docs_runs_and_resumes(lab, capsys):
    lab.endpoint.script = lambda request: make_block("word " * (2 + len(lab.endpoint.requests)))
    [program] = read_blocks((ROOT / "docs/gepa.md").read_text(encoding="utf-8"), "stop")
    exec(program.text, names := {"__name__": "__main__"})
    result, calls = names["result"], len(lab.endpoint.requests)
    assert 'the run gets budget={"usd": 2}' in capsys.readouterr().out
    assert {entry["model"] for entry in lab.endpoint.requests} == {"gpt-6.1-sol"}
    assert "It has 3 words, and should have seven." in str(lab.endpoint.requests)
    assert (len(result.best_candidate.split()), result.run_dir) == (7, "slogan")
    assert result.candidates[0] == {"current_candidate": "Bread."}
    assert (result.val_aggregate_scores[0], result.val_aggregate_scores[result.best_idx]) == (-6, 0)
    assert 18 <= result.total_metric_calls <= 20
    gepa_result = GEPAResult.from_dict(json.loads(json.dumps(result.to_dict())))
    assert (gepa_result.best_candidate, gepa_result.best_idx) == (result.best_candidate, result.best_idx)
    assert "->" in gepa_result.candidate_tree_dot()
    exec(program.text, names)
    assert (names["result"].to_dict(), len(lab.endpoint.requests)) == (result.to_dict(), calls)


def test_parts_examples_state_and_a_custom_endpoint(lab):
    def evaluate_candidate(candidate, **keywords):
        earlier = [entry["score"] for entry in keywords["opt_state"].best_example_evals]
        assert earlier == sorted(earlier, reverse=True) and len(earlier) <= 2
        assert all(
            entry["side_info"]["n"] == keywords["example"]
            for entry in keywords["opt_state"].best_example_evals
        )
        print("printed", len(earlier))
        oa.log("logged")
        return float(candidate["a"]) * keywords["example"], {"n": keywords["example"], "log": "mine"}

    with Endpoint() as custom_endpoint:
        config = GEPAConfig(
            EngineConfig(max_candidate_proposals=3, seed=4, capture_stdio=True, best_example_evals_k=2),
            ReflectionConfig(
                reflection_lm="hosted_vllm/org/m", reflection_lm_kwargs={"api_base": custom_endpoint.url}
            ),
        )
        config.reflection.reflection_lm_kwargs["api_key"] = KEY
        result = optimize_anything(
            {"a": "0"},
            evaluator=evaluate_candidate,
            dataset=[1, 2],
            valset=[3, 5],
            config=config,
            run_dir=lab.out,
        )
    assert [entry["model"] for entry in custom_endpoint.requests] == [
        "org/m"
    ] * 3 and not lab.endpoint.requests
    assert all(text in str(custom_endpoint.requests) for text in ("printed 2", "logged", "mine"))
    assert not lab.query_value("SELECT COUNT(*) FROM evaluations WHERE state='failed'")
    assert lab.query_value("SELECT seed FROM runs") == 4 and "TERRARIUM_MODEL_KEY" not in os.environ
    assert KEY.encode() not in (lab.out / "ledger.sqlite").read_bytes()
    numbers = [float(entry["a"]) for entry in result.candidates]
    assert result.val_subscores == [{0: 3 * n, 1: 5 * n} for n in numbers]
    assert result.val_aggregate_scores == [4 * n for n in numbers]
    assert result.candidates[result.best_idx] == result.best_candidate != {"a": "0"}
    assert result.parents[:2] == [[None], [0]]
    assert result.per_val_instance_best_candidates == {0: {result.best_idx}, 1: {result.best_idx}}
    assert 0 == result.discovery_eval_counts[0] < result.discovery_eval_counts[-1] <= result.total_evals


@pytest.mark.parametrize(("parallel", "dataset"), [(True, None), (False, [1, 2, 3, 4])])
def test_where_gepa_evaluates_one_at_a_time_the_evaluator_keeps_its_state(lab, parallel, dataset):
    events = []

    def evaluate_candidate(candidate, example=None):
        events.append("began")
        complete("Wait.")
        events.append("ended")
        return float(candidate)

    config = GEPAConfig(EngineConfig(max_metric_calls=12, parallel=parallel, run_dir=str(lab.out)))
    optimize_anything("0", evaluator=evaluate_candidate, dataset=dataset, config=config, model="openai/gpt-5")
    assert events == ["began", "ended"] * lab.query_value("SELECT COUNT(*) FROM evaluations") != []


def test_async_evaluations_have_separate_logs(lab):
    async def evaluate_candidate(candidate, example):
        for _ in range(2):
            oa.log(example)
            await asyncio.sleep(0.01)
        return 1

    config = OptimizeAnythingConfig("zero_shot", max_evals=4, max_token_cost=1, run_dir=lab.out)
    optimize_anything(
        "0", evaluator=evaluate_candidate, dataset=list("abcd"), config=config, model="openai/gpt-5"
    )
    logs = lab.query_rows(
        "SELECT json ->> 'log' AS log FROM evaluations JOIN documents ON documents.id = info"
    )
    assert {row["log"] for row in logs} == {f"{name}\n{name}\n" for name in "abcd"}


def test_an_evaluator_is_called_as_gepa_would_call_it():
    def adapt_evaluator(function, **engine):
        return GepaEvaluator(function, EngineConfig(**engine), has_examples=True)

    assert adapt_evaluator(lambda text, scale=1: len(text) * scale)("abc", 5) == 3
    assert (
        adapt_evaluator(lambda text, row: row)("abc", 5)
        == adapt_evaluator(lambda text, *, example: example)("", 5)
        == 5
    )
    assert adapt_evaluator(lambda text: 1 / 0, raise_on_exception=False)("", 5) == (
        0,
        {"error": "division by zero"},
    )
    with pytest.raises(UsageError, match="missing a required argument: 'more'"):
        adapt_evaluator(lambda text, example, more: 1)


def test_an_image_in_feedback_stops_the_run_before_the_search(lab):
    def evaluate_candidate(candidate):
        return 1, {"views": [{"front": oa.Image(base64_data="AAAA", media_type="image/png")}]}

    config = OptimizeAnythingConfig(max_token_cost=1, run_dir="pictures")
    with pytest.raises(Outage, match="returns a gepa Image in its feedback"):
        optimize_anything("0", evaluator=evaluate_candidate, config=config, model="openai/gpt-5")
    assert Path("pictures/ledger.sqlite").exists() and not lab.endpoint.requests


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"refiner": {}, "callbacks": [object()]}, "refiner and callbacks"),
        ({"tracking": {"use_wandb": True}}, "tracking.use_wandb"),
        ({"reflection": {"reflection_lm": lambda prompt: prompt}}, "reflection_lm is a function"),
        ({"reflection": {"reflection_lm": "bedrock/claude"}}, "no provider for 'bedrock/claude'"),
        ({"reflection": {"reflection_lm_kwargs": {"temperature": 1}}}, "temperature in reflection"),
        ({"reflection": {"custom_candidate_proposer": print}}, "reflection.custom_candidate_proposer"),
        ({"reflection": {"reflection_prompt_template": {"a": ""}}}, "dict as reflection.reflection_prompt"),
        ({"engine": {"selection_strategy": TopKImprovements(2)}}, "TopKImprovements as engine.selection"),
        ({"engine": {"sampling_strategy": object()}}, "object as engine.sampling_strategy"),
        ({"engine": {"run_dir": "."}}, "holds a run of gepa itself"),
        ({"stop_callbacks": [lambda state: True]}, "<lambda> in stop_callbacks"),
        ({"stop_callbacks": stop.CompositeStopper(mode="all")}, "CompositeStopper in stop_callbacks"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(lab, fields, named):
    Path("gepa_state.bin").touch()
    with pytest.raises(UsageError, match=named):
        optimize_anything("0", evaluator=float, config=GEPAConfig(**fields))


def translate_settings(keywords=None, **fields):
    with translate_config(GEPAConfig(**fields), keywords or {}) as translated:
        return load_config([translated.layer, keywords or {}])


def test_stoppers_and_strategies_become_settings():
    either = stop.CompositeStopper(stop.MaxMetricCallsStopper(70), stop.ScoreThresholdStopper(0.9))
    config = translate_settings(
        engine={"max_metric_calls": 90, "sampling_strategy": IndependentSampling(3), "parallel": False},
        merge={},
        stop_callbacks=[either, stop.TimeoutStopCondition(60), stop.NoImprovementStopper(5)],
    )
    assert (config.budget.evals, config.budget.seconds, config.stop_at_score, config.stall) == (
        70,
        60,
        0.9,
        5,
    )
    assert config.engines["gepa"]["engine"] == {"sampling_strategy": {"p": 3, "n": 1}, "parallel": False}
    assert (config.workers, config.engines["gepa"]["merge"]["max_merge_invocations"]) == (1, 5)


@pytest.mark.parametrize(
    ("engine", "keywords", "caps"),
    [
        ({"max_metric_calls": 100}, {}, (10, None)),
        ({"max_candidate_proposals": 7}, {}, (7, None)),
        ({"max_metric_calls": 100, "max_reflection_cost": 3}, {}, (3, None)),
        ({"max_metric_calls": 100}, {"budget": {"tokens": 9}}, (None, 9)),
        ({"max_metric_calls": 100}, {"model": "openai/unheard"}, (None, 5_000_000)),
        ({"max_metric_calls": 100}, {"model": "ollama/small"}, (None, None)),
    ],
)
def test_spend_always_has_a_cap(engine, keywords, caps):
    budget = translate_settings(keywords, engine=engine).budget
    assert (budget.usd, budget.tokens) == caps


def test_models_are_resolved_as_in_litellm(monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", proxy := "http://127.0.0.1:9/v1")
    lm = SimpleNamespace(model="claude-haiku-4-5", kwargs={"temperature": 1, "max_tokens": 900})
    monkeypatch.setitem(sys.modules, "dspy", SimpleNamespace(settings=SimpleNamespace(lm=lm)))
    config = translate_settings(
        reflection={"reflection_lm": oa.make_litellm_lm("gpt-5-mini", max_tokens=700)}
    )
    model, solver = config.model, config.models["solver"]
    assert (model.name, model.base_url, model.max_output_tokens) == ("gpt-5-mini", proxy, 700)
    assert (solver.provider, solver.name) == ("anthropic", "claude-haiku-4-5")
    lm.kwargs["api_base"] = proxy
    assert not translate_settings().models


def test_any_model_can_be_named_with_its_provider():
    config = load_config(
        read_overrides(["model=openrouter/google/gemma", "models.solver=ollama_chat/qwen:4b"])
    )
    assert (config.model.provider, config.model.name) == ("openrouter", "google/gemma")
    assert (config.models["solver"].provider, config.models["solver"].name) == ("ollama", "qwen:4b")
