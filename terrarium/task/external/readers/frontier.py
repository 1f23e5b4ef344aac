"""Frontier-CS's research and 2.0 tracks: evaluate.sh prints the score of a solution."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from terrarium._util.textfile import read_text
from terrarium.errors import UsageError
from terrarium.task.checkout import find_checkout
from terrarium.task.external.benchmark import PROGRAM_PATH, Benchmark, EvaluatorOutput, EvaluatorVerdict
from terrarium.task.external.readers import common
from terrarium.task.requirements import normalize_requirement

DEFAULT_SECONDS = 1800
MAX_OUTPUT_CHARACTERS = 2000
MAX_FAMILY_DEPTH = 2
SUFFIXES = {"python": ".py", "rust": ".rs"}
"""The suffix for each `runtime.language` that is not itself a suffix."""
_SOLUTION_SUFFIX = re.compile(r"solution_env/solution(\.\w+)")
_USES_ARGUMENT = re.compile(r"^[^#\n]*\$\{?[1@*]", re.MULTILINE)
_GPU_KEYS = ("gpu", "gpus", "requires_gpu", "accelerators")
_DATA_FILE = re.compile(r"""["']([\w.-]+\.(?:csv|npy|parquet))["']""")
_OUTPUT_FILE = re.compile(r"out|result|log|report")


def matches_directory(directory: Path) -> bool:
    has_readme = common.find_first_file(directory, "readme", "README")
    return bool(has_readme) and all((directory / name).is_file() for name in ("evaluate.sh", "evaluator.py"))


def read_benchmark(directory: Path, config: Path | None) -> Benchmark:
    config = config or common.find_first_file(directory, "config.yaml")
    root = _find_root(directory)
    id = directory.relative_to(root)

    def to_sandbox_path(path: Path) -> str:
        return os.path.normpath(Path("/work/research", os.path.relpath(path, root)))

    common_directories = [root / parent / "common" for parent in id.parents[:-1]]
    project = common.read_setting(config, "dependencies", "uv_project")
    datasets = [
        dataset
        for dataset in common.read_setting(config, "datasets") or []
        if dataset.get("type") == "local_tar"
    ]
    archives = {
        to_sandbox_path(directory / dataset["target"]): (directory / dataset["path"]).resolve()
        for dataset in datasets
    }
    trees = {to_sandbox_path(tree): tree for tree in [directory, *common_directories] if tree.is_dir()}
    script = read_text(directory / "evaluate.sh")
    # The official runner passes no argument, and puts the solution at a fixed path.
    takes_argument = _USES_ARGUMENT.search(script) and "solution_env" not in script
    return Benchmark(
        name=f"frontier_cs/{id.as_posix()}",
        family=f"frontier_cs/{id.parts[0]}",
        objective=read_text(common.find_first_file(directory, "readme", "README") or directory).strip(),
        seed=None,
        evaluator=directory / "evaluator.py",
        trees=trees,
        command=("bash", "evaluate.sh", *([PROGRAM_PATH] if takes_argument else [])),
        suffix=_select_suffix(script, config),
        references=tuple(sorted(directory.glob("reference.*"))),
        checkout=find_checkout(directory),
        program="/work/execution_env/solution_env/solution",
        parse_output=_parse_output,
        timeout=common.validate_timeout(
            common.read_setting(config, "runtime", "timeout_seconds"), DEFAULT_SECONDS, config
        ),
        requirements=_read_dependencies(directory / project / "pyproject.toml") if project else (),
        # The official runner installs the project in editable mode.
        import_paths=(to_sandbox_path(directory / project),) if project else (),
        archives=archives,
        visible=("resources",),
        range=(0, 100),
        unsupported_reason=_check_runtime(config)
        or _check_data_files(directory, [*trees.values()], [*archives.values()]),
    )


def _find_root(directory: Path) -> Path:
    """Return the directory of the track, which contains the problem or its family."""
    for parent in directory.parents:
        if parent.name == "problems":
            return parent
    families = [parent for parent in directory.parents[:MAX_FAMILY_DEPTH] if (parent / "common").is_dir()]
    return (families[-1] if families else directory).parent


def _select_suffix(script: str, config: Path | None) -> str:
    """Return the suffix of the file that `script` reads, or else that of the submission or its language."""
    if match := _SOLUTION_SUFFIX.search(script):
        return match[1]
    language = str(common.read_setting(config, "runtime", "language") or "python").lower()
    submission_path = Path(str(common.read_setting(config, "submission", "path") or ""))
    return submission_path.suffix or SUFFIXES.get(language, f".{language}")


def _declares_gpu(section: object) -> bool:
    items = section.items() if isinstance(section, dict) else ()
    return any((key in _GPU_KEYS and value) or _declares_gpu(value) for key, value in items)


def _check_runtime(config: Path | None) -> str | None:
    """Return the first requirement in `config` that the sandbox cannot meet."""
    if _declares_gpu(common.read_setting(config)):
        return "it needs a GPU"
    if common.read_setting(config, "runtime", "docker", "dind"):
        return "it starts Docker containers"
    if common.read_setting(config, "submission", "kind") == "directory":
        return "its program is a directory, not one file"
    if common.read_setting(config, "runtime", "docker", "judge_image"):
        return "its evaluator needs the contents of its own Docker image, runtime.docker.judge_image"
    if "OpenMP" in str(common.read_setting(config, "runtime", "environment")):
        return "it measures a speedup on several cores, and an evaluation has one"
    return None


def _check_data_files(directory: Path, trees: list[Path], archives: list[Path]) -> str | None:
    """Report missing data files, which some evaluators skip silently and then give a different score."""
    referenced_files = set(_DATA_FILE.findall(read_text(directory / "evaluator.py")))
    absent = [name for name in sorted(referenced_files) if not any(any(tree.rglob(name)) for tree in trees)]
    missing = [path.name for path in archives if not path.is_file()]
    missing += [name for name in absent if not archives and not _OUTPUT_FILE.match(name)]
    return f"its data is missing: {', '.join(missing)}" if missing else None


def _read_dependencies(file: Path) -> tuple[str, ...]:
    try:
        project = tomllib.loads(read_text(file)) if file.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}") from None
    poetry = project.get("tool", {}).get("poetry", {}).get("dependencies", {})
    dependencies = project.get("project", {}).get("dependencies") or filter(
        None, map(_from_poetry, poetry.items())
    )
    return tuple(normalize_requirement(text, file) for text in dependencies)


