"""Arithmetic along axes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.elementwise import (
    FLOATS,
    INEXACT,
    NUMBERS,
    REALS,
    broadcast_shape,
    cast,
    conjugated,
    pointwise,
    select,
    squared_magnitude,
    typed,
)
from stoker.ops._spec import TensorShape
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import term
from stoker.ops._tracing.values import (
    checked,
    distinct_axes,
    operand,
    operation,
    required,
    resolve_axis,
)

_COMBINERS = ("sum", "prod", "min", "max", "all", "any")  # as in formula.c


def _identity(combiner: str, dtype: dtypes.DType) -> Any:
    if combiner == "min":
        return np.inf if dtype.is_floating else dtype.max
    if combiner == "max":
        return -np.inf if dtype.is_floating else dtype.min
    return combiner in ("prod", "all")


def _is_half(x: Traced) -> bool:
    return x.dtype.is_floating and x.dtype.size == 2


def _reduce(combiner: str, x: Traced, axis: Any, keepdims: bool) -> Traced:
    if _is_half(x):
        return operand(cast(_reduce(combiner, cast(x, dtypes.float32), axis, keepdims), x.dtype))
    axes = [] if axis is None else shapes.fixed_integers(axis, "axis")
    shape = TensorShape([] if axis is None and not keepdims else None)
    if x.shape:
        rank = len(x.shape)
        gone = range(rank) if axis is None else distinct_axes(axes, rank)
        dims = enumerate(x.shape)
        shape = TensorShape(1 if a in gone else n for a, n in dims if keepdims or a not in gone)
    numbers = [_COMBINERS.index(combiner), bool(keepdims), axis is None, *axes]
    return term("reduce", [x], shape, x.dtype, numbers, _identity(combiner, x.dtype))


def _reduction(combiner: str, kinds: str) -> Callable[..., Any]:
    def run(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Traced:
        return _reduce(combiner, typed(run.__name__, kinds, input_tensor)[0], axis, keepdims)

    run.__name__ = f"reduce_{combiner}"
    return operation(run)


reduce_sum = _reduction("sum", NUMBERS)
reduce_prod = _reduction("prod", NUMBERS)
reduce_min = _reduction("min", REALS)
reduce_max = _reduction("max", REALS)
reduce_all = _reduction("all", "b")
reduce_any = _reduction("any", "b")


@operation
def reduce_mean(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The mean of integers is rounded towards zero."""
    (x,) = typed("reduce_mean", NUMBERS, input_tensor)
    wide = dtypes.int64 if x.dtype.is_integer else dtypes.float32 if x.dtype.size < 4 else x.dtype
    if axis is None:
        count = shapes.size(x, dtypes.int64)
    else:
        dims = shapes.shape(x, dtypes.int64)
        count = math.prod((dims[a] for a in shapes.fixed_integers(axis, "axis")), start=1)
    total = reduce_sum(cast(x, wide), axis, keepdims)
    return cast(pointwise("divide", total, cast(count, wide)), x.dtype)


@operation
def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    (x,) = typed("reduce_variance", INEXACT, input_tensor)
    return reduce_mean(squared_magnitude(x - reduce_mean(x, axis, True)), axis, keepdims)


@operation
def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return pointwise("sqrt", reduce_variance(input_tensor, axis, keepdims))


@operation
def count_nonzero(
    input: Any, axis: Any = None, keepdims: bool = False, dtype: Any = dtypes.int64
) -> Any:
    x = operand(input)
    flags = x != b"" if x.dtype is dtypes.string else cast(x, dtypes.bool)
    return cast(reduce_sum(cast(flags, dtypes.int64), axis, keepdims), dtype)


def _first_extreme(combiner: str, input: Any, axis: Any, output_type: Any) -> Any:
    (x,) = typed(f"arg{combiner}", REALS + "b", input)
    if not dtypes.as_dtype(output_type).is_integer:
        raise TypeError(f"output_type must be an integer type, not {output_type}")
    x = cast(x, dtypes.uint8) if x.dtype.is_bool else x
    (along,) = shapes.fixed_integers(0 if axis is None else axis, "axis")
    if not x.shape[along]:
        x = required(x, shapes.shape(x)[along] > 0, f"arg{combiner} of an empty axis")
    if x.dtype.is_floating:
        x = select(x == x, x, _identity(combiner, x.dtype))
    positions = term("positions", [x], x.shape, dtypes.as_dtype(output_type), [along])
    hits = x == _reduce(combiner, x, along, True)
    return reduce_min(select(hits, positions, positions.dtype.max), along)


@operation
def argmax(input: Any, axis: Any = None, output_type: Any = dtypes.int64) -> Any:
    """The first of equal values counts. The axis is 0 by default."""
    return _first_extreme("max", input, axis, output_type)


@operation
def argmin(input: Any, axis: Any = None, output_type: Any = dtypes.int64) -> Any:
    return _first_extreme("min", input, axis, output_type)


