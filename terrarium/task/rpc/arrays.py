"""Encode NumPy arrays as JSON, on both sides of the sandbox. Decoding never executes code."""

import binascii

TYPE_CHECKING = False  # Importing typing would take longer than most candidates run.
if TYPE_CHECKING:
    from typing import Any

ARRAY_KEY = "__array__"
DTYPE_KINDS = "biufcSU"  # Numbers and text. An array of objects would need pickle.


def pack_array(value: "Any") -> "list[Any]":
    """Return [dtype, shape, base64 data] for any `value` that NumPy converts, such as a PyTorch tensor."""
    import numpy

    array = numpy.asarray(value.detach() if hasattr(value, "detach") else value)
    if array.dtype.kind not in DTYPE_KINDS:
        raise TypeError(f"an array of dtype {array.dtype} cannot be passed")
    return [array.dtype.str, array.shape, binascii.b2a_base64(array.tobytes(), newline=False).decode()]


def unpack_array(packed: "Any") -> "Any":
    import numpy

    dtype_name, shape, data = packed
    dtype = numpy.dtype(str(dtype_name))
    if dtype.kind not in DTYPE_KINDS:
        raise TypeError(f"an array of dtype {dtype} cannot be passed")
    return numpy.frombuffer(bytearray(binascii.a2b_base64(data)), dtype).reshape(shape)


def to_json(value: "Any") -> "Any":
    """The `default` of a JSON encoder. A NumPy scalar becomes a plain number."""
    if not hasattr(value, "__array__"):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.item() if value.ndim == 0 else {ARRAY_KEY: pack_array(value)}


def from_json(value: "dict[str, Any]") -> "Any":
    """The `object_hook` of a JSON decoder."""
    return unpack_array(value[ARRAY_KEY]) if value.keys() == {ARRAY_KEY} else value
