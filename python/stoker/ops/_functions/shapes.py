"""Making tensors, and changing their shapes."""

import builtins
import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker import _arrays
from stoker import _dtypes as dtypes
from stoker.ops._functions.elementwise import REALS, cast, conjugated, pointwise, select, typed
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Composite, Tensor, Traced
from stoker.ops._tracing.recording import apply_one, term
from stoker.ops._tracing.values import (
    alike,
    checked,
    is_traced,
    known_values,
    operand,
    operation,
    resolve_axis,
    stacked,
)


def integers(value: Any, what: str) -> Traced:
    """Sizes or positions, as int32 or int64. A list may mix both with Python's integers."""
    if isinstance(value, TensorShape):
        value = value.as_list()
    if isinstance(value, list | tuple | builtins.range):
        if any(item is None for item in value):
            raise TypeError(
                f"{what} cannot hold None: {value}; `shape(x)` gives sizes that are not fixed"
            )
        if is_traced(value):
            return stacked([cast(integers(item, what), dtypes.int64) for item in value], 0)
        value = _arrays.as_array(value) if len(value) else np.zeros(0, np.int32)
    tensor = operand(value)
    if not tensor.dtype.is_integer:
        raise TypeError(f"{what} must be integers, not {value!r}")
    return tensor if tensor.dtype in (dtypes.int32, dtypes.int64) else cast(tensor, dtypes.int64)


def fixed_integers(value: Any, what: str) -> list[int]:
    tensor = integers(value, what)
    known = [item for item in known_values(tensor) if item is not None]
    if len(known) != tensor.shape.num_elements():
        raise TypeError(f"{what} must be fixed when the function is traced, unlike {value}")
    return known


def described(dims: Traced) -> TensorShape:
    """What is known of the shape that `dims` will spell."""
    return TensorShape(known_values(dims) if dims.shape.is_fully_defined() else None)


@operation
def constant(value: Any, dtype: Any = None, shape: Any = None) -> Any:
    """Python's numbers become int32 and float32. A NumPy array is cast to any `dtype`."""
    if type(value) is np.ndarray and value.dtype.kind == "f" and dtype is not None:
        value = value.astype(dtypes.as_dtype(dtype).dtype)
    array = _arrays.as_array(value, None if dtype is None else dtypes.as_dtype(dtype))
    if shape is None:
        return operand(array)
    return fill(shape, array.reshape(())) if array.size == 1 else reshape(array, shape)


@operation
def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None) -> Any:
    if dtype is None and dtype_hint is not None:
        with contextlib.suppress(TypeError, ValueError):
            return operand(value, dtypes.as_dtype(dtype_hint))
    return operand(value, None if dtype is None else dtypes.as_dtype(dtype))


def is_tensor(x: Any) -> bool:
    """Whether it is traced, or came from an operation or an iterator."""
    return isinstance(x, Tensor | Composite) or hasattr(x, "numpy")


@operation
def identity(input: Any) -> Any:
    return input if isinstance(input, Composite) else operand(input)


@operation
def shape(input: Any, out_type: Any = dtypes.int32) -> Any:
    """The dimensions that a tensor has when the function runs."""
    dtype = dtypes.as_dtype(out_type)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"out_type must be int32 or int64, not {dtype}")
    if hasattr(input, "dense_shape"):
        return cast(input.dense_shape, dtype)
    tensor = operand(input)
    if tensor.shape.is_fully_defined():
        return operand(np.array(tensor.shape.as_list(), dtype.dtype))
    result = apply_one("shape", [tensor], [tensor.shape.rank], dtype, dtype=dtype._code)
    result._known = tuple(tensor.shape) if tensor.shape else None
    return result


@operation
def size(input: Any, out_type: Any = dtypes.int32) -> Any:
    dims = shape(input, dtypes.int32 if out_type == dtypes.int32 else dtypes.int64)
    return cast(term("reduce", [dims], (), dims.dtype, [1, False, True], 1), out_type)


@operation
def rank(input: Any) -> Any:
    return shape(shape(input))[0]


def checked_shape(x: Traced, shape: Any) -> Traced:
    merged = x.shape.merge_with(shape)
    if merged == x.shape:
        return x
    dims = np.array([-1 if size is None else size for size in merged], np.int64)
    return apply_one("check_shape", [x], merged, x.dtype, dims=dims)


