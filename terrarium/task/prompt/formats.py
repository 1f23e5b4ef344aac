"""Loaders for user-supplied benchmark files: AIME-style maths and ARC-AGI."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terrarium._util.spreadsheet import MissingColumn
from terrarium._util.textfile import read_text
from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.task.cases import Case, LocatedCases, format_value, parse_json
from terrarium.task.prompt.cases import read_prompt_cases
from terrarium.task.prompt.settings import PromptSettings
from terrarium.task.rpc.calls import call_python

DEFAULTS: dict[str, dict[str, Any]] = {
    "aime": {
        "objective": "Write a prompt under which the model solves competition maths problems correctly.",
        "prompt": "Solve the problem. End with the answer in \\boxed{}.",
        "scorer": "numeric",
        "input": "problem",
        "expected": "answer",
    },
    "arc": {
        "objective": "Solve ARC puzzles: infer the rule from example pairs of grids, and apply it.",
        "prompt": "Infer the rule from the examples and apply it to the grid. End with the new grid as JSON.",
        "scorer": "grid",
        "input": ["examples", "grid"],
    },
}


def read_aime(path: Path, settings: PromptSettings) -> LocatedCases:
    """Read problems and answers. Some collections call the problem `question`."""
    try:
        return read_prompt_cases(path, settings)
    except MissingColumn as error:
        if settings.input != ["problem"]:
            raise
        try:
            cases = read_prompt_cases(path, settings.model_copy(update={"input": ["question"]}))
        except MissingColumn:
            raise error from None
    return [(location, {"problem": case.pop("question"), **case}) for location, case in cases]


def read_arc(path: Path) -> LocatedCases:
    """Read a puzzle file, a directory of them, or `*challenges.json` with its `*solutions.json`."""
    files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
    cases: LocatedCases = []
    for file in files:
        content = parse_json(read_text(file), file)
        is_single_puzzle = not isinstance(content, dict) or "train" in content or "test" in content
        solutions = file.with_name(file.name.replace("challenges", "solutions"))
        answers = (
            parse_json(read_text(solutions), solutions) if solutions != file and solutions.is_file() else {}
        )
        puzzles = {file.stem: content} if is_single_puzzle else content
        for id, puzzle in puzzles.items():
            location = str(file) if is_single_puzzle else f"{file}, puzzle {id}"
            try:
                cases += [(location, case) for case in _build_arc_cases(id, puzzle, answers.get(id))]
            except (KeyError, TypeError, ValueError, AttributeError, IndexError):
                raise UsageError(
                    f"{location}: an ARC puzzle needs train and test pairs, each with an input and an output"
                    " that are rectangles of the digits 0 to 9"
                ) from None
    if not cases:
        raise UsageError(f"{path} contains no ARC puzzles")
    return cases


def _build_arc_cases(id: str, puzzle: Any, answers: Any) -> list[Case]:
    examples = [
        {side: _validate_grid(pair[side]) for side in ("input", "output")} for pair in puzzle["train"]
    ]
    outputs = answers or [pair["output"] for pair in puzzle["test"]]
    if not examples or not outputs:
        raise ValueError
    return [
        {
            "puzzle": id,
            "examples": examples,
            "grid": _validate_grid(pair["input"]),
            "expected": _validate_grid(output),
        }
        for pair, output in zip(puzzle["test"], outputs, strict=True)
    ]


def _validate_grid(rows: Any) -> Any:
    has_only_digits = all(type(cell) is int and 0 <= cell <= 9 for row in rows for cell in row)
    if not (has_only_digits and rows[0] and all(len(row) == len(rows[0]) for row in rows)):
        raise ValueError
    return rows


@dataclass(frozen=True)
class ArcProgramEvaluator:
    """Scores Python code with `solve(examples, grid)`. The expected grid stays outside the sandbox."""

    seconds: float = 10

    def prepare(self) -> None:
        pass

    def __call__(self, candidate: Candidate, example: Case) -> tuple[float, dict[str, str]]:
        (call,) = call_python(
            candidate, "solve", [[example["examples"], example["grid"]]], seconds=self.seconds
        )
        if call.value == example["expected"]:
            return 1, {"feedback": "Right."}
        description = call.error or f"solve gave {format_value(call.value)[:2000]}"
        return 0, {"feedback": f"Wrong: {description}\nExpected: {format_value(example['expected'])}"}
