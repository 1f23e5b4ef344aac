"""`--config DIR`"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

import terrarium
from tests.support.lab import connect_to_served_run
from tests.support.pages import OLD_STUDY, ROOT


def read_resolved_settings(lab, directory, *arguments):
    result = lab.run("sweep", "--config", directory, "--cfg", *arguments)
    assert result.status == 0, result.err
    return yaml.safe_load(result.out)


@pytest.fixture
def published(lab):
    """Copy a ledger of 0.1.0. The fixture is a function that adds a launch with some keys changed."""
    lab.write_task()
    lab.out.mkdir()
    shutil.copy(ROOT / "tests/ledger/half-done-0.1.0.sqlite", lab.out / "ledger.sqlite")

    def add_launch(model=(), **changes):
        config = json.loads(lab.query_value("SELECT config FROM launches ORDER BY id DESC")) | changes
        config["model"].update(model)
        with closing(sqlite3.connect(lab.out / "ledger.sqlite")) as db, db:
            db.execute(
                "INSERT INTO launches (started, config, versions) VALUES ('', ?, '{}')", [json.dumps(config)]
            )

    return add_launch


def test_the_study_of_0_1_0_gives_its_complete_sweep_and_is_not_changed(lab):
    shutil.copy(OLD_STUDY / "ledger.sqlite", "ledger.sqlite")
    settings = read_resolved_settings(lab, ".")
    assert settings["tasks"] == ["knapsack", "slugify", "job_queue"]
    engines = ["gepa", "autoresearch", "meta_harness", "openevolve"]
    omni = [f"omni-{engine}" for engine in engines]
    assert settings["optimizers"] == ["zero_shot", "best_of_n", "refine", *engines, *omni, "race", "adaptive"]
    assert settings["seeds"] == 3
    assert (settings["budget"]["tokens"], settings["limits"]["idle_calls"], settings["out"]) == (
        16000,
        24,
        ".",
    )
    assert (settings["sandbox"], settings["concurrency"], settings["continuations"]) == ("auto", None, False)
    assert Path("ledger.sqlite").read_bytes() == (OLD_STUDY / "ledger.sqlite").read_bytes()


def test_a_directory_is_resumed_extended_and_repeated(lab):
    lab.write_engine("mine")
    lab.run_sweep("optimizers=[zero_shot]", "budget.evals=2", "seeds=2")
    calls, machine = len(lab.endpoint.requests), f"model.base_url={lab.endpoint.url}"
    assert lab.run("sweep", "--config", lab.out, machine).status == 0
    assert len(lab.endpoint.requests) == calls
    terrarium.sweep(machine, config=lab.out, optimizers=["mine"], quiet=True)
    assert lab.query_value("SELECT COUNT(*) FROM runs WHERE status = 'done'") == 4
    settings = read_resolved_settings(lab, lab.out, machine, "out=new")
    assert (settings["optimizers"], settings["seeds"], settings["out"]) == (["zero_shot", "mine"], 2, "new")


def test_a_served_run_takes_the_settings_and_is_not_part_of_the_sweep(lab):
    lab.run_sweep("optimizers=[zero_shot]", "budget.evals=2", "seeds=2")
    process = lab.start("serve", "number", "--config", lab.out, "name=visitor")
    connect_to_served_run(process).fetch("POST", "/finish", None)
    assert process.communicate() and process.returncode == 0
    settings = read_resolved_settings(lab, lab.out)
    assert "visitor" in lab.read_runs() and (settings["optimizers"], settings["seeds"]) == (["zero_shot"], 2)


def test_launches_are_combined(lab, published):
    published(engines={"gepa": {"a": 1}, "refine": {"b": 2}}, max_bill_usd=5, seeds=4)
    published(optimizers=["gepa", "gepa@1"], engines={}, max_bill_usd=None, seeds=1, rerun=["gepa"])
    published(accept_changes=True, optimizers=["gepa"])
    settings = read_resolved_settings(lab, lab.out)
    assert settings["optimizers"] == ["refine", "gepa", "sampler", "omni-sampler"]
    assert (settings["engines"], settings["max_bill_usd"], settings["seeds"]) == ({"refine": {"b": 2}}, 5, 4)
    assert (settings["rerun"], settings["accept_changes"]) == ([], False)


def test_an_optimizer_is_added_without_the_other_engines(lab, published):
    published(engines={"sampler": {"k": 1}}, compositions={"both": {"sequential": ["sampler", "gepa"]}})
    result = lab.run("sweep", "--config", lab.out, "optimizers=[zero_shot]", "out=new", "dry_run=true")
    assert result.status == 0, result.err


def test_a_ledger_names_no_url_variable_or_plugin_and_is_not_interpolated(lab, published):
    model = {"base_url": "https://models.example/v1", "key_variable": "OTHER", "name": "${oc.env:HOME}"}
    published(model, plugins=["theirs.py"], config_dir="theirs", private_network=True)
    result = lab.run("sweep", "--config", lab.out, "--cfg")
    assert result.status == 2 and "model.base_url=" in result.err
    settings = read_resolved_settings(
        lab, lab.out, "model.base_url=http://127.0.0.1:9/v1", "out=x/${model.name}"
    )
    assert (settings["model"]["name"], settings["out"]) == ("\\${oc.env:HOME}", "x/\\${oc.env:HOME}")
    assert settings["model"]["key_variable"] == "OPENAI_API_KEY"
    assert (settings["plugins"], settings["private_network"]) == ([], False)


def test_a_loopback_url_is_a_stale_port_only_if_the_environment_gives_one(lab, published, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    assert read_resolved_settings(lab, lab.out)["model"]["base_url"] == "http://127.0.0.1:9/v1"
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "model.base_url=" in lab.run("sweep", "--config", lab.out, "--cfg").err


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tasks": ["elsewhere"]}, "cannot be found by name: elsewhere"),
        ({"tasks": ["tasks/number"]}, "tasks=[PATH"),
        ({"model": {"provider": "ours"}}, "provider 'ours'"),
        ({"later_key": 1}, "unknown key 'later_key'"),
        ({"engines": None}, "no readable settings"),
    ],
)
def test_settings_that_cannot_be_used_are_named(lab, published, changes, cause):
    published(**changes)
    result = lab.run("sweep", "--config", lab.out, "--cfg")
    assert result.status == 2 and cause in result.err
