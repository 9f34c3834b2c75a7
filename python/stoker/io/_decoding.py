"""Strings as tensors, and back."""

import operator
from typing import Any

import numpy as np

from stoker import _arrays, dtypes
from stoker._values import Bytes
from stoker.io._messages import delimited, varint
from stoker.ops._trace import apply_one, operand, operation

# TensorFlow's numbers for the types.
_TYPE_CODES = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7,
    "complex64": 8, "int64": 9, "bool": 10, "uint16": 17, "complex128": 18, "float16": 19,
    "uint32": 22, "uint64": 23,
}  # fmt: skip


@operation
def decode_raw(
    input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: int | None = None
) -> Any:
    """Each string's bytes as a vector. `fixed_length` cuts or zero-pads strings to that size."""
    strings, dtype = operand(input_bytes, dtypes.string), dtypes.as_dtype(out_type)
    length = None if fixed_length is None else operator.index(fixed_length)
    if length is not None and length < 1:
        raise ValueError(f"fixed_length must be positive, not {length}")
    shape = strings.shape + [length and length // dtype.size]
    settings = {"dtype": dtype._code, "little_endian": bool(little_endian), "fixed_length": length}
    return apply_one("decode_raw", [strings], shape, dtype, **settings)


@operation
def parse_tensor(serialized: Any, out_type: Any) -> Any:
    """Undoes serialize_tensor. The shape is not known until the function runs."""
    dtype = dtypes.as_dtype(out_type)
    return apply_one(
        "parse_tensor", [operand(serialized, dtypes.string)], None, dtype, dtype=dtype._code
    )


def serialize_tensor(tensor: Any) -> bytes:
    """An array as a TensorProto, for writing records. It does not take a traced tensor."""
    array = _arrays.as_array(tensor)
    dtype = dtypes.as_dtype(array.dtype)
    dims = (delimited(2, b"\x08" + varint(size) if size else b"") for size in array.shape)
    head = b"\x08" + varint(_TYPE_CODES[dtype.name]) + delimited(2, b"".join(dims))
    if dtype is dtypes.string:
        return Bytes(head + b"".join(delimited(8, item) for item in array.flat))
    content = np.asarray(array, dtype.dtype).tobytes()
    return Bytes(head + (delimited(4, content) if content else b""))


@operation
def read_file(filename: Any) -> Any:
    """A whole file, as one string."""
    name = operand(filename, dtypes.string)
    return apply_one("read_file", [name], name.shape, dtypes.string)
