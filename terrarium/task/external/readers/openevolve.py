"""OpenEvolve: `evaluate(program_path)` in evaluator.py. SkyDiscover's plain tasks are the same."""

import re
from pathlib import Path

from terrarium._util.textfile import read_text
from terrarium.task.external.benchmark import TASK_DIRECTORY, Benchmark, EvaluatorOutput, EvaluatorVerdict
from terrarium.task.external.readers import common

SEEDS = ("initial_program.*", "init_program.*", "initial_prompt.*")
DEFAULT_SECONDS = {"openevolve": 300, "skydiscover": 360}
_FILE_NAME = re.compile(r"\S+\.\w{1,8}|\w+_\w+")


def matches_directory(directory: Path) -> bool:
    return (directory / "evaluator.py").is_file() and bool(
        common.find_first_file(directory, *SEEDS, "config*.yaml")
    )


def read_benchmark(directory: Path, config: Path | None, tool: str = "openevolve") -> Benchmark:
    if any((parent / "skydiscover" / "__init__.py").is_file() for parent in directory.parents):
        tool = "skydiscover"
    config = config or common.find_first_file(directory, "config.yaml", "config.yml", "config*.yaml")
    name, family = common.derive_name_and_family(tool, directory)
    is_multi_file = (directory / "initial_program").is_dir()
    return Benchmark(
        name=name,
        family=family,
        objective=_read_system_message(config),
        seed=common.find_first_file(directory, *SEEDS),
        references=tuple(sorted(directory.glob("best_program.*"))),
        evaluator=directory / "evaluator.py",
        trees={TASK_DIRECTORY: directory},
        parse_output=_parse_output,
        timeout=common.validate_timeout(
            common.read_setting(config, "evaluator", "timeout"), DEFAULT_SECONDS[tool], config
        ),
        requirements=common.read_requirements(directory),
        unsupported_reason="its program is a directory, not one file" if is_multi_file else None,
    )


def _read_system_message(config: Path | None) -> str | None:
    """Return the message's text, or None if it names a file or a template that does not exist."""
    message = str(common.read_setting(config, "prompt", "system_message") or "").strip()
    if not config or "\n" in message or not 0 < len(message.encode()) < 250:
        return message
    # SkyDiscover reads a file with that name, and OpenEvolve a template.
    template_directory = Path(str(common.read_setting(config, "prompt", "template_dir") or "."))
    template = f"{message}.txt"
    for name in (message, template_directory / template, Path(template_directory.name, template)):
        if (config.parent / name).is_file():
            return read_text(config.parent / name).strip()
    if message == "system_message":  # OpenEvolve's default template.
        return ""
    return None if _FILE_NAME.fullmatch(message) else message


def _parse_output(output: EvaluatorOutput) -> EvaluatorVerdict:
    if not output.returned:
        return common.make_crash_verdict(output)
    metrics, artifacts = output.returned["metrics"], output.returned["artifacts"]
    if not isinstance(metrics, dict):
        return EvaluatorVerdict({}, failure=f"the evaluator returned {metrics!r:.80}, not a dict of metrics")
    return EvaluatorVerdict(metrics, {"artifacts": artifacts} if artifacts else {})
