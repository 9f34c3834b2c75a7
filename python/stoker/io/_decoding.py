"""Strings as tensors, and back."""

import base64
import gzip
import json
import operator
import os
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _arrays, dtypes
from stoker.io import _messages, gfile
from stoker.io._messages import delimited, varint
from stoker.ops._eager import Bytes
from stoker.ops._functions import control, shapes
from stoker.ops._spec import TensorSpec
from stoker.ops._tracing.recording import apply, apply_one
from stoker.ops._tracing.values import is_traced, operand, operation
from stoker.ops.strings._bytes import _on_characters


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
def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Any]:
    """A tensor for each column. A default gives the type; if it is empty, or is only a type, the
    field is required."""
    lines, delimiter = operand(records, dtypes.string), field_delim.encode()
    fields = list(range(len(record_defaults)) if select_cols is None else select_cols)
    if len(delimiter) != 1:
        raise ValueError(f"field_delim must be one byte, not {field_delim!r}")
    if (
        not fields
        or len(fields) != len(record_defaults)
        or fields != sorted(set(fields))
        or fields[0] < 0
    ):
        raise ValueError(
            "record_defaults needs an entry for each column, and select_cols must ascend"
        )
    defaults = [
        np.zeros(0, x) if isinstance(x, dtypes.DType) else _arrays.as_array(x)
        for x in record_defaults
    ]
    if any(default.size > 1 for default in defaults):
        raise ValueError("a column's default is one value")
    settings = {f"default.{i}": default for i, default in enumerate(defaults)} | {
        "fields": fields,
        "all": select_cols is None,
        "delimiter": delimiter[0],
        "quotes": bool(use_quote_delim),
        "missing": na_value,
    }
    return apply(
        "decode_csv", [lines], [TensorSpec(lines.shape, x.dtype) for x in defaults], settings
    )


@operation
def parse_tensor(serialized: Any, out_type: Any) -> Any:
    """Undoes serialize_tensor. The shape is not known until the function runs."""
    dtype = dtypes.as_dtype(out_type)
    return apply_one(
        "parse_tensor", [operand(serialized, dtypes.string)], None, dtype, dtype=dtype._code
    )


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """A tensor as a TensorProto, for writing records."""
    if is_traced(tensor):
        return apply_one("serialize_tensor", [operand(tensor)], (), dtypes.string)
    array = _arrays.as_array(tensor)
    dtype = dtypes.as_dtype(array.dtype)
    dims = (delimited(2, b"\x08" + varint(size) if size else b"") for size in array.shape)
    head = b"\x08" + varint(dtype.as_datatype_enum) + delimited(2, b"".join(dims))
    if dtype is dtypes.string:
        return Bytes(head + b"".join(delimited(8, item) for item in array.flat))
    content = np.asarray(array, dtype.dtype).tobytes()
    return Bytes(head + (delimited(4, content) if content else b""))


@operation
def read_file(filename: Any) -> Any:
    """A whole file, as one string."""
    name = operand(filename, dtypes.string)
    return apply_one("read_file", [name], name.shape, dtypes.string)


_JSON_LISTS: dict[str, tuple[Any, Any]] = {
    "bytes": (_messages.BytesList, base64.b64decode),
    "float": (_messages.FloatList, float),
    "int64": (_messages.Int64List, int),
}


def _in_python(function: Callable[[bytes], bytes], value: Any) -> Any:
    return _on_characters(function, dtypes.string, operand(value, dtypes.string))


@operation
def encode_base64(input: Any, pad: bool = False) -> Any:
    """In the alphabet for URLs."""
    return _in_python(lambda x: base64.urlsafe_b64encode(x).rstrip(b"" if pad else b"="), input)


@operation
def decode_base64(input: Any) -> Any:
    def decode(text: bytes) -> bytes:
        if b"+" in text or b"/" in text:
            raise ValueError("decode_base64 takes the alphabet for URLs, with - and _")
        return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)

    return _in_python(decode, input)


@operation
def decode_compressed(bytes: Any, compression_type: str = "") -> Any:
    expanders: dict[str, Any] = {"": None, "ZLIB": zlib.decompress, "GZIP": gzip.decompress}
    if compression_type not in expanders:
        raise ValueError(f"compression_type is ZLIB, GZIP or empty, not {compression_type!r}")
    expand = expanders[compression_type]
    return _in_python(expand, bytes) if expand else operand(bytes, dtypes.string)


@operation
def decode_json_example(json_examples: Any) -> Any:
    """From protobuf's JSON form of an Example to its record."""

    def feature(lists: dict[str, Any]) -> Any:
        for kind, (make, read) in _JSON_LISTS.items():
            if (found := lists.get(f"{kind}List", lists.get(f"{kind}_list"))) is not None:
                values = make(value=list(map(read, found.get("value", ()))))
                return _messages.Feature(**{f"{kind}_list": values})
        return _messages.Feature()

    def record(text: bytes) -> Any:
        named = json.loads(text).get("features", {}).get("feature", {})
        features = _messages.Features(feature={key: feature(x) for key, x in named.items()})
        return (
            _messages.Example(features=features) if named else _messages.Example()
        ).SerializeToString()

    return _in_python(record, json_examples)


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Makes the folder if need be."""

    def write(path: bytes, data: bytes) -> bool:
        gfile.makedirs(os.path.dirname(path) or b".")
        with gfile.GFile(path, "wb") as file:
            file.write(data)
        return True

    control.numpy_function(write, [filename, contents], dtypes.bool)


def matching_files(pattern: Any, name: str | None = None) -> Any:
    found = gfile.glob(_arrays.as_array(pattern).ravel().tolist())
    return shapes.constant(sorted(map(os.fsencode, found)), dtypes.string)