def _from_poetry(entry: tuple[str, Any]) -> str | None:
    name, constraint = entry
    details = constraint if isinstance(constraint, dict) else {"version": constraint}
    if name == "python" or details.get("optional"):
        return None
    version = str(details.get("version", "*"))
    if compatible := re.fullmatch(r"\^(0\.\d+|\d+)[\d.]*|~(\d+\.\d+|\d+)[\d.]*", version):
        return f"{name}>={version[1:]},=={compatible[1] or compatible[2]}.*"
    if version == "*":
        return name
    return f"{name}=={version}" if version[0].isdigit() else f"{name}{version}"


def _parse_output(output: EvaluatorOutput) -> EvaluatorVerdict:
    """Parse the last line of one or two numbers: the score, and optionally the unbounded score."""
    printed = (output.stderr + output.stdout)[-MAX_OUTPUT_CHARACTERS:]
    for line in reversed(output.stdout.splitlines()):
        try:
            score, *unbounded = map(float, line.split()[:2])
        except ValueError:
            continue
        extra_metrics = {"unbounded_score": unbounded[0]} if unbounded not in ([], [score]) else {}
        return EvaluatorVerdict({"combined_score": score} | extra_metrics, {"output": printed})
    return EvaluatorVerdict({}, {"output": printed}, "the evaluator printed no score")
