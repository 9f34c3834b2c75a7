"""Operations on the bytes of strings, with the names of tf.strings."""

from collections.abc import Sequence
from typing import Any

from stoker import dtypes
from stoker.ops import _shapes
from stoker.ops._boxes import RaggedTensorSpec, ragged
from stoker.ops._elementwise import broadcast_together
from stoker.ops._tensor import Traced
from stoker.ops._trace import apply_one, operand, operation

__all__ = ["join", "length", "lower", "split", "strip", "substr", "to_number", "upper"]


def _each(op: str, value: Any, result: dtypes.DType, *more: Traced, **settings: Any) -> Traced:
    x = operand(value, dtypes.string)
    return apply_one(op, [x, *more], x.shape, result, **settings)


@operation
def length(input: Any) -> Any:
    return _each("string_length", input, dtypes.int32)


@operation
def strip(input: Any) -> Any:
    return _each("edit_strings", input, dtypes.string, kind=0)


@operation
def lower(input: Any) -> Any:
    """Of ASCII letters."""
    return _each("edit_strings", input, dtypes.string, kind=1)


@operation
def upper(input: Any) -> Any:
    return _each("edit_strings", input, dtypes.string, kind=2)


@operation
def substr(input: Any, pos: Any, len: Any) -> Any:
    return _each("substring", input, dtypes.string, _shapes.integers([pos, len], "pos and len"))


@operation
def to_number(input: Any, out_type: Any = dtypes.float32) -> Any:
    dtype = dtypes.as_dtype(out_type)
    return _each("to_number", input, dtype, dtype=dtype._code)


@operation
def join(inputs: Sequence[Any], separator: str = "") -> Any:
    parts = [operand(part, dtypes.string) for part in inputs]
    if any(part.shape.rank != 0 for part in parts):
        parts = broadcast_together(*parts)
    rest = [x for part in parts[1:] for x in (operand(separator), part)]
    return _each("join_strings", parts[0], dtypes.string, *rest)


@operation
def split(input: Any, sep: str | bytes | None = None, maxsplit: int = -1) -> Any:
    """As Python splits. One string gives a vector, and several a RaggedTensor."""
    boxes = _each("split_strings", input, dtypes.string, separator=sep, most_splits=maxsplit)
    return ragged(RaggedTensorSpec._of(boxes.shape, dtypes.string), boxes)
