import subprocess
import sys

import pytest

from terrarium.cli import COMMANDS


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("tasks=[numbr]", "numbr"),
        ("optimizers=[gepaa]", "gepaa"),
        ("bugdet.usd=1", "bugdet"),
        ("budget.dollars=1", "budget.dollars"),
        ("engines.gepa.colour=red", "colour"),
        ("engines.gepaa.k=1", "gepaa"),
        ("budget.usd=-1", "budget.usd"),
        ("budget.usd=nan", "budget.usd"),
        ("budget.evals=2.5", "budget.evals"),
        ("budget.usd=null", "paid model"),
        ("budget.usd=0.0000001", "too small"),
        ("budget.evals=3", "too small"),
        ("seeds=0", "seeds"),
        ("seeds=true", "seeds"),
        ("seeds=999999", "at most"),
        ("model=gpt-5", "model.name"),
        ("sandbox=none", "sandbox"),
        ("plugins=[absent.py]", "absent.py"),
        ("--config=absent.yaml", "absent.yaml"),
        ("--seeds", "key=value"),
        ("tasks=[\x1b[2Jx]", "[2Jx"),
    ],
)
def test_a_mistake_gives_one_line_and_spends_nothing(lab, setting, cause):
    [line] = lab.run_sweep(setting, status=2).err.splitlines()
    assert cause in line and line.isprintable()
    assert not lab.endpoint.requests and not (lab.out / "ledger.sqlite").exists()


def test_a_missing_key_is_named(lab, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    [line] = lab.run_sweep(status=2).err.splitlines()
    assert "OPENAI_API_KEY" in line and not lab.endpoint.requests


def test_an_unknown_price_is_never_taken_as_zero(lab):
    lab.write_task()
    result = lab.run("sweep", "model=openai", "tasks=[number]", "budget.usd=1")
    assert result.status == 2 and "model.price.input" in result.err and not lab.endpoint.requests


@pytest.mark.parametrize("arguments", [["swep"], ["judge", "number"], ["optimize"], ["serve"], ["list", "x"]])
def test_bad_usage(lab, arguments):
    result = lab.run(*arguments)
    assert result.status == 2 and len(result.err.splitlines()) == 1


@pytest.mark.parametrize("command", ["--help", *COMMANDS])
def test_help_loads_no_heavy_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "terrarium", command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("usage: terrarium")
    assert "terrarium" in loaded and not loaded & {"hydra", "pandas", "pydantic", "aiohttp", "openai"}
