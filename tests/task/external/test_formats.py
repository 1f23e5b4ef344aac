import io
import tarfile

import pytest

from terrarium.errors import UsageError
from tests.task.external.sample_tasks import (
    FORMATS,
    FRONTIER,
    OPENEVOLVE,
    SEED,
    SHINKA,
    SKYDISCOVER,
    add_solution_class,
    make_openevolve_task,
)

OUT_OF_RANGE = SEED.replace("0.25", "7")


def evaluate_candidate(spec, candidate, example=None):
    return spec.evaluator(candidate, example)


@pytest.mark.parametrize("tool", FORMATS)
def test_a_directory_runs_unmodified(load_external_task, mounting_backend, tool):
    spec = load_external_task(FORMATS[tool])
    assert (spec.name, spec.objective) == (f"{tool}/mine", "Pick large numbers.")
    assert "20 seconds" in spec.background and "numpy, scipy" in spec.background
    assert (spec.seed, spec.range) == ((None, (0, 100)) if tool == "frontier_cs" else (SEED, None))
    spec.evaluator.prepare()
    assert evaluate_candidate(spec, add_solution_class(SEED)).score == 0.25


def test_a_zero_from_the_evaluator_is_a_score_and_the_error_is_reported(load_external_task):
    result = evaluate_candidate(load_external_task(OPENEVOLVE), "def pick(n):\n    return 1 / 0")
    assert (result.score, result.info["metrics"]["error"]) == (0, "division by zero")
    assert "line 2: return 1 / 0" in result.info["program_error"]


def test_incorrect_is_a_failure_and_private_metrics_stay_private(load_external_task):
    spec = load_external_task(SHINKA)
    good, bad = evaluate_candidate(spec, SEED), evaluate_candidate(spec, OUT_OF_RANGE)
    assert good.info == {"metrics": {"count": 4, "combined_score": 0.25}}
    assert (bad.score, bad.info["error"]) == (None, "out of range")
    assert "sealed" not in str(bad.info)


def test_a_container_that_uses_its_mode_gets_a_test_split(load_external_task):
    script = 'echo "{\\"combined_score\\": ${#2}}"\n: $2'
    spec = load_external_task(SKYDISCOVER | {"evaluator/evaluate.sh": script})
    assert [
        evaluate_candidate(spec, SEED, spec.get_example(id)).score
        for id in spec.selection_ids + spec.final_ids
    ] == [
        5,
        4,
    ]


def test_a_research_problem_gets_its_common_directory_and_its_archive(load_external_task, write_files):
    common = write_files({"bonus": "30 "}, "problems/family/common")
    with tarfile.open(common / "traces.tar.gz", "w:gz") as archive:
        for name in ("deep/trace", "../../escaped"):
            entry = tarfile.TarInfo(name)
            entry.size = 2
            archive.addfile(entry, io.BytesIO(b"45"))
    config = """
dependencies: {uv_project: resources}
datasets: [{type: local_tar, path: ../common/traces.tar.gz, target: ../common/data}]"""
    script = "cat ../common/bonus ../common/data/deep/trace; echo; echo done"
    spec = load_external_task(
        FRONTIER | {"config.yaml": config, "evaluate.sh": script}, "problems/family/easy"
    )
    assert spec.name == "frontier_cs/family/easy"
    assert evaluate_candidate(spec, "").info["metrics"] == {"combined_score": 30, "unbounded_score": 45}


def test_from_overrides_the_settings_of_a_directory(load_external_task, write_files):
    write_files(make_openevolve_task("return {'quality': program.pick(1)[0], 'errors': 9}"), "theirs")
    with pytest.raises(UsageError, match=r"no combined_score.*one of quality, errors"):
        load_external_task({}, "theirs").evaluator.prepare()
    manifest = "from: ../theirs\nscore: quality\nrange: [0, 2]\ncandidate: work/answer.py\nobjective: Mine."
    spec = load_external_task({"task.yaml": manifest}, range=[0, 9])
    assert (spec.name, spec.objective, spec.range, evaluate_candidate(spec, SEED).score) == (
        "mine",
        "Mine.",
        (0, 2),
        0.25,
    )
    assert evaluate_candidate(load_external_task({}, "theirs", score="quality"), SEED).score == 0.25


def test_the_version_follows_what_decides_a_score(load_external_task):
    def compute_version(directory, **changes):
        return load_external_task(OPENEVOLVE | changes, f"{directory}/mine").version

    same = {
        "evaluator.py": OPENEVOLVE["evaluator.py"] + "# A comment.\n",
        "config.yaml": OPENEVOLVE["config.yaml"] + "max_iterations: 5\n",
        "openevolve_output/best.json": "{}",
        "README.md": "Notes",
    }
    assert compute_version("a") == compute_version("b", **same)
    assert compute_version("a") != compute_version(
        "c", **{"evaluator.py": OPENEVOLVE["evaluator.py"] + "SCALE = 2\n"}
    )
    assert compute_version("a") != compute_version(
        "d", **{"config.yaml": OPENEVOLVE["config.yaml"].replace("20", "30")}
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.yaml": "from: ."}, "is not a task of OpenEvolve"),
        ({"task.yaml": "from: nowhere"}, "does not exist"),
        (OPENEVOLVE | {"task.yaml": "from: .\nscores: x"}, "did you mean score"),
        (OPENEVOLVE | {"config.yaml": "evaluator: {timeout: soon}"}, "time limit"),
        (OPENEVOLVE | {"requirements.txt": "x @ https://localhost/x.whl"}, "names a URL"),
        (OPENEVOLVE | {"evaluator.py": "import triton"}, "needs a GPU"),
        (FRONTIER | {"config.yaml": "runtime: {docker: {gpu: true}}"}, "needs a GPU"),
        (FRONTIER | {"evaluator.py": "FILES = ['movies.csv']"}, "data is missing: movies.csv"),
    ],
)
def test_an_unsupported_task_reports_the_reason(load_external_task, files, message):
    with pytest.raises(UsageError, match=message):
        load_external_task(files)
