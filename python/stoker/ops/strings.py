"""Operations on the bytes of strings, with the names of tf.strings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._boxes import RaggedTensorSpec, ragged
from stoker.ops._functions import control, shapes
from stoker.ops._functions.elementwise import broadcast_together
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import operand, operation

__all__ = ["join", "length", "lower", "split", "strip", "substr", "to_number", "upper"]


def _each(op: str, value: Any, result: dtypes.DType, *more: Traced, **settings: Any) -> Traced:
    x = operand(value, dtypes.string)
    return apply_one(op, [x, *more], x.shape, result, **settings)


def _is_utf8(choice: str, plain: str, utf8: str) -> bool:
    if choice not in (plain, utf8):
        raise ValueError(f"expected {plain!r} or {utf8!r}, not {choice!r}")
    return choice == utf8


def _characters(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _on_characters(function: Callable[..., Any], result: dtypes.DType, *values: Traced) -> Any:
    """Unicode is left to Python."""
    each = np.vectorize(function, [result.dtype])
    call = functools.wraps(function)(lambda *arrays: each(*(np.array(x, object) for x in arrays)))
    returned = control.numpy_function(call, values, result, stateful=False)
    return shapes.checked_shape(returned, values[0].shape)


@operation
def length(input: Any, unit: str = "BYTE") -> Any:
    x = operand(input, dtypes.string)
    if _is_utf8(unit, "BYTE", "UTF8_CHAR"):
        return _on_characters(lambda text: len(_characters(text)), dtypes.int32, x)
    return _each("string_length", x, dtypes.int32)


@operation
def strip(input: Any) -> Any:
    return _each("edit_strings", input, dtypes.string, kind=0)


@operation
def lower(input: Any, encoding: str = "") -> Any:
    """Of ASCII letters, unless `encoding` is "utf-8"."""
    x = operand(input, dtypes.string)
    if _is_utf8(encoding, "", "utf-8"):
        return _on_characters(lambda text: _characters(text).lower(), dtypes.string, x)
    return _each("edit_strings", x, dtypes.string, kind=1)


@operation
def upper(input: Any, encoding: str = "") -> Any:
    x = operand(input, dtypes.string)
    if _is_utf8(encoding, "", "utf-8"):
        return _on_characters(lambda text: _characters(text).upper(), dtypes.string, x)
    return _each("edit_strings", x, dtypes.string, kind=2)


def _part_of_text(text: bytes, pos: int, count: int) -> str:
    characters = _characters(text)
    if abs(pos) > len(characters):
        raise ValueError(f"position {pos} is outside the string")
    return characters[pos:][: None if count < 0 else count]


@operation
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE") -> Any:
    x = operand(input, dtypes.string)
    bounds = [shapes.integers(value, "pos and len") for value in (pos, len)]
    utf8 = _is_utf8(unit, "BYTE", "UTF8_CHAR")
    if not utf8 and not any(bound.shape.rank for bound in bounds):
        return _each("substring", x, dtypes.string, shapes.integers([pos, len], "pos and len"))
    whole = broadcast_together(x, *bounds)
    if utf8:
        return _on_characters(_part_of_text, dtypes.string, *whole)
    parts = control.map_fn(lambda row: substr(*row), tuple(shapes.reshape(z, [-1]) for z in whole))
    return shapes.reshape(parts, shapes.shape(whole[0]))


@operation
def to_number(input: Any, out_type: Any = dtypes.float32) -> Any:
    dtype = dtypes.as_dtype(out_type)
    return _each("to_number", input, dtype, dtype=dtype._code)


@operation
def join(inputs: Sequence[Any], separator: str = "") -> Any:
    parts = [operand(part, dtypes.string) for part in inputs] or [operand("")]
    if any(part.shape.rank != 0 for part in parts):
        parts = broadcast_together(*parts)
    rest = [x for part in parts[1:] for x in (operand(separator), part)]
    return _each("join_strings", parts[0], dtypes.string, *rest)


@operation
def split(input: Any, sep: str | bytes | None = None, maxsplit: int = -1) -> Any:
    """As Python splits. One string gives a vector, and several a RaggedTensor."""
    boxes = _each("split_strings", input, dtypes.string, separator=sep, most_splits=maxsplit)
    return ragged(RaggedTensorSpec._of(boxes.shape, dtypes.string), boxes)
