"""Encode Python values as tagged JSON. Decoding plain data never executes code."""

import json
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from fractions import Fraction
from typing import Any

from terrarium.task.rpc import arrays

SCALAR_TYPES = frozenset({type(None), bool, int, float, str})
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_NUMBER_TYPES = frozenset({type(None), bool, int, float})
_MAX_JSON_INTEGER = 1 << 64

# These skip the argument handling of `json.dumps` and `json.loads`, which would dominate a small call.
serialize_message = json.JSONEncoder(check_circular=False).encode
_decode_prefix = json.JSONDecoder().raw_decode


def deserialize_message(text: str) -> Any:
    return _decode_prefix(text)[0]


def encode_value(value: Any, encode_object: Callable[[Any], Any]) -> Any:
    """Encode `value`. `encode_object` is called for each object that is not plain data."""
    kind = type(value)
    if kind in SCALAR_TYPES and (kind is not int or abs(value) < _MAX_JSON_INTEGER):
        return value
    if kind is list:
        return [encode_value(item, encode_object) for item in value]

    def encode_items(items: Any) -> list[Any]:
        return [encode_value(item, encode_object) for item in items]

    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind in arrays.DTYPE_KINDS:
        return {"scalar": arrays.pack_array(value)}
    if isinstance(value, Enum):
        return encode_value(value.value, encode_object)
    if isinstance(value, int) and value.bit_length() > 64:
        return {"int": hex(value)}  # Python limits the number of digits in a decimal conversion.
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return encode_items(value)
    if isinstance(value, Mapping):
        return {"dict": [encode_items(value.keys()), encode_items(value.values())]}
    if isinstance(value, bytes | bytearray):
        return {"bytes": value.hex()}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, Fraction):
        return {"fraction": encode_items([value.numerator, value.denominator])}
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {tag: encode_items(value)}
    if numpy and isinstance(value, numpy.ndarray):
        if value.dtype.kind in arrays.DTYPE_KINDS:
            return {"array": arrays.pack_array(value)}
        return encode_items(value.tolist())
    return encode_object(value)


def decode_value(
    data: Any, decode_object: Callable[[str, Any], Any], on_text: Callable[[Any], None] = lambda _: None
) -> Any:
    """Decode `data`. `decode_object` handles unknown tags, and `on_text` receives each str and bytes."""
    if type(data) in _NUMBER_TYPES:
        return data
    if type(data) is list and _NUMBER_TYPES.issuperset(map(type, data)):
        return data.copy()

    def decode_items(items: Any) -> list[Any]:
        return [decode_value(item, decode_object, on_text) for item in items]

    if isinstance(data, list):
        return decode_items(data)
    if not isinstance(data, dict):
        if isinstance(data, str):
            on_text(data)
        return data
    [(tag, content)] = data.items()
    match tag:
        case "array" | "scalar":
            array = arrays.unpack_array(content)
            if array.dtype.kind in "SU":
                for text in array.ravel().tolist():
                    on_text(text)
            return array if tag == "array" else array[()]
        case "int":
            return int(content, 16)
        case "dict":
            return dict(zip(decode_items(content[0]), decode_items(content[1]), strict=True))
        case "bytes":
            decoded = bytes.fromhex(content)
            on_text(decoded)
            return decoded
        case "complex":
            return complex(*map(float, content))
        case "fraction":
            return Fraction(*map(int, decode_items(content)))
    return _COLLECTIONS[tag](decode_items(content)) if tag in _COLLECTIONS else decode_object(tag, content)
