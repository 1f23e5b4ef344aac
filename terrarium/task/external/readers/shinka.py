"""ShinkaEvolve: evaluate.py writes metrics.json and correct.json. The task's text is in run_evo.py."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

from terrarium.task.external import imports
from terrarium.task.external.benchmark import (
    PROGRAM_PATH,
    TASK_DIRECTORY,
    Benchmark,
    EvaluatorOutput,
    EvaluatorVerdict,
)
from terrarium.task.external.readers import common, constants

RESULTS = "/sandbox/results"
DEFAULT_SECONDS = 300
MESSAGE_KEY = "task_sys_msg"


def matches_directory(directory: Path) -> bool:
    return (directory / "evaluate.py").is_file() and bool(common.find_first_file(directory, "initial.*"))


def read_benchmark(directory: Path, config: Path | None) -> Benchmark:
    variables, settings = constants.read_constants(imports.parse_file(directory / "run_evo.py"))
    time_match = re.fullmatch(r"(\d+):(\d\d):(\d\d)", str((variables | settings).get("time")))
    timeout = DEFAULT_SECONDS
    if time_match:
        hours, minutes, seconds = map(int, time_match.groups())
        timeout = 3600 * hours + 60 * minutes + seconds
    name, family = common.derive_name_and_family("shinka", directory)
    return Benchmark(
        name=name,
        family=family,
        objective=_select_objective(directory, config, variables, settings),
        seed=common.find_first_file(directory, "initial.*"),
        evaluator=directory / "evaluate.py",
        trees={TASK_DIRECTORY: directory},
        command=("python", "evaluate.py", "--program_path", PROGRAM_PATH, "--results_dir", RESULTS),
        result_files=(f"{RESULTS}/metrics.json", f"{RESULTS}/correct.json"),
        parse_output=_parse_output,
        timeout=timeout,
        requirements=common.read_requirements(directory),
    )


def _select_objective(
    directory: Path, config: Path | None, variables: dict[str, Any], settings: dict[str, Any]
) -> str | None:
    """Return the task's message, or None if the launcher computes it from more than constants."""

    def read_message(file: Path | None) -> Any:
        return common.read_setting(file, "evo_config", MESSAGE_KEY)

    messages = chain(
        [read_message(config), settings.get(MESSAGE_KEY)],
        (value for name, value in variables.items() if name.lower().endswith(MESSAGE_KEY)),
        map(read_message, sorted(directory.glob("shinka*.yaml"))),
    )
    message = next(filter(None, messages), "")
    return None if message is constants.UNKNOWN else str(message).strip()


def _parse_output(output: EvaluatorOutput) -> EvaluatorVerdict:
    """Parse the result files. The `private` metrics are dropped, as is stdout, which repeats them."""
    metrics, verdict = map(common.parse_json_object, output.files)
    if metrics is None or verdict is None:
        return common.make_crash_verdict(output)
    public = metrics["public"] if isinstance(metrics.get("public"), dict) else {}
    return EvaluatorVerdict(
        public | {key: metrics[key] for key in metrics.keys() & {"combined_score"}},
        {"feedback": metrics["text_feedback"]} if metrics.get("text_feedback") else {},
        None if verdict.get("correct") else str(verdict.get("error") or "the evaluator found it incorrect"),
    )
