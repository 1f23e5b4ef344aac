"""Call an evaluator as gepa does, passing `example` and `opt_state` if its signature accepts them.

The names of the classes here and of their instance attributes enter the task's fingerprint. Renaming one
changes the version of every task that runs under a `GEPAConfig`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock
from gepa.optimize_anything import EngineConfig, EvaluatorWrapper, OptimizationState

from terrarium.contract import Candidate
from terrarium.errors import UsageError
from terrarium.task.result import read_result, to_json_value
from terrarium.versioning.fingerprint import compute_fingerprint


@dataclass
class BestEvaluations:
    """The best `count` evaluations per example, stored in files that the evaluator processes share."""

    count: int
    folder: Path = Path()
    """Set after the task's version is computed, which must not depend on the output directory."""

    def read(self, key: str) -> list[dict[str, Any]]:
        file = self.folder / f"{key}.json"
        return list(orjson.loads(file.read_bytes())) if file.exists() else []

    def add(self, key: str, score: float, info: object) -> None:
        with FileLock(self.folder / f"{key}.lock"):
            best = [*self.read(key), {"score": score, "side_info": to_json_value(info or {})}]
            best.sort(key=lambda evaluation: evaluation["score"], reverse=True)
            temporary_file = self.folder / f"{key}.new"
            temporary_file.write_bytes(orjson.dumps(best[: self.count]))
            temporary_file.replace(temporary_file.with_suffix(".json"))


class GepaEvaluator:
    """Wraps a user's evaluator to apply the settings of gepa's `EngineConfig`."""

    def __init__(self, function: Callable[..., Any], engine: EngineConfig, *, has_examples: bool) -> None:
        self._function = function
        self._captures, self._raises = engine.capture_stdio, engine.raise_on_exception
        try:
            signature = inspect.signature(function)
        except ValueError:  # A built-in, such as `float`, has no signature.
            signature = inspect.signature(lambda candidate: None)
        names = signature.parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in names.values())
        self.names_state = "opt_state" in names
        self.best = BestEvaluations(engine.best_example_evals_k) if takes_any or self.names_state else None
        self._by_name = has_examples and (takes_any or "example" in names)
        # gepa passes the example by the keyword `example`. Terrarium also passes it positionally.
        required = {name for name, parameter in names.items() if parameter.default is parameter.empty}
        required.discard("opt_state")
        self._by_place = has_examples and not self._by_name and len(required) > 1
        positional, keywords = self._build_arguments("", None, [])
        try:
            signature.bind(*positional, **keywords)
        except TypeError as error:
            raise UsageError(f"the evaluator cannot be called as gepa calls it: {error}") from None

    def __call__(self, candidate: Candidate, example: Any = None) -> Any:
        if self._raises and not self._captures:
            return self._call(candidate, example)
        wrapper = EvaluatorWrapper(
            lambda _: self._call(candidate, example),
            single_instance_mode=True,
            capture_stdio=self._captures,
            raise_on_exception=self._raises,
        )
        score, _, info = wrapper({})
        return score, info

    def _call(self, candidate: Candidate, example: Any) -> Any:
        key = compute_fingerprint(example) if self.best else ""
        best = self.best.read(key) if self.best else []
        positional, keywords = self._build_arguments(candidate, example, best)
        returned = self._function(*positional, **keywords)
        if self.best and (score := read_result(returned).score) is not None:
            self.best.add(key, score, returned[1] if isinstance(returned, tuple) else None)
        return returned

    def _build_arguments(
        self, candidate: Candidate, example: Any, best: list[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        keywords = {"example": example} if self._by_name else {}
        if self.best:
            keywords["opt_state"] = OptimizationState(best)
        positional = [candidate, example] if self._by_place else [candidate]
        return positional, keywords