def _scan(combiner: str) -> Callable[..., Any]:
    def run(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
        (x,) = typed(run.__name__, NUMBERS, x)
        if _is_half(x):
            return cast(run(cast(x, dtypes.float32), axis, exclusive, reverse), x.dtype)
        if reverse:
            return slicing.reverse(run(slicing.reverse(x, [axis]), axis, exclusive), [axis])
        identity, shape = _identity(combiner, x.dtype), x.shape
        if exclusive:
            along = resolve_axis(axis, len(shape))
            amounts = [[int(a == along), 0] for a in range(len(shape))]
            x = shapes.pad(x, amounts, constant_values=identity)[
                (*[slice(None)] * along, slice(-1))
            ]
        return term("scan", [x], shape, x.dtype, [_COMBINERS.index(combiner), axis], identity)

    run.__name__ = f"cum{combiner}"
    return operation(run)


cumsum, cumprod = _scan("sum"), _scan("prod")


@operation
def argsort(values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False) -> Any:
    """Always stable."""
    (x,) = typed("argsort", REALS, values)
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, not {direction!r}")
    return term("argsort", [x], x.shape, dtypes.int32, [axis, direction == "DESCENDING"])


@operation
def sort(values: Any, axis: int = -1, direction: str = "ASCENDING") -> Any:
    x = operand(values)
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    x = shapes.transpose(x, order)
    ordered = slicing.gather(x, argsort(x, -1, direction), batch_dims=len(order) - 1)
    return shapes.transpose(ordered, order)


class TopK(NamedTuple):
    values: Any
    indices: Any


@operation
def top_k(input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32) -> TopK:
    """The largest values along the last axis, always in descending order."""
    x = operand(input)
    indices = argsort(x, -1, "DESCENDING")
    count = cast(k, dtypes.int32)
    fits = (count >= 0) & (count <= shapes.shape(x)[-1])
    indices = checked(indices, fits, "top_k: k is negative or too large")[..., :k]
    values = slicing.gather(x, indices, batch_dims=len(x.shape) - 1)
    return TopK(values, cast(indices, index_type))


@operation
def softmax(logits: Any, axis: int | None = None) -> Any:
    (x,), along = typed("softmax", FLOATS, logits), -1 if axis is None else axis
    powers = pointwise("exponential", x - reduce_max(x, along, True))
    return powers / reduce_sum(powers, along, True)


@operation
def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12) -> Any:
    (x,) = typed("l2_normalize", INEXACT, x)
    total = reduce_sum(squared_magnitude(x), axis, True)
    return x * cast(
        pointwise("rsqrt", pointwise("maximum", total, operand(epsilon, total.dtype))), x.dtype
    )


def _matrix_norm(sizes: Traced, ord: Any, axes: list[int]) -> Any:
    if ord not in (1, np.inf):
        raise ValueError(f"a matrix has the norms 'fro', 1 and inf here, not {ord!r}")
    summed, compared = axes if ord == 1 else axes[::-1]
    return reduce_max(reduce_sum(sizes, summed, True), compared, True)


@operation
def norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool = False) -> Any:
    """Of all values, of the vectors along one axis, or of the matrices along two."""
    (x,) = typed("norm", INEXACT, tensor)
    axes = None if axis is None else shapes.fixed_integers(axis, "axis")
    matrices = axes is not None and len(axes) == 2
    if axes is not None and len(axes) not in (1, 2):
        raise ValueError(f"norm takes one axis or two, not {axis}")
    if ord == "euclidean" or ord == ("fro" if matrices else 2):
        result = pointwise("sqrt", reduce_sum(squared_magnitude(x), axes, keepdims))
    elif isinstance(ord, str) or ord <= 0:
        raise ValueError(f"ord must be 'euclidean' or a positive number, not {ord!r}")
    elif axes and matrices:
        result = reduce_max(_matrix_norm(abs(x), ord, axes), axes, keepdims)
    elif ord == np.inf:
        result = reduce_max(abs(x), axes, keepdims)
    else:
        result = reduce_sum(abs(x) ** ord, axes, keepdims) ** (1 / ord)
    return cast(result, x.dtype)


@operation
def bitcast(input: Any, type: Any) -> Any:
    """The same bits as another type. A narrower one adds a last axis, and a wider one takes it."""
    (x,), target = typed("bitcast", REALS, input), dtypes.as_dtype(type)
    if target._kind not in REALS:
        raise TypeError(f"bitcast gives real numbers, not {target}")
    if target.size != x.dtype.size:
        narrow, wide = sorted([x.dtype.size, target.size])
        shifts = operand(np.arange(0, 8 * wide, 8 * narrow, dtype=f"u{wide}"))
        bits = bitcast(x, f"u{x.dtype.size}")
        if target.size == narrow:
            x = cast(shapes.expand_dims(bits, -1) >> shifts, f"u{narrow}")
        else:
            fits = shapes.shape(x)[-1] == len(shifts)
            bits = checked(bits, fits, f"bitcast: the last axis must have {len(shifts)} values")
            x = reduce_sum(cast(bits, shifts.dtype) << shifts, -1)
    return pointwise("bitcast_convert", x, dtype=target)


@operation
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Any:
    def turned(x: Traced, turn: bool, adjoint: bool) -> Any:
        if turn and adjoint:
            raise ValueError("matmul takes a transpose or an adjoint of an operand, not both")
        x, turn = conjugated(x) if adjoint else x, turn or adjoint
        rank = len(x.shape)
        if rank < 2:
            raise ValueError(f"matmul takes matrices, not {x}")
        return shapes.transpose(x, [*range(rank - 2), rank - 1, rank - 2]) if turn else x

    x, y = map(
        turned, typed("matmul", NUMBERS, a, b), (transpose_a, transpose_b), (adjoint_a, adjoint_b)
    )
    if not x.shape[-1:].is_compatible_with(y.shape[-2:-1]):
        raise ValueError(f"matmul cannot multiply {x} by {y}")
    shape = broadcast_shape(x.shape[:-2], y.shape[:-2]) + [x.shape[-2], y.shape[-1]]
    return term("matmul", [x, y], shape, x.dtype)
