"""Interpolation, defaults lists and a user's own presets."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terrarium import UsageError
from terrarium.config.interpolation import interpolate_settings
from terrarium.config.load import load_config
from terrarium.config.overrides import read_overrides


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_arguments(*arguments, files=None):
    for name, text in (files or {}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return load_config(read_overrides(arguments))


def test_a_reference_sees_the_merged_settings(monkeypatch):
    monkeypatch.delenv("ABSENT", raising=False)
    files = {"a.yaml": "out: runs/${model.name}-${seeds}\nstall: ${seeds}\n"}
    config = load_arguments("seeds=3", "--config", "a.yaml", "model=anthropic", files=files)
    assert (config.out, config.stall) == (Path("runs/claude-sonnet-4-6-3"), 3)
    config = load_arguments(
        "out=é (1)/${model.name}/\\${x}", "model.name=1.10", "optimizers=[a,${oc.env:ABSENT,b}]",
        "rerun=${optimizers}", "budget.evals=${seeds}",
    )  # fmt: skip
    assert (config.out, config.rerun, config.budget.evals) == (Path("é (1)/1.10/${x}"), ["a", "b"], 1)


@pytest.mark.parametrize("text", ["${seeds}", "Use ${ and ${a b} <curr_param>", "???", "${oc.env:HOME}"])
def test_a_template_is_never_interpolated(text):
    member = f"{{engine: gepa, options: {{t: '{text}'}}}}"
    files = {"a.yaml": f"engines: {{gepa: {{r: {{t: ['{text}']}}}}}}\ncompositions: {{c: {member}}}"}
    config = load_arguments("--config=a.yaml", f"engines.gepa.u={text}", files=files)
    assert config.engines == {"gepa": {"r": {"t": [text]}, "u": text}}
    assert config.compositions["c"]["options"] == {"t": text}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("${}\\?a:. '"))
def test_any_engine_option_comes_back_unchanged(text):
    values = {"engines": {"e": {"text": text, "pair": (text, len), "table": {1: text}}}}
    assert interpolate_settings(values) == values


def test_a_defaults_list_is_merged_in_order():
    files = {
        "c/base.yaml": "seeds: 2\nstall: 7\nmodel: {provider: vllm, name: m}\n",
        "c/last.yaml": "defaults: [base]\nseeds: 5\nmodel: {timeout: 9}\n",
        "c/first.yaml": "defaults: [_self_, base, {override /model: anthropic}]\nseeds: 5\n",
    }
    last, first = load_arguments("--config=c/last.yaml", files=files), load_arguments("--config=c/first.yaml")
    assert (last.seeds, last.stall, last.model.name, last.model.timeout) == (5, 7, "m", 9)
    assert (first.seeds, first.model.name) == (2, "claude-sonnet-4-6")


def test_a_users_presets_build_on_the_built_in_ones():
    files = {
        "c/model/Lab.yaml": "provider: vllm\nname: qwen\n",
        "c/model/big.yml": "defaults: [vllm]\nname: large\n",
        "c/experiment/small.yaml": "defaults: [omni_study, {model: lab}]\nout: ${model.name}\n",
    }
    config = load_arguments("experiment=small", "--config-dir", "c", files=files)
    assert (config.out, config.budget.usd, config.model.key_variable) == (Path("qwen"), 20, "VLLM_API_KEY")
    assert load_arguments("--config-dir=c", "experiment=small", "model=big").out == Path("large")


@pytest.mark.parametrize(
    ("argument", "files", "cause"),
    [
        ("out=${model.nam}", {}, "out: cannot resolve.*model.nam"),
        ("out=${out}", {}, "out: cannot resolve"),
        ("out=a${b", {}, "out: cannot resolve"),
        ("--config=a.yaml", {"a.yaml": "defaults: [a]"}, "includes itself"),
        ("--config=a.yaml", {"a.yaml": "defaults: [b]"}, "no file b.yaml"),
        ("--config=a.yaml", {"a.yaml": "defaults: [{db: x}]"}, "not 'db'"),
        ("--config=a.yaml", {"a.yaml": "defaults: 3"}, "must be a list"),
        ("--config-dir=c", {}, "holds no model/NAME.yaml"),
        ("--config-dir=c", {"c/model/OpenAI.yaml": "name: x"}, "same name as a built-in"),
        ("--config-dir=c", {"c/model/m.yaml": "name: x"}, "must set `provider`"),
    ],
)
def test_a_mistake_is_named(argument, files, cause):
    with pytest.raises(UsageError, match=cause):
        load_arguments(argument, *(["model=m"] if "c/model/m.yaml" in files else []), files=files)
