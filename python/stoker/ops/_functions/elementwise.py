"""Broadcasting, types, and the terms that all arithmetic is made of."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._spec import TensorShape
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one, term
from stoker.ops._tracing.values import alike, operand, operation

# Sets of NumPy's kinds.
FLOATS, INEXACT, INTEGERS, REALS, NUMBERS = "f", "fc", "iu", "iuf", "iufc"
_DIRECTIONS = ("==", "!=", ">=", ">", "<=", "<")  # as stk_comparison


def typed(name: str, kinds: str, *values: Any) -> list[Traced]:
    """The operands of `name`, which must share a type of one of these kinds."""
    try:
        tensors = alike(values)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    if tensors[0].dtype._kind not in kinds:
        raise TypeError(f"{name} does not apply to {tensors[0].dtype}; convert it with cast")
    return tensors


def broadcast_shape(*shapes: TensorShape) -> TensorShape:
    if not all(shapes):
        return TensorShape(None)
    dims = []
    for sizes in itertools.zip_longest(*(shape.as_list()[::-1] for shape in shapes), fillvalue=1):
        fixed = set(sizes) - {1, None}
        if len(fixed) > 1:
            raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not fit together")
        dims.append(fixed.pop() if fixed else None if None in sizes else 1)
    return TensorShape(dims[::-1])


def pointwise(
    name: str, *operands: Traced, dtype: Any = None, numbers: Sequence[int] = ()
) -> Traced:
    shape = broadcast_shape(*(tensor.shape for tensor in operands))
    result = operands[-1].dtype if dtype is None else dtypes.as_dtype(dtype)
    return term(name, operands, shape, result, numbers)


def compare(direction: str, x: Traced, y: Traced) -> Traced:
    return pointwise("compare", x, y, dtype=dtypes.bool, numbers=[_DIRECTIONS.index(direction)])


def _part(name: str, x: Traced) -> Traced:
    return pointwise(name, x, dtype=x.dtype.real_dtype)


def conjugated(x: Traced) -> Traced:
    if not x.dtype.is_complex:
        return x
    return pointwise("complex", _part("real", x), -_part("imag", x), dtype=x.dtype)


def squared_magnitude(x: Traced) -> Any:
    """Of a real type."""
    return _part("real", x * conjugated(x)) if x.dtype.is_complex else x * x


def broadcast_together(*tensors: Traced) -> list[Traced]:
    """For values that the compiler does not take."""
    blanks = [
        apply_one("broadcast_to", [operand(False), _dims_of(x)], x.shape, bool) for x in tensors
    ]
    whole = blanks[0]
    for blank in blanks[1:]:
        whole |= blank
    return [apply_one("broadcast_to", [x, _dims_of(whole)], whole.shape, x.dtype) for x in tensors]


def _dims_of(tensor: Traced) -> Traced:
    return apply_one("shape", [tensor], [tensor.shape.rank], dtypes.int32)


def strings_equal(x: Traced, y: Traced) -> Traced:
    if x.shape.rank == 0:
        x, y = y, x
    if y.shape.rank != 0:
        x, y = broadcast_together(x, y)
    return apply_one("equal_strings", [x, y], x.shape, dtypes.bool)


def select(condition: Any, x: Any, y: Any) -> Traced:
    x, y = alike([x, y])
    condition = operand(condition, dtypes.bool)
    if x.dtype is not dtypes.string:
        return pointwise("select", condition, x, y)
    # Picks from both operands laid end to end.
    condition, x, y = broadcast_together(condition, x, y)
    flat = [apply_one("reshape", [z, operand([-1])], [None], z.dtype) for z in (condition, y, x)]
    count = _dims_of(flat[0])
    places = term("positions", flat[:1], [None], dtypes.int32, [0]) + cast(flat[0], "int32") * count
    picked = apply_one(
        "gather", [apply_one("concat", flat[1:], [None], x.dtype), places], [None], x.dtype
    )
    return apply_one("reshape", [picked, _dims_of(x)], x.shape, x.dtype)


@operation
def cast(x: Any, dtype: Any) -> Any:
    """Floats lose their fraction on the way to integers, and stop at the type's limits."""
    target = dtypes.as_dtype(dtype)
    if hasattr(x, "_cast"):
        return x._cast(target)
    tensor = operand(x)
    if tensor.dtype is target:
        return tensor
    if dtypes.string in (target, tensor.dtype):
        raise TypeError(f"cannot cast {tensor} to {target}; see strings.to_number and decode_raw")
    result = pointwise("convert", tensor, dtype=target)
    if target.is_integer and target.size >= tensor.dtype.size and not target.is_unsigned:
        result._known = tensor._known
    return result


@operation
def saturate_cast(value: Any, dtype: Any) -> Any:
    """Values beyond the new type's range become its limits."""
    (x,), target = typed("saturate_cast", REALS, value), dtypes.as_dtype(dtype)
    if x.dtype.is_integer or target.is_floating:
        if float(x.dtype.min) < float(target.min):
            x = pointwise("maximum", x, operand(np.array(target.min).astype(x.dtype)))
        if float(x.dtype.max) > float(target.max):
            x = pointwise("minimum", x, operand(np.array(target.max).astype(x.dtype)))
    return cast(x, target)


@operation
def complex(real: Any, imag: Any) -> Any:
    parts = typed("complex", FLOATS, real, imag)
    if parts[0].dtype.size < 4:
        raise TypeError(f"complex takes float32 or float64, not {parts[0].dtype}")
    return pointwise("complex", *parts, dtype=f"complex{16 * parts[0].dtype.size}")
