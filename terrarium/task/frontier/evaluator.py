"""Score C++ source on a problem."""

from dataclasses import dataclass
from typing import Any

from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.sandbox import SandboxError, pool
from terrarium.sandbox.job import Blob
from terrarium.task.frontier import feedback, toolchain
from terrarium.task.frontier.case import evaluate_default_case, evaluate_interactive_case
from terrarium.task.frontier.checker import Checker, build_checker
from terrarium.task.frontier.config import Problem
from terrarium.task.frontier.parallel import map_on_idle_cores


@dataclass
class FrontierEvaluator:
    problem: Problem
    official_compiler: bool = False
    """Whether to reject any compiler except g++ 11."""

    def __post_init__(self) -> None:
        self._checkers: dict[str, Checker] = {}

    def __reduce__(self) -> tuple[type["FrontierEvaluator"], tuple[Problem, bool]]:
        return FrontierEvaluator, (self.problem, self.official_compiler)

    def prepare(self) -> None:
        self._get_checker()

    def check_prerequisites(self, compiler: str | None) -> None:
        problem = self.problem
        if missing := problem.missing_files:
            overflow = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
            raise UsageError(f"{problem.directory} is missing {', '.join(missing[:3])}{overflow}")
        if not compiler:
            raise UsageError(
                f"{problem.directory.name} needs g++: install g++-11 or g++, or use sandbox=docker"
            )
        if self.official_compiler and not toolchain.is_official(compiler):
            raise UsageError(
                f"Frontier-CS scores are for g++ 11, and this sandbox has {compiler}:"
                " install g++-11, or use sandbox=docker. To use this compiler anyway, set"
                " frontier_cs.any_compiler=true"
            )

    def _get_checker(self) -> Checker:
        setup = pool.get_setup()
        if setup.toolchain not in self._checkers:
            self.check_prerequisites(setup.compiler)
            self._checkers[setup.toolchain] = build_checker(self.problem)
            for header in toolchain.PRECOMPILED_HEADERS:
                toolchain.precompile_header(header)
        return self._checkers[setup.toolchain]

    def __call__(self, candidate: Candidate, example: Any = None) -> tuple[float, dict[str, Any]]:
        if not isinstance(candidate, str):
            raise TypeError("a candidate must be one C++ source file")
        evaluate_case = evaluate_interactive_case if self.problem.interactive else evaluate_default_case
        try:
            checker = self._get_checker()
            compiled = toolchain.compile_solution(candidate.encode(errors="replace"))
            if compiled.status != "ok" or "a" not in compiled.files:
                return 0.0, feedback.describe_compile_error(compiled)
            solution = Blob.from_bytes(compiled.files["a"])
            results = map_on_idle_cores(
                lambda instance, core, case: evaluate_case(instance, core, case, solution, checker),
                self.problem.cases,
            )
        except OSError as error:  # A full cache or a deleted case file is not a failure of the candidate.
            raise SandboxError(str(error)) from error
        return feedback.summarize_results(results)
