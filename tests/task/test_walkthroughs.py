"""The task pages and the skill, followed as written: files are saved, and every command is run."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.endpoint import make_block
from tests.support.pages import ROOT

SKILL = ROOT / "plugin/skills/terrarium/SKILL.md"
FASTER = """\
def count_primes(limit):
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, limit))"""
BETTER = "Say positive or negative."


def generate_reply(request):
    first, last = (request["messages"][index]["content"] for index in (0, -1))
    if first == BETTER:
        return "positive" if re.search("Sturdy|again|love", last) else "negative"
    if first.startswith("What do you make"):
        return "Hard to say."
    return make_block(FASTER if "count_primes" in json.dumps(request) else BETTER)


@pytest.fixture(autouse=True)
def scripted(endpoint):
    endpoint.script = generate_reply


def test_python_tasks(run_page):
    assert run_page(ROOT / "docs/tasks.md").count("the seed scores") == 2


def test_a_prompt_with_a_csv_of_cases(run_page):
    assert "best.txt: 1" in run_page(ROOT / "docs/prompt-tasks.md")
    result = json.loads(Path("better/result.json").read_text())
    assert (result["baseline"], result["optimized"], result["held_out"]) == (0, 1, True)
    assert Path("better/best.txt").read_text().strip() == BETTER


def test_a_repository_with_a_slow_function(run_page):
    assert f"+{FASTER.splitlines()[1]}" in run_page(ROOT / "docs/repository-tasks.md")
    assert subprocess.check_output(["git", "status", "--short", "--untracked-files=no"]) == b""


def test_the_skill(run_page):
    run_page(ROOT / "docs/repository-tasks.md", until="terrarium")
    printed = run_page(SKILL)
    assert f"+{FASTER.splitlines()[1]}" in printed
    expected_keys = (
        "baseline",
        "optimized",
        "improvement",
        "interval",
        "cases",
        "usd",
        "accepted",
        "held_out",
        "selection",
    )
    assert json.loads(Path("sweeps/speed/result.json").read_text()).keys() >= set(expected_keys)
    assert all(Path("sweeps/which", name).exists() for name in ("comparisons.csv", "report.html"))


def test_the_manifests_refer_to_the_skill():
    def read_json(path):
        return json.loads((ROOT / path).read_text())

    (claude,), (codex,) = (
        read_json(f"{directory}/marketplace.json")["plugins"]
        for directory in (".claude-plugin", ".agents/plugins")
    )
    assert claude["source"] == codex["source"]["path"]
    manifests = [
        read_json(f"{claude['source']}/{directory}/plugin.json")
        for directory in (".", ".claude-plugin", ".codex-plugin")
    ]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert {(manifest["name"], manifest["version"]) for manifest in manifests} == {(claude["name"], version)}
    assert list((ROOT / claude["source"] / manifests[-1]["skills"]).glob("*/SKILL.md")) == [SKILL]
    head = yaml.safe_load(SKILL.read_text(encoding="utf-8").split("---")[1])
    assert head["name"] == SKILL.parent.name
    assert len(head["description"]) <= 1024