def shaped_like(x: Traced, model: Traced, name: str) -> Traced:
    """The same tensor, where it has the shape of the model."""
    x = checked_shape(x, model.shape)
    if model.shape.is_fully_defined():
        return x
    return checked(x, shape(x) == shape(model), f"{name}: the shapes differ")


@operation
def ensure_shape(x: Any, shape: Any) -> Any:
    """States a tensor's shape. An element that has another is an error."""
    return checked_shape(operand(x), shape)


def _reshaped(tensor: Traced, target: tuple[int | None, ...]) -> list[int | None]:
    fixed = [size for size in target if size is not None and size != -1]
    if target.count(-1) > 1 or any(size < 0 for size in fixed):
        raise ValueError(f"reshape: {list(target)} is not a shape")
    total, part = tensor.shape.num_elements(), math.prod(fixed)
    if total is None or None in target:
        return [None if size == -1 else size for size in target]
    dims = [total // max(part, 1) if size == -1 else size for size in target]
    if TensorShape(dims).num_elements() != total:
        raise ValueError(f"reshape: {tensor} cannot take the shape {list(target)}")
    return dims


@operation
def reshape(tensor: Any, shape: Any) -> Any:
    """The same values in another shape, without a copy. One dimension may be -1."""
    x, dims = operand(tensor), integers(shape, "a shape")
    if dims.shape.rank not in (None, 1):
        raise ValueError(f"reshape: a shape is a vector, not {shape}")
    target = _reshaped(x, known_values(dims)) if dims.shape.is_fully_defined() else None
    result = apply_one("reshape", [x, dims], target, x.dtype)
    result._known = x._known if result.shape.rank in (0, 1) else None
    return result


def _rearranged(x: Traced, sources: Sequence[int]) -> Traced:
    dims = [x.shape[axis] for axis in sources]
    return apply_one("axes", [x], dims, x.dtype, sources=np.array(sources, np.int64))


@operation
def expand_dims(input: Any, axis: Any) -> Any:
    x, (at,) = operand(input), fixed_integers(axis, "axis")
    if not x.shape:
        before, after = ((), (...,)) if at >= 0 else ((...,), ())
        whole = (slice(None),) * (at if at >= 0 else -at - 1)
        return x[(*whole, None, *after) if at >= 0 else (*before, None, *whole)]
    at = resolve_axis(at, len(x.shape) + 1)
    dims = x.shape[:at] + [1] + x.shape[at:]
    if x._output.node.term_dtype:  # stays within the program
        result = term("expand", [x], dims, x.dtype, [at])
    else:
        sources = [*builtins.range(at), -1, *builtins.range(at, len(x.shape))]
        result = apply_one("axes", [x], dims, x.dtype, sources=sources)
    result._known = x._known if dims.rank == 1 else None
    return result


@operation
def squeeze(input: Any, axis: Any = None) -> Any:
    x = operand(input)
    axes = [] if axis is None else fixed_integers(axis, "axis")
    if not axes and not x.shape.is_fully_defined():
        dims = shape(x)
        return reshape(x, dims[dims != 1])
    gone = [resolve_axis(a, len(x.shape)) for a in axes] or [
        a for a, n in enumerate(x.shape) if n == 1
    ]
    if any(x.shape[a] not in (1, None) for a in gone):
        raise ValueError(f"squeeze cannot drop the axes {axes} of {x}")
    return _rearranged(x, [a for a in builtins.range(len(x.shape)) if a not in gone])


@operation
def transpose(a: Any, perm: Any = None, conjugate: bool = False) -> Any:
    x = conjugated(operand(a)) if conjugate else operand(a)
    if perm is None:
        return _rearranged(x, builtins.range(len(x.shape))[::-1])
    order = fixed_integers(perm, "perm")
    order = [resolve_axis(axis, len(order)) for axis in order]
    if len(set(order)) != len(order) or x.shape.rank not in (None, len(order)):
        raise ValueError(f"{order} does not order the axes of {x}")
    return _rearranged(checked_shape(x, [None] * len(order)), order)


@operation
def broadcast_to(input: Any, shape: Any) -> Any:
    x, dims = operand(input), integers(shape, "a shape")
    return apply_one("broadcast_to", [x, dims], described(dims), x.dtype)


@operation
def fill(dims: Any, value: Any) -> Any:
    return broadcast_to(checked_shape(operand(value), ()), dims)


def zero(dtype: dtypes.DType) -> Traced:
    return operand(b"" if dtype is dtypes.string else np.zeros((), dtype.dtype))


def _sizes(shape: Any) -> Any:
    """For zeros and ones alone, TensorFlow casts a list whose first tensor is a float."""
    tensors = [n for n in shape if isinstance(n, Tensor)] if isinstance(shape, list | tuple) else []
    if not tensors or not operand(tensors[0]).dtype.is_floating:
        return shape
    return [cast(n, dtypes.int32) if isinstance(n, Tensor) else n for n in shape]


@operation
def zeros(shape: Any, dtype: Any = dtypes.float32) -> Any:
    return fill(_sizes(shape), zero(dtypes.as_dtype(dtype)))


@operation
def ones(shape: Any, dtype: Any = dtypes.float32) -> Any:
    return fill(_sizes(shape), np.ones((), dtypes.as_dtype(dtype).dtype))


@operation
def zeros_like(input: Any, dtype: Any = None) -> Any:
    x = operand(input)
    return zeros(shape(x), x.dtype if dtype is None else dtype)


@operation
def ones_like(input: Any, dtype: Any = None) -> Any:
    x = operand(input)
    return ones(shape(x), x.dtype if dtype is None else dtype)


@operation
def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Any:
    """The type is the widest of the arguments', unless `dtype` says otherwise."""
    bounds = [operand(x) for x in ((0, start, delta) if limit is None else (start, limit, delta))]
    widest = max((x.dtype for x in bounds), key=lambda found: (found.is_floating, found.size))
    kind = widest if dtype is None else dtypes.as_dtype(dtype)
    if kind.is_floating:
        first, last, step = (cast(x, kind) for x in bounds)
        steps = (last - first) / step
        leads = (step != 0) & (steps >= 0)
        steps = pointwise("ceil", checked(steps, leads, "range: delta does not lead to the limit"))
        return first + cast(range(cast(steps, dtypes.int64)), kind) * step
    wide = dtypes.int32 if kind is dtypes.int32 else dtypes.int64
    triple = stacked([checked_shape(cast(x, wide), ()) for x in bounds], 0)
    fixed = [x for x in known_values(triple) if x is not None]
    length = len(builtins.range(*fixed)) if len(fixed) == 3 and fixed[2] else None
    return cast(apply_one("range", [triple], [length], wide), kind)


@operation
def linspace(start: Any, stop: Any, num: Any, axis: int = 0) -> Any:
    first, last = typed("linspace", REALS, start, stop)
    if first.dtype.is_integer:
        first, last = cast(first, dtypes.float64), cast(last, dtypes.float64)
    index, gaps = cast(range(num), first.dtype), cast(num, first.dtype) - 1
    if inner := (first + last).shape.rank:
        trailing = inner - resolve_axis(axis, inner + 1)
        index = reshape(index, [-1] + [1] * trailing)
        first, last = (
            expand_dims(broadcast_to(x, shape(first + last)), axis) for x in (first, last)
        )
    values = select(index == gaps, last, first + index * ((last - first) / gaps))
    return select(index == 0, first, values)


def _within_program(x: Traced) -> Traced:
    """Arithmetic that was reshaped, as a term, so that it can be computed straight into place."""
    node = x._output.node
    if node.op != "reshape" or node.term_dtype or not node.operands[0].node.term_dtype:
        return x
    source = Traced(TensorSpec(None, x.dtype), node.operands[0])
    dims = pointwise("convert", Traced(TensorSpec([x.shape.rank]), node.operands[1]), dtype="int64")
    carrier = zeros(concat([reshape(dims + 1, [-1]), [0]], 0), dtypes.bool)  # see formula.c
    return term("reshape", [source, carrier], x.shape, x.dtype)


@operation
def concat(values: Any, axis: Any) -> Any:
    parts = alike(values if isinstance(values, list | tuple) else [values])
    (at,) = fixed_integers(axis, "axis")
    if len(parts) == 1:
        return parts[0]
    dims = next((part.shape for part in parts if part.shape), TensorShape(None))
    if dims:
        at = resolve_axis(at, len(dims))
        lengths = [part.shape[at] for part in parts]
        dims = dims[:at] + [None] + dims[at + 1 :]
        for part in parts:
            dims = dims.merge_with(part.shape[:at] + [None] + part.shape[at + 1 :])
        dims = dims[:at] + [None if None in lengths else sum(lengths)] + dims[at + 1 :]
    if dims and at > 0:  # along the first axis, lengths mostly vary, and each would take a program
        fused = [_within_program(part) for part in parts]
        if any(part._output.node.term_dtype for part in fused):
            return term("concat", fused, dims, parts[0].dtype, [at])
    result = apply_one("concat", parts, dims, parts[0].dtype, axis=at)
    if dims.rank == 1 and (dims[0] or 65) <= 64 and result.dtype.is_integer:
        result._known = tuple(x for part in parts for x in known_values(part))
    return result


@operation
def stack(values: Any, axis: int = 0) -> Any:
    if isinstance(values, Tensor):
        if axis:
            raise TypeError("stack takes a list of tensors; unstack makes one")
        return operand(values)
    rows = list(values)
    return stacked(alike(rows), axis) if rows or axis else operand(np.zeros(0, np.float32))


@operation
def tile(input: Any, multiples: Any) -> Any:
    x, times = operand(input), integers(multiples, "multiples")
    factors = described(times).merge_with([None] * len(x.shape) if x.shape else None)
    dims = [
        None if None in (n, x.shape[a]) else n * x.shape[a] for a, n in enumerate(factors or ())
    ]
    return apply_one("tile", [x, times], dims if factors else None, x.dtype)


@operation
def pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Any:
    modes = ("CONSTANT", "SYMMETRIC", "REFLECT")  # as in movement.c
    if mode.upper() not in modes:
        raise ValueError(f"mode must be one of {', '.join(modes)}, not {mode!r}")
    x = operand(tensor)
    if isinstance(paddings, list | tuple) and all(isinstance(p, list | tuple) for p in paddings):
        if any(len(pair) != 2 for pair in paddings):
            raise ValueError(f"paddings needs two amounts for each axis, unlike {paddings}")
        paddings = [amount for pair in paddings for amount in pair]
    else:
        paddings = checked_shape(integers(paddings, "paddings"), [None, 2])
    amounts = reshape(integers(paddings, "paddings"), [-1])
    known = described(amounts).merge_with([None] * 2 * len(x.shape) if x.shape else None)
    triples = [
        (x.shape[a], *known[2 * a : 2 * a + 2]) for a in builtins.range((known.rank or 0) // 2)
    ]
    dims = [None if None in triple else sum(triple) for triple in triples] if known else None
    is_default = isinstance(constant_values, int) and not constant_values
    value = zero(x.dtype) if is_default else operand(constant_values, x.dtype)
    return apply_one("pad", [x, value, amounts], dims, x.dtype, mode=modes.index(mode.upper()))


@operation
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
) -> Any:
    """An index outside [0, depth) gives only `off_value`."""
    x = integers(indices, "indices")
    given = [value for value in (on_value, off_value) if value is not None]
    kinds = {operand(value).dtype for value in given or [1.0]}
    if dtype is None and len(kinds) > 1:
        raise TypeError(f"on_value and off_value differ in type: {on_value!r} and {off_value!r}")
    kind = kinds.pop() if dtype is None else dtypes.as_dtype(dtype)
    at = -1 if axis is None else axis
    trailing = 0 if at == -1 else len(x.shape) - resolve_axis(at, len(x.shape) + 1)
    classes = reshape(range(cast(depth, x.dtype)), [-1] + [1] * trailing)
    hits = expand_dims(x, at) == classes
    if not given:
        return cast(hits, kind)
    on, off = (
        operand(a if a is not None else b, kind) for a, b in ((on_value, True), (off_value, False))
    )
    return select(hits, on, off)


@operation
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool) -> Any:
    x = integers(lengths, "lengths")
    if maxlen is None:
        maxlen = term("reduce", [x], (), x.dtype, [3, False, True], 0)
    return cast(range(cast(maxlen, x.dtype)) < expand_dims(x, -1), dtype)


@operation
def eye(
    num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = dtypes.float32
) -> Any:
    one = one_hot(range(num_rows), num_rows if num_columns is None else num_columns, dtype=dtype)
    if batch_shape is None:
        return one
    batch = cast(integers(batch_shape, "batch_shape"), dtypes.int32)
    return broadcast_to(one, concat([batch, shape(one)], 0))


@operation
def meshgrid(*args: Any, indexing: str = "xy") -> list[Any]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be xy or ij, not {indexing!r}")
    axes = list(builtins.range(len(args)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        reshape(x, [-1 if a == axis else 1 for a in sorted(axes)])
        for x, axis in zip(alike(args) if args else (), axes, strict=True)
    ]
    dims = [shape(lines[axis])[a] for a, axis in enumerate(axes)]
    return [broadcast_to(line, dims) for line in lines]
