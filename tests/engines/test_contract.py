"""Every file in engines/ is put through the checks of `terrarium check engine`."""

import ast

import pytest

from terrarium._util.paths import get_bundled_directory
from terrarium.checks.engine import check_engine, locate_engines
from tests.support.prerequisites import CORE_ENGINES, mark_optional_engines, require_engine

ENGINE_DIRECTORY = get_bundled_directory("engines")
FILE_STEMS = sorted(file.stem for file in ENGINE_DIRECTORY.glob("[!_.]*.py"))


@pytest.mark.timeout(900)  # ShinkaEvolve imports for seconds in each of its trials.
@pytest.mark.parametrize("stem", mark_optional_engines(FILE_STEMS))
def test_it_meets_the_contract(stem):
    require_engine(stem)
    for engine in locate_engines(str(ENGINE_DIRECTORY / f"{stem}.py")):
        faults = {"FAIL", "declared", "note", "skipped"} if engine.name in CORE_ENGINES else {"FAIL"}
        failures = [result for result in check_engine(engine) if result.status in faults]
        assert not failures, "\n".join(
            f"{result.check}: {result.detail}\n{result.fix}" for result in failures
        )


@pytest.mark.parametrize("name", CORE_ENGINES)
def test_a_built_in_engine_imports_only_the_public_api(name):
    nodes = list(ast.walk(ast.parse((ENGINE_DIRECTORY / f"{name}.py").read_bytes())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert [module for module in modules if module.startswith("terrarium")] == ["terrarium"]
