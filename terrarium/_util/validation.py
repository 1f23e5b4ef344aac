"""Format Pydantic's validation errors as one line that names the key."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from terrarium.errors import UsageError

Model = TypeVar("Model", bound=BaseModel)


def validate_model(model_class: type[Model], values: dict[str, Any], prefix: str = "") -> Model:
    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        raise UsageError(format_validation_error(error, prefix, model_class)) from None


def format_validation_error(
    error: ValidationError,
    prefix: str,
    model_class: type[BaseModel] | None = None,
    *,
    file_values: dict[str, Any] | None = None,
) -> str:
    """Describe the first problem in `error`.

    Args:
        error: The exception that validation raised.
        prefix: The dotted key of the validated section, or the path of the file if `file_values` is given.
        model_class: The validated model, whose fields are suggested for an unknown key.
        file_values: The top-level values of a file without secrets. The invalid one is quoted.
    """
    first_error = error.errors()[0]
    parts = [str(part) for part in first_error["loc"]]
    reason = first_error["msg"].removeprefix("Value error, ")
    if file_values is not None:
        if not parts:
            return f"{prefix}: {reason}"
        if parts[0] not in file_values:
            return f"{prefix}: the key {parts[0]!r} is missing"
        return f"{prefix}: {parts[0]}: {str(file_values[parts[0]])[:80]!r} is not valid: {reason}"
    key = ".".join(filter(None, [prefix, *parts]))
    if first_error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return format_unknown_key(key, _list_keys(model_class, parts[:-1]))
    reason = reason.replace("Input should", "must").partition(", unable to parse")[0]
    if not reason.startswith("must"):
        return f"{key}: {reason}"
    # A URL can contain a password, so only a short value without "@" is quoted.
    input_text = repr(first_error["input"])
    is_safe_to_quote = len(input_text) < 40 and "@" not in input_text
    return f"{key} {reason}, not {input_text}" if is_safe_to_quote else f"{key} {reason}"


def format_unknown_key(key: str, known_names: Collection[str]) -> str:
    """Describe the dotted `key`, with the `known_names` that are closest to its last part, or else all."""
    hint = format_suggestion(key.rpartition(".")[2], known_names)
    if known_names and not hint:
        hint = f"; expected one of {', '.join(sorted(known_names))}"
    return f"unknown key {key!r}{hint}"


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    matches = get_close_matches(name.lower(), list(known_names), n=2)
    return f"; did you mean {' or '.join(matches)}?" if matches else ""


def _list_keys(model_class: Any, path: list[str]) -> list[str]:
    fields = getattr(model_class, "model_fields", {})
    if path:
        return _list_keys(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
    return [field.alias or name for name, field in fields.items()]
