"""Several models in one gateway, under one budget and one bill."""

import json
import random

import pytest

import terrarium
from terrarium import BudgetExhausted
from terrarium.config.load import load_config
from terrarium.config.overrides import read_overrides
from terrarium.errors import UsageError
from terrarium.models.prices import Prices, Tier
from terrarium.models.roles import Models
from tests.support.endpoint import KEY, Endpoint, ScriptedReply, make_block
from tests.support.session import open_session, run_concurrently

ASKS = """
import terrarium
def evaluate(candidate):
    try:
        terrarium.complete(candidate, model={!r})
    except Exception:
        pass
    return float(candidate)
"""


@pytest.fixture
def cheap_endpoint():
    with Endpoint(lambda request: "yes") as endpoint:
        yield endpoint


def make_role_overrides(name, endpoint, model="mini", price_factor=0.1):
    """Return the overrides for a model priced at `price_factor` times the mock endpoint's rates."""
    settings = {"name": model, "base_url": endpoint.url, "max_output_tokens": 100}
    settings |= {"price.input": 1 * price_factor, "price.output": 10 * price_factor}
    return [f"models.{name}=openai", *(f"models.{name}.{key}={value}" for key, value in settings.items())]


def load_overrides(*arguments):
    return load_config(read_overrides(arguments))


def test_a_role_starts_from_its_preset_or_else_from_the_endpoint_of_the_model(tmp_path):
    base = ["model=vllm", "model.name=big", "model.base_url=http://127.0.0.1:9/v1", "model.price.input=3"]
    extra_arguments = [
        "models.solver.name=8e1",
        "models.grader.reasoning_effort=low",
        "models.critic=anthropic",
    ]
    solver, grader, critic = load_overrides(*base, *extra_arguments).models.values()
    assert (solver.name, solver.base_url, solver.price.input) == ("8e1", "http://127.0.0.1:9/v1", None)
    assert (grader.name, grader.reasoning_effort, grader.price.input) == ("big", "low", 3)
    assert (critic.key_variable, critic.base_url) == ("ANTHROPIC_API_KEY", "https://api.anthropic.com")
    assert list(load_overrides(*extra_arguments, "models.solver=null").models) == ["grader", "critic"]
    (tmp_path / "base.yaml").write_text("models: {solver: gemini, grader: {provider: vllm, name: g}}")
    (tmp_path / "own.yaml").write_text("defaults: [base]\nmodels: {solver: {name: s}, grader: cerebras}")
    solver, grader = load_overrides("--config", str(tmp_path / "own.yaml")).models.values()
    assert [(entry.provider, entry.name) for entry in (solver, grader)] == [
        ("gemini", "s"),
        ("cerebras", None),
    ]
    for argument, cause in [
        ("models=openai", "models takes a role"),
        ("models.model.name=x", "a role is a word"),
        ("models.solver=opnai", "unknown model 'opnai'"),
        ("models.solver.nam=x", "models.solver.nam"),
    ]:
        with pytest.raises(UsageError, match=cause):
            load_overrides(argument)


def test_missing_role_settings_are_reported_before_any_spend(lab):
    for arguments, cause in [
        (["models.solver=gemini"], "models.solver=gemini needs the model's name: set models.solver.name"),
        (["models.solver.name=unheard"], "set models.solver.price.input"),
        (["models.solver=anthropic"], "models.solver=anthropic needs an API key: set ANTHROPIC_API_KEY"),
    ]:
        assert cause in lab.run_sweep("optimizers=[best_of_n]", *arguments, status=2).err
    assert not lab.endpoint.requests


def test_the_highest_prices_bound_every_call_of_every_model():
    draw, model = random.Random(0), Models.resolve(load_overrides().model, {}).default

    def sample_prices():
        starts = [0, *sorted(draw.sample(range(1, 900), draw.randrange(3)))]
        rates = ("input", "output", "cache_write", "reasoning", "call")
        return Prices(tiers=[Tier(above=at, **{key: draw.randrange(50) for key in rates}) for at in starts])

    for _ in range(300):
        one, other = (model._replace(prices=sample_prices()) for _ in range(2))
        highest, sizes = Models(one, (other,)).highest_prices, (draw.randrange(999), draw.randrange(999))
        assert highest.estimate_max_cost(*sizes) >= max(
            one.prices.estimate_max_cost(*sizes), other.prices.estimate_max_cost(*sizes)
        )
    assert Models(one, (other._replace(prices=None),)).highest_prices is None


def test_an_engine_chooses_by_role_or_name_and_gets_the_model_for_any_other(lab, cheap_endpoint):
    with open_session(lab, *make_role_overrides("solver", cheap_endpoint)) as client:
        offered = {name: (entry["id"], entry["price"]["output"]) for name, entry in client.models().items()}
        assert offered == {"model": ("scripted", 10), "solver": ("mini", 1)}
        for name in ("solver", "mini", "openai/mini", "openai/solver"):
            assert client.complete("same", model=name).text == "yes"
        for name in (None, "grader", "scripted", "gpt-4o"):
            assert client.complete("same", model=name).text != "yes"
    assert {
        (entry["model"], entry.get("max_completion_tokens") or entry["max_tokens"])
        for entry in cheap_endpoint.requests
    } == {("mini", 100)}
    assert lab.billed == pytest.approx(lab.endpoint.usd + cheap_endpoint.usd / 10)
    report = " ".join([(study := terrarium.load(lab.out)).setup_summary, *study.notes])
    assert "scripted answered in place of models that the sweep lacks: player0 asked for gpt-4o." in report
    assert "solver: mini" in report
    assert "The bill by model: scripted (model) $" in report


