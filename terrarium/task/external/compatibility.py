"""Static checks of an external task's content: whether it is unsupported, or cannot be protected."""

import ast
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from terrarium.task.external import imports

_UNSUPPORTED_IMPORTS = {
    "it needs a GPU": ("cupy", "mlx", "triton"),
    "it calls a model or downloads data, and the sandbox has no network": (
        *("anthropic", "datasets", "dspy", "huggingface_hub", "litellm", "openai", "requests", "shinka.llm"),
    ),
}

# Weaknesses that a trial cannot show. Each is keyed by patterns that all occur in the evaluator's code.
_KNOWN_WEAKNESSES = {
    (r"\bperf_counter\(", r"(?i)speedup"): "it times each call, which copying the arguments would slow down",
    (r"\bsky_spot\b",): "the candidate is a subclass of the simulator's",
    (r"'program_path'", r"'code'", r"\bSolution\b"): "it runs code that the candidate returns",
    (r"\bcoverage\.Coverage\(",): "its coverage depends on what the candidate has imported into its process",
    (r"isinstance\(\w+, nn\.Module\)",): "it inspects a model object of the candidate's",
    (r"\bevaluate_df_prefix_hit_cnt\b",): "it takes a data frame from the candidate",
    (
        r"\bx, y, value = result\b",
        r"\bGLOBAL_MIN_VALUE\b",
    ): "it trusts the minimum that the candidate reports",
    (r"\bcompute_model_placement\b", r"\bsuccessful_runs\b"): (
        "it averages over the cases in which the candidate does not raise, and accepts any number of GPUs"
    ),
}
_UNSAFE_CALLS = {
    **dict.fromkeys(["eval", "parse_expr", "sympify"], "it evaluates text as code"),
    "issubclass": "it needs the candidate's own classes",
}
_SEEDS_GENERATOR = re.compile(r"\bseed\((?!\)|None\))")


def find_unsupported_reason(modules: Collection[str]) -> str | None:
    for reason, unsupported_modules in _UNSUPPORTED_IMPORTS.items():
        if any(f"{module}.".startswith(f"{name}.") for module in modules for name in unsupported_modules):
            return reason
    return None


def read_code(files: Iterable[Path]) -> str:
    """Return the code in `files` in a canonical format, without comments."""
    return "\n".join(ast.unparse(imports.parse_file(file)) for file in files)


def seeds_generator(evaluator_code: str) -> bool:
    return bool(_SEEDS_GENERATOR.search(evaluator_code))


def find_unprotectable_reason(
    suffix: str, evaluator_files: Iterable[Path], evaluator_code: str
) -> str | None:
    if suffix != ".py":
        return "it builds or runs the candidate by itself"
    for patterns, reason in _KNOWN_WEAKNESSES.items():
        if all(re.search(pattern, evaluator_code) for pattern in patterns):
            return reason
    for node in (node for file in evaluator_files for node in imports.iter_nodes(file)):
        match node:
            case ast.Call(ast.Name(name)) if name in _UNSAFE_CALLS:
                return _UNSAFE_CALLS[name]
            case ast.Call(ast.Attribute(attr="parse_expr" | "sympify" as name)):
                return _UNSAFE_CALLS[name]
    return None


def find_suite_exclusion_reason(package_names: Collection[str]) -> str | None:
    """Return why suites exclude a task with these packages, although it runs when it is named explicitly."""
    if "pysr" in package_names:
        return "it suggests PySR, which downloads Julia and so fails in the sandbox"
    return None
