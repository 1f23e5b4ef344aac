import importlib
import shutil
import sqlite3
import subprocess
import sys
import threading
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import openai
import pandas as pd
import pytest

from terrarium.versioning.fingerprint import compute_fingerprint
from terrarium.versioning.source_hash import hash_code
from tests.support.pages import ROOT

TOOL = 'def tool():\n    """{}"""\n\nagent(tool)\n'


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("x = {'a': 1}", '# Why.\nx = {\n    "a": 1,\n}\n', True),
        ('def f():\n    """One."""\n    return 1\nf()', "def f():\n    return 1\nf()", True),
        ("x = 1", "x = 1.0", False),
        ("x = 1", "x = '1'", False),
        ("f(None)", "f()", False),
        (TOOL.format("Do this."), TOOL.format("Do that."), False),
        ('class Q(Signature):\n    """Ask."""', 'class Q(Signature):\n    """Answer."""', False),
        ('"""One."""\nprint(__doc__)', '"""Two."""\nprint(__doc__)', False),
    ],
)
def test_code_is_hashed_by_meaning(tmp_path, one, other, same):
    for name, text in ("one.py", one), ("other.py", other):
        (tmp_path / name).write_text(text)
    assert (hash_code(tmp_path / "one.py") == hash_code(tmp_path / "other.py")) == same


def make_closure(value):
    return lambda candidate: (candidate, value)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: pd.DataFrame({"a": ["x", "y"], "b": [1, n]}),
        lambda n: pd.Series([1, 2], index=["a", str(n)]),
        lambda n: np.concatenate([np.zeros(5000), [n], np.zeros(5000)]),
        lambda n: {"deep": [[{"set": {n, 9}}]] * 200},
        lambda n: [{"id": item} for item in range(300)] + [n],
        lambda n: partial(max, n),
        lambda n: lru_cache(make_closure(n)),
        lambda n: {"a": n}.get,
        lambda n: Path("data", str(n)),
    ],
)
def test_captured_data_counts(make):
    assert (
        compute_fingerprint(make_closure(make(1)))
        == compute_fingerprint(make_closure(make(1)))
        != compute_fingerprint(make_closure(make(2)))
    )


@pytest.mark.parametrize(
    "make",
    [
        threading.Lock,
        threading.Event,
        lambda: sqlite3.connect(":memory:"),
        lambda: openai.OpenAI(api_key="x"),
    ],
)
def test_clients_locks_and_connections_are_left_out(make):
    assert compute_fingerprint(make_closure(make())) == compute_fingerprint(make_closure(make()))


def test_data_that_cannot_be_hashed_is_never_taken_as_equal():
    evaluator = make_closure(item for item in range(3))
    assert "unhashable generator" in compute_fingerprint(evaluator) != compute_fingerprint(evaluator)


def test_two_lambdas_on_one_line_differ():
    one, other = lambda x: x + 1, lambda x: x + 2
    assert compute_fingerprint(one) != compute_fingerprint(other)


def test_a_modules_attribute_that_the_caller_set_counts(tmp_path, monkeypatch):
    (tmp_path / "my_metric.py").write_text("LIMIT = 1\ndef score(text):\n    return len(text) > LIMIT\n")
    monkeypatch.syspath_prepend(tmp_path)
    metric = importlib.import_module("my_metric")
    evaluators = [metric.score, lambda text: metric.score(text)]
    before = [*map(compute_fingerprint, evaluators)]
    metric.LIMIT = 2
    assert not set(before) & set(map(compute_fingerprint, evaluators))


SCRIPT = """
import sys, types
from dataclasses import dataclass
from pathlib import Path
# These two modules need nothing else of an installation.
sys.modules["platformdirs"] = types.SimpleNamespace(user_cache_path=None)
sys.modules["terrarium"] = package = types.ModuleType("terrarium")
package.__path__ = [sys.argv[1]]
import json
sys.modules["orjson"] = types.SimpleNamespace(
    OPT_SORT_KEYS=0, dumps=lambda value, option, default: json.dumps(value, sort_keys=True).encode()
)
from terrarium.versioning.fingerprint import compute_fingerprint
from terrarium.versioning.source_hash import hash_code

@dataclass
class Row:
    n: int
    def twice(self):
        return [2 * each for each in range(self.n)]

LIMIT = {"most": 3}
def evaluate(text, row, *, scale=1.5):
    return sum(len(word) for word in text.split()), f"{text!r:>{LIMIT['most']}.{row.n}} {scale=}"

print(sys.version_info.minor, end=" ")
print(compute_fingerprint(evaluate, [Row(1)], lambda x: x or LIMIT), hash_code(Path(__file__)))
"""


def find_interpreters():
    """Return the installed Pythons. A pyenv shim of an inactive version is on the PATH but does not start."""
    on_path = filter(None, (shutil.which(f"python3.{minor}") for minor in range(11, 16)))
    working = [path for path in on_path if subprocess.run([path, "-V"], capture_output=True).returncode == 0]
    return {sys.executable, *working, *Path.home().glob(".pyenv/versions/3.1[1-9].*/bin/python")}


def test_the_version_of_python_does_not_count(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    hashes_by_version = {}
    for interpreter in find_interpreters():
        process = subprocess.run([interpreter, script, ROOT / "terrarium"], capture_output=True, text=True)
        assert process.returncode == 0, f"{interpreter} failed:\n{process.stderr}"
        version, _, hashes = process.stdout.partition(" ")
        assert "unhashable" not in hashes
        assert hashes_by_version.setdefault(version, hashes) == hashes
    if len(hashes_by_version) == 1:
        pytest.skip("no other version of Python is installed")
    assert len(set(hashes_by_version.values())) == 1
