"""Arithmetic along axes."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker import dtypes
from stoker.ops import _shapes, _slicing
from stoker.ops._elementwise import (
    FLOATS,
    NUMBERS,
    REALS,
    broadcast_shape,
    cast,
    pointwise,
    select,
    typed,
)
from stoker.ops._spec import TensorShape
from stoker.ops._tensor import Traced
from stoker.ops._trace import operand, operation, required, resolve_axis, term

_COMBINERS = ("sum", "prod", "min", "max", "all", "any")  # as in formula.c


def _identity(combiner: str, dtype: dtypes.DType) -> Any:
    if combiner == "min":
        return np.inf if dtype.is_floating else dtype.max
    if combiner == "max":
        return -np.inf if dtype.is_floating else dtype.min
    return combiner in ("prod", "all")


def _reduce(combiner: str, x: Traced, axis: Any, keepdims: bool) -> Traced:
    if x.dtype is dtypes.float16:
        return operand(cast(_reduce(combiner, cast(x, dtypes.float32), axis, keepdims), x.dtype))
    axes = [] if axis is None else _shapes.fixed_integers(axis, "axis")
    shape = TensorShape([] if axis is None and not keepdims else None)
    if x.shape:
        rank = len(x.shape)
        gone = range(rank) if axis is None else [resolve_axis(a, rank) for a in axes]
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
        count = _shapes.size(x, dtypes.int64)
    else:
        dims = _shapes.shape(x, dtypes.int64)
        count = math.prod((dims[a] for a in _shapes.fixed_integers(axis, "axis")), start=1)
    total = reduce_sum(cast(x, wide), axis, keepdims)
    return cast(pointwise("divide", total, cast(count, wide)), x.dtype)


@operation
def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    (x,) = typed("reduce_variance", FLOATS, input_tensor)
    return reduce_mean((x - reduce_mean(x, axis, True)) ** 2, axis, keepdims)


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
    x = cast(x, dtypes.uint8) if x.dtype.is_bool else x
    (along,) = _shapes.fixed_integers(0 if axis is None else axis, "axis")
    if not x.shape[along]:
        x = required(x, _shapes.shape(x)[along] > 0, f"arg{combiner} of an empty axis")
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
        if reverse:
            return _slicing.reverse(run(_slicing.reverse(x, [axis]), axis, exclusive), [axis])
        identity, shape = _identity(combiner, x.dtype), x.shape
        if exclusive:
            along = resolve_axis(axis, len(shape))
            amounts = [[int(a == along), 0] for a in range(len(shape))]
            x = _shapes.pad(x, amounts, constant_values=identity)[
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
    x = _shapes.transpose(x, order)
    ordered = _slicing.gather(x, argsort(x, -1, direction), batch_dims=len(order) - 1)
    return _shapes.transpose(ordered, order)


class TopK(NamedTuple):
    values: Any
    indices: Any


@operation
def top_k(input: Any, k: Any = 1, sorted: bool = True) -> TopK:
    """The largest values along the last axis, always in descending order."""
    x = operand(input)
    indices = argsort(x, -1, "DESCENDING")
    indices = required(
        indices, _shapes.shape(x)[-1] >= cast(k, dtypes.int32), "top_k: k is too large"
    )[..., :k]
    return TopK(_slicing.gather(x, indices, batch_dims=len(x.shape) - 1), indices)


@operation
def softmax(logits: Any, axis: int | None = None) -> Any:
    (x,), along = typed("softmax", FLOATS, logits), -1 if axis is None else axis
    powers = pointwise("exponential", x - reduce_max(x, along, True))
    return powers / reduce_sum(powers, along, True)


@operation
def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12) -> Any:
    (x,) = typed("l2_normalize", FLOATS, x)
    squares = pointwise("maximum", reduce_sum(x * x, axis, True), operand(epsilon, x.dtype))
    return x * pointwise("rsqrt", squares)


@operation
def norm(
    tensor: Any, ord: Any = "euclidean", axis: int | None = None, keepdims: bool = False
) -> Any:
    """Of vectors: along one axis, or of all values."""
    (x,) = typed("norm", FLOATS, tensor)
    along = None if axis is None else operator.index(axis)
    if ord in ("euclidean", 2):
        return pointwise("sqrt", reduce_sum(x * x, along, keepdims))
    if ord == np.inf:
        return reduce_max(abs(x), along, keepdims)
    return reduce_sum(abs(x) ** ord, along, keepdims) ** (1 / ord)


@operation
def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    def turned(x: Traced, turn: bool) -> Any:
        rank = len(x.shape)
        if rank < 2:
            raise ValueError(f"matmul takes matrices, not {x}")
        return _shapes.transpose(x, [*range(rank - 2), rank - 1, rank - 2]) if turn else x

    x, y = map(turned, typed("matmul", NUMBERS, a, b), (transpose_a, transpose_b))
    if not x.shape[-1:].is_compatible_with(y.shape[-2:-1]):
        raise ValueError(f"matmul cannot multiply {x} by {y}")
    shape = broadcast_shape(x.shape[:-2], y.shape[:-2]) + [x.shape[-2], y.shape[-1]]
    return term("matmul", [x, y], shape, x.dtype)