def test_one_cap_holds_over_both_models(lab, cheap_endpoint):
    lab.endpoint.script = cheap_endpoint.script = lambda request: ScriptedReply(
        "1", output_tokens=90, delay=0.01
    )
    with open_session(
        lab, *make_role_overrides("solver", cheap_endpoint, price_factor=3), "budget.usd=0.02"
    ) as client:
        replies = run_concurrently(
            40, lambda n: client.complete(f"turn {n}", model=["model", "solver"][n % 2])
        )
    assert any(isinstance(reply, BudgetExhausted) for reply in replies)
    assert lab.endpoint.usd and cheap_endpoint.usd
    assert 0.015 < lab.read_runs()["player0"]["usd"] <= 0.02
    assert lab.billed == pytest.approx(lab.endpoint.usd + 3 * cheap_endpoint.usd)


def test_printed_maximum_covers_the_highest_priced_model(lab, cheap_endpoint):
    arguments = ["optimizers=[best_of_n]", "budget.usd=null", "budget.tokens=10000", "dry_run=true"]
    assert "$0.10 of budgets" in lab.run_sweep(*arguments, *make_role_overrides("solver", cheap_endpoint)).out
    assert (
        "$0.50 of budgets"
        in lab.run_sweep(*arguments, *make_role_overrides("solver", cheap_endpoint, price_factor=5)).out
    )


def test_calls_to_a_free_model_do_not_keep_a_stage_going_under_a_dollar_cap(lab, cheap_endpoint):
    lab.write_engine(
        "free", "for n in range(99):\n server.complete(str(n), model='solver')\n server.evaluate(str(n))"
    )
    arguments = ["optimizers=[free]", "limits.unaided_candidates=5"]
    lab.run_sweep(*arguments, *make_role_overrides("solver", cheap_endpoint, price_factor=0))
    assert lab.read_runs()["free"]["stop_reason"] == "unaided"


def test_the_solver_answers_a_prompt_task_and_the_grader_applies_its_rubric(lab, cheap_endpoint):
    directory = lab.directory / "tasks" / "number"
    directory.mkdir(parents=True)
    (directory / "cases.csv").write_text("input\n" + "".join(f"case {n}\n" for n in range(9)))
    (directory / "task.yaml").write_text(
        "objective: Agree.\nprompt: Say yes.\ncases: cases.csv\nscorer: rubric\nrubric: It agrees.\n"
    )
    lab.endpoint.script = lambda request: make_block(f"Say yes {request['seed']}")
    with Endpoint(lambda request: "<grade>7</grade>") as strict:
        roles = [
            *make_role_overrides("solver", cheap_endpoint),
            *make_role_overrides("grader", strict, "strict", 2),
        ]
        out = lab.run_sweep("optimizers=[best_of_n]", "budget.evals=9", *roles).out
    assert "on scripted (grader: strict, solver: mini)" in out
    assert "for scoring seeds and answers" in out
    assert lab.read_runs()["best_of_n"]["score"] == pytest.approx(0.7)
    assert len(cheap_endpoint.requests) == len(strict.requests) > len(lab.endpoint.requests) > 0
    assert lab.billed == pytest.approx(lab.endpoint.usd + cheap_endpoint.usd / 10 + strict.usd * 2)


def test_an_evaluator_that_names_another_model_stops_the_sweep_before_the_search(lab, cheap_endpoint):
    lab.write_task(evaluator=ASKS.format("cheap"))
    done = lab.run_sweep("optimizers=[best_of_n]", "budget.evals=2", status=1)
    assert "asks for the model 'cheap', which this sweep lacks. Add it with models.solver=" in done.err
    assert not lab.endpoint.requests
    lab.run_sweep(
        "optimizers=[best_of_n]", "budget.evals=2", *make_role_overrides("solver", cheap_endpoint, "cheap")
    )
    assert {entry["model"] for entry in cheap_endpoint.requests} == {"cheap"}


