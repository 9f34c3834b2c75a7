"""Less common names of TensorFlow's top level, each put together from other operations."""

import builtins
import sys
from collections.abc import Callable
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops import math, nest, strings
from stoker.ops._functions import control, loops, shapes, slicing
from stoker.ops._functions.elementwise import REALS, cast, pointwise, select, typed
from stoker.ops._tracing.values import checked, operand, operation, resolve_axis


@operation
def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Any:
    given = [shapes.integers(x, "a shape") for x in (shape_x, shape_y)]
    rank = math.maximum(*map(shapes.size, given))
    x, y = (shapes.pad(z, [[rank - shapes.size(z), 0]], constant_values=1) for z in given)
    return checked(select(x == 1, y, x), (x == y) | (x == 1) | (y == 1), "the shapes differ")


@operation
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None) -> Any:
    x = operand(t)
    return x * clip_norm / math.maximum(math.reduce_euclidean_norm(x, axes, True), clip_norm)


def foldl(fn: Callable[[Any, Any], Any], elems: Any, initializer: Any = None) -> Any:
    return nest.map_structure(lambda x: x[-1], loops.scan(fn, elems, initializer))


def print(
    *inputs: Any, output_stream: Any = None, summarize: int = 3, sep: str = " ", end: str = "\n"
) -> None:
    """Writes to a Python file, by default sys.stderr."""

    def write(*texts: bytes) -> Any:
        words = (text.decode(errors="backslashreplace") for text in texts)
        builtins.print(*words, sep=sep, end=end, file=output_stream or sys.stderr, flush=True)
        return True

    def shown(x: Any) -> Any:
        if not shapes.is_tensor(x):
            return str(x)
        is_text = operand(x).dtype is dtypes.string and operand(x).shape.rank == 0
        return x if is_text else strings.format("{}", x, summarize=summarize)

    control.numpy_function(write, list(map(shown, inputs)), dtypes.bool)


@operation
def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: int, batch_axis: int | None = None
) -> Any:
    x = operand(input)
    first = [resolve_axis(axis, len(x.shape)) for axis in (batch_axis or 0, seq_axis)]
    order = first + [axis for axis in range(len(x.shape)) if axis not in first]
    x = shapes.transpose(x, order)
    places, lengths = shapes.range(shapes.shape(x)[1]), cast(seq_lengths, dtypes.int32)[:, None]
    turned = slicing.gather(x, select(places < lengths, lengths - 1 - places, places), batch_dims=1)
    return shapes.transpose(turned, [order.index(axis) for axis in range(len(order))])


@operation
def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Any:
    def index(i: int) -> Any:
        if (ellipsis_mask | new_axis_mask) >> i & 1:
            return ... if ellipsis_mask >> i & 1 else None
        if shrink_axis_mask >> i & 1:
            return begin[i]
        first, last = (
            None if m >> i & 1 else x[i] for m, x in ((begin_mask, begin), (end_mask, end))
        )
        return slice(first, last, None if strides is None else strides[i])

    return operand(input_)[tuple(map(index, range(len(begin))))]


@operation
def truncatemod(x: Any, y: Any) -> Any:
    x, y = typed("truncatemod", REALS, x, y)
    return pointwise(
        "remainder", x, checked(y, y != 0, "division by zero") if y.dtype.is_integer else y
    )


@operation
def truncatediv(x: Any, y: Any) -> Any:
    x, y = typed("truncatediv", REALS, x, y)
    whole = x - truncatemod(x, y)
    return whole // y if x.dtype.is_integer else math.round(whole / y)
