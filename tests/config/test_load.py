from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given, settings
from hypothesis import strategies as st

from terrarium import UsageError
from terrarium.config.load import load_config
from terrarium.config.overrides import PLAIN, read_overrides

FILE = "tasks: [knapsack, slugify]\nseeds: 3\nbudget:\n  usd: 2.5\nmodel: anthropic\n"


def load_arguments(*arguments):
    return load_config(read_overrides(arguments))


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n"),
        "# My sweep\n\n---\n" + FILE.replace("seeds", "Seeds"),
        FILE.replace("model: anthropic", "defaults:\n  - override model: anthropic\n  - _self_"),
    ],
)
def test_a_file_is_equivalent_to_arguments_which_override_it(tmp_path, text):
    (file := tmp_path / "sweep.yaml").write_bytes(text.encode())
    arguments = ["tasks=[knapsack,slugify]", "budget.usd=2.5", "model=anthropic"]
    assert load_arguments("seeds=4", "--config", str(file)) == load_arguments(*arguments, "seeds=4")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds: 1\nseeds: 2\n", "line 2"),
        ("tasks: [a\n", "line 2"),
        ("- a\n", "must hold settings"),
        ("", "must hold settings"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "values"),
        ("a: " + "[" * 5000 + "]" * 5000, "invalid"),
    ],
    ids=["repeated key", "unclosed", "list", "empty", "aliases", "deep"],
)
def test_a_bad_file_is_refused(tmp_path, text, cause):
    (file := tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_arguments(f"--config={file}")


def test_paths_and_names_are_taken_as_typed():
    config = load_arguments(
        "out=my runs/é(1)=x", "tasks=[./a b,'c,d']", "model=vllm", "model.name=org/m:1.50"
    )
    assert (config.out, config.tasks) == (Path("my runs/é(1)=x"), ["./a b", "c,d"])
    assert config.model.name == "org/m:1.50"


def test_a_key_in_the_environment_chooses_no_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-anything")
    assert load_arguments().model.provider == "local"


def test_the_published_study():
    config = load_arguments("experiment=omni_study")
    assert (config.tasks, config.budget.usd, len(config.optimizers)) == (["frontier_cs/omni10"], 20, 6)
    assert (config.model.name, config.model.reasoning_effort) == ("claude-sonnet-4-6", "medium")
    assert load_arguments("experiment=omni_study", "model=local").model == load_arguments().model


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("1e.-[]{}:,'\"$ x\\("))
def test_any_value_gives_a_positive_cap_or_a_usage_error(text):
    try:
        assert load_arguments(f"budget.usd={text}").budget.usd > 0
    except UsageError as error:
        assert "budget.usd" in str(error)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.from_regex(PLAIN, fullmatch=True))
@example("inf")
@example("nan")
@example("null")
@example("007")
@example("1.50")
@example("TRUE")
@example("e")
def test_a_value_means_what_it_does_to_hydra(text):
    expected = OverridesParser.create().parse_override(f"key={text}").value()
    assert repr(read_overrides([f"key={text}"])) == repr([{"key": expected}])