def test_further_models_are_conditions_of_the_sweep_and_their_prices_are_frozen(lab, cheap_endpoint):
    lab.write_task(evaluator=ASKS.format("solver"))
    arguments = ["optimizers=[best_of_n]", "budget.evals=2"]
    lab.run_sweep(*arguments, *make_role_overrides("solver", cheap_endpoint))
    assert (
        'models.solver.name = "mini"'
        in lab.run_sweep(*arguments, *make_role_overrides("solver", cheap_endpoint, "nano"), status=2).err
    )
    assert "models.solver" in lab.run_sweep(*arguments, status=2).err
    assert (
        "models.grader"
        in lab.run_sweep(
            *arguments,
            *make_role_overrides("solver", cheap_endpoint),
            *make_role_overrides("grader", cheap_endpoint),
            status=2,
        ).err
    )
    before = cheap_endpoint.usd
    doubled = {"solver": Prices(tiers=[Tier(input=2 * 10**6, output=20 * 10**6)]).model_dump()}
    lab.query_rows("UPDATE settings SET json=? WHERE name='role_prices'", json.dumps(doubled))
    lab.run_sweep(*arguments, *make_role_overrides("solver", cheap_endpoint), "seeds=2")
    assert lab.billed == pytest.approx(lab.endpoint.usd + before / 10 + 2 * (cheap_endpoint.usd - before))


def test_resumed_stage_replays_replies_per_model(lab, cheap_endpoint):
    body = """
    replies = [server.complete("same", model=name).text for name in ("solver", "model")]
    if not os.path.exists("died"):
        open("died", "w").close()
        os._exit(1)
    server.evaluate(str(int(server.complete("same", model="solver").text == replies[0] != replies[1])))
    """
    lab.write_engine("twice", body)
    lab.run_sweep("optimizers=[twice]", *make_role_overrides("solver", cheap_endpoint))
    assert (len(cheap_endpoint.requests), len(lab.endpoint.requests), lab.read_runs()["twice"]["score"]) == (
        2,
        1,
        1,
    )


def test_no_api_key_reaches_an_engine_an_evaluator_or_the_output_directory(lab, cheap_endpoint, monkeypatch):
    monkeypatch.setenv("SOLVER_PASS", secret := "sk-solver-0123456789")
    lab.write_task(evaluator="import os\ndef evaluate(candidate): return 1, {'seen': str(os.environ)}")
    lab.write_engine(
        "curious", "print(os.environ, server.evaluate('1'))\nserver.complete('hi', model='solver')"
    )
    arguments = ["optimizers=[curious]", "models.solver.key_variable=SOLVER_PASS"]
    done = lab.run_sweep(
        *make_role_overrides("solver", cheap_endpoint), *arguments, status=1
    )  # The endpoint quotes the key that it refuses.
    assert "the provider of models.solver refuses every call" in done.err
    written = b"".join(file.read_bytes() for file in lab.out.rglob("*") if file.is_file()).decode("latin-1")
    assert "TERRARIUM_URL" in written
    assert not any(key in written + done.out + done.err for key in (secret, KEY))


@pytest.mark.parametrize("name", ["solver", "compositions"])
def test_saved_settings_include_a_role_but_not_its_base_url(lab, cheap_endpoint, name):
    lab.run_sweep("optimizers=[best_of_n]", "budget.evals=1", *make_role_overrides(name, cheap_endpoint))
    role_requests = [
        f"$.models.{name}.base_url",
        "https://other.invalid/v1",
        f"$.models.{name}.key_variable",
        "HOME",
    ]
    lab.query_rows("UPDATE launches SET config = json_set(config, ?, ?, ?, ?)", *role_requests)
    refused = lab.run("sweep", "--config", lab.out, "--cfg")
    assert refused.status == 2
    assert f"name an endpoint that you trust with models.{name}.base_url=URL" in refused.err
    arguments = ["sweep", "--config", lab.out, f"models.{name}.base_url={cheap_endpoint.url}"]
    output = lab.run(*arguments, "--cfg").out
    assert "name: mini" in output
    assert "HOME" not in output
    assert lab.run(*arguments, "seeds=2").status == 0


def test_doctor_checks_all_models(lab, cheap_endpoint):
    arguments = [
        *lab.endpoint.arguments,
        *make_role_overrides("solver", cheap_endpoint),
        "models.grader.name=unheard",
    ]
    done = lab.run("doctor", "--call", *arguments)
    assert "ok   price    solver: $0.1 in, $1 out" in done.out
    assert "FAIL price    grader: unknown: set models.grader.price.input" in done.out
    assert (done.status, len(cheap_endpoint.requests)) == (1, 1)


def test_python_api_accepts_additional_models_and_bills_per_model(lab, cheap_endpoint, capsys):
    def evaluate(candidate):
        terrarium.complete(candidate)
        return float(candidate), {"usd": 0.001}

    price = {"input": 1, "output": 10}
    result = terrarium.optimize_anything(
        "0",
        evaluator=evaluate,
        objective="Give a high number.",
        config=terrarium.OptimizeAnythingConfig(engine="best_of_n", max_evals=3, max_token_cost=1),
        model={"provider": "openai", "price": price},
        models={"solver": {"name": "mini", "base_url": cheap_endpoint.url, "price": price}},
    )
    assert "The bill by model: reported by the evaluator $" in capsys.readouterr().out
    billed = {
        "model": lab.endpoint.usd,
        "solver": cheap_endpoint.usd,
        None: 0.001 * len(cheap_endpoint.requests),
    }
    assert result.metadata["billed_by_model"] == pytest.approx(billed)
    assert result.metadata["billed_usd"] == pytest.approx(sum(billed.values()))
