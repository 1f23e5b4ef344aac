"""Every cap binds, however many ways of giving one are combined."""

import pytest
from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig

import terrarium
from terrarium import OptimizeAnythingConfig as Config
from terrarium import UsageError
from terrarium.budget import Budget
from terrarium.runner.compositions.node import Leaf, divide_budget
from tests.support.endpoint import make_block

MODEL = {"provider": "openai", "price": {"input": 1, "output": 10}, "max_output_tokens": 100}


@pytest.fixture
def optimize(lab):
    lab.endpoint.script = lambda request: make_block(request["seed"])

    def call_function(name, **keywords):
        settings = {"model": MODEL, "out": lab.out, "deterministic": True, "quiet": True}
        getattr(terrarium, name)("0", evaluator=float, **settings, **keywords)
        budget = lab.query_rows(
            "SELECT json ->> 'usd' AS usd, json ->> 'evals' AS evals FROM settings WHERE name='budget'"
        )
        return budget[0], lab.query_value("SELECT evals FROM runs")

    return call_function


def test_the_keywords_of_the_adaptive_function_and_the_budget_both_bind(optimize):
    configs = [Config("refine"), Config("best_of_n")]
    result = optimize(
        "optimize_adaptive_sequential", configs=configs, max_token_cost=0.5, budget={"evals": 8}, slices=2
    )
    assert result == ({"usd": 0.5, "evals": 8}, 8)


def test_the_caps_of_adaptive_configs_bind_beside_a_total(optimize):
    configs = [Config("refine", max_token_cost=0.25)] * 2
    assert optimize("optimize_adaptive_sequential", configs=configs, max_evals=4, plateau_evals=2) == (
        {"usd": 0.5, "evals": 4},
        4,
    )
    with pytest.raises(UsageError, match=r"max_evals=\[3, None\]"):
        optimize("optimize_adaptive_sequential", configs=[Config(max_evals=3), Config()], max_token_cost=1)


@pytest.mark.parametrize("name", ["sequential", "parallel", "best_of", "vote"])
def test_the_configs_and_the_budget_both_bind(optimize, name):
    configs = [Config("refine", max_token_cost=0.25), Config("refine", max_evals=50, max_token_cost=0.25)]
    budget, evals = optimize(
        f"optimize_{name}", configs=configs, budget={"evals": 30 if name == "vote" else 20, "usd": 9}
    )
    assert budget["usd"] == 0.5 and budget["evals"] - 2 <= evals <= budget["evals"] <= 30


def test_the_lower_cap_of_one_config_and_the_budget_binds(optimize):
    result = optimize("optimize_anything", config=Config("refine", 2, 5), budget={"evals": 50, "usd": 1})
    assert result == ({"usd": 1, "evals": 2}, 2)


def test_the_budget_does_not_lift_a_cap_of_a_gepa_config(optimize):
    config = GEPAConfig(EngineConfig(max_metric_calls=3), ReflectionConfig(reflection_lm=None))
    assert optimize("optimize_anything", config=config, budget={"evals": 50, "usd": 1})[0] == {
        "usd": 1,
        "evals": 3,
    }


def test_members_caps_are_scaled_to_fit_the_total():
    members = [Leaf(engine="a", cap=Budget(evals=30)), Leaf(engine="b", cap=Budget(picousd=1, evals=10))]
    assert divide_budget(Budget(100, evals=8), members) == [Budget(50, evals=6), Budget(1, evals=2)]


@pytest.mark.parametrize("caps", [["budget.usd=0.000001", "max_bill_usd=9"], ["budget.tokens=10"]])
def test_judge_enforces_every_cap(lab, caps):
    files = {
        "c.csv": "input,expected\na,b\n",
        "task.yaml": "objective: x\nprompt: Say.\nscorer: exact\ntrain: c.csv",
    }
    candidate = lab.write_task(files=files) / "seed.txt"
    done = lab.run("judge", "number", candidate, *lab.endpoint.arguments, *caps)
    assert done.status == 1 and "maximum" in done.err and not lab.endpoint.requests
