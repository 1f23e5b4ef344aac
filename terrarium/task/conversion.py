"""Convert the objects that users pass as examples or return as feedback to plain fields."""

import dataclasses
import sys
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from terrarium.versioning.source_hash import is_installed

_EXPORT_METHODS = ("toDict", "model_dump", "_asdict", "to_dict", "tolist")
"""The methods of DSPy's examples, pydantic models, named tuples, pandas objects and NumPy arrays."""
_PLAIN_TYPES = (str, bytes, int, float, type(None), Mapping, list, tuple, set, frozenset)


class UnconvertibleValue(TypeError):
    """An object has neither fields nor a text form. The message is the name of its type."""


def unwrap_object(value: Any) -> Any:
    """Return `value` as a scalar, mapping or sequence. The items of the result are not converted."""
    if isinstance(value, Enum):
        return unwrap_object(value.value)
    value_type = type(value)
    if isinstance(value, _PLAIN_TYPES) and not hasattr(value_type, "_asdict"):
        return value
    if dataclasses.is_dataclass(value_type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if method := next((name for name in _EXPORT_METHODS if hasattr(value_type, name)), None):
        return getattr(value, method)()
    if attributes := getattr(value_type, "__attrs_attrs__", None):
        return {attribute.name: getattr(value, attribute.name) for attribute in attributes}
    if isinstance(value, range):
        return list(value)
    if isinstance(value, BaseException):
        return f"{value_type.__name__}: {value}"
    # A library's object may be a client whose attributes hold a key, so only a user's class is opened.
    if isinstance(value, SimpleNamespace) or _is_user_class(value_type):
        fields = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
        if fields:
            return fields
    if value_type.__str__ is not object.__str__ or isinstance(value, complex):  # type: ignore[comparison-overlap]
        return str(value)  # Dates, paths, decimals and the like.
    raise UnconvertibleValue(f"{value_type.__module__}.{value_type.__qualname__}".removeprefix("builtins."))


def _is_user_class(value_type: type) -> bool:
    package = value_type.__module__.partition(".")[0]
    file = getattr(sys.modules.get(value_type.__module__), "__file__", None)
    return package not in sys.stdlib_module_names and not (file and is_installed(Path(file)))
