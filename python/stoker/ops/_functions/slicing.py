"""Taking parts of tensors."""

import builtins
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._functions import control, shapes
from stoker.ops._functions.elementwise import cast, select
from stoker.ops._functions.shapes import fixed_integers, integers
from stoker.ops._spec import TensorShape
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import (
    distinct_axes,
    known_values,
    operand,
    operation,
    required,
    resolve_axis,
)

_RANGE, _INDEX, _WINDOW, _NEW_AXIS, _ELLIPSIS = range(5)  # as in movement.c
_FAR = 2**62
_Entry = tuple[int, Any, Any, int]  # kind, two bounds, step


def _length(entry: _Entry, size: int | None) -> int | None:
    kind, start, end, step = entry
    if kind == _WINDOW and end != -1:
        return end  # type: ignore[no-any-return]
    if size is None or start is None or end is None:
        return None
    return len(range(size)[start : None if kind == _WINDOW else end : step])


def _sliced_shape(x: Traced, entries: Sequence[_Entry]) -> TensorShape:
    if not x.shape:
        return x.shape
    sizes = x.shape.as_list()
    spare = len(sizes) - sum(kind not in (_NEW_AXIS, _ELLIPSIS) for kind, *_ in entries)
    if spare < 0:
        raise IndexError(f"too many indices for {x}")
    dims: list[int | None] = []
    for entry in entries:
        kind, start = entry[:2]
        if kind == _NEW_AXIS:
            dims.append(1)
        elif kind == _ELLIPSIS:
            dims, sizes, spare = dims + sizes[:spare], sizes[spare:], 0
        elif kind != _INDEX:
            dims.append(_length(entry, sizes.pop(0)))
        elif (size := sizes.pop(0)) is not None and start is not None and not -size <= start < size:
            raise IndexError(f"index {start} is outside {x}")
    return TensorShape(dims + sizes)


def _sliced(x: Traced, entries: Sequence[_Entry]) -> Traced:
    bounds = integers([bound for entry in entries for bound in entry[1:3]], "indices")
    if bounds.shape.rank != 1:
        raise TypeError("an index or bound must be one integer; gather takes several")
    known = known_values(bounds)
    fixed = [
        (kind, known[2 * i], known[2 * i + 1], step) for i, (kind, _, _, step) in enumerate(entries)
    ]
    kinds, steps = (np.array([entry[i] for entry in entries], np.int64) for i in (0, 3))
    result = apply_one(
        "slice", [x, bounds], _sliced_shape(x, fixed), x.dtype, kinds=kinds, steps=steps
    )
    if x._known and x.shape.rank == len(fixed) == 1 and None not in known and kinds[0] <= _INDEX:
        _, start, end, step = fixed[0]
        values = x._known[start:end:step] if kinds[0] == _RANGE else (x._known[start or 0],)
        if None not in values:
            return operand(np.array(values, x.dtype.dtype).reshape(result.shape.as_list()))
        result._known = values
    return result


def _entry(key: Any) -> _Entry:
    if key is None or key is ...:
        return _NEW_AXIS if key is None else _ELLIPSIS, 0, 0, 1
    if not isinstance(key, builtins.slice):
        if operand(key).shape.rank:
            raise TypeError(f"an index must be one integer, not {key!r}; gather takes several")
        return _INDEX, key, 0, 1
    (step,) = fixed_integers(1 if key.step is None else key.step, "a step")
    if not step:
        raise ValueError("a step cannot be 0")
    edge = _FAR if step > 0 else -_FAR
    return (
        _RANGE,
        -edge if key.start is None else key.start,
        edge if key.stop is None else key.stop,
        step,
    )


@operation
def index(tensor: Any, key: Any) -> Any:
    """`tensor[key]`."""
    x = operand(tensor)
    if isinstance(key, Traced | np.ndarray | list) and operand(key).dtype is dtypes.bool:
        return boolean_mask(x, key)
    parts = key if isinstance(key, tuple) else (key,)
    for at, part in enumerate(parts):
        if isinstance(step := getattr(part, "step", None), Traced) and None in known_values(step):
            return _with_traced_step(x, parts, at)
    return _sliced(x, [_entry(part) for part in parts])


def _with_traced_step(x: Traced, parts: tuple[Any, ...], at: int) -> Any:
    """Takes every value in the step's direction, and then picks among them."""
    before, part, after = parts[:at], parts[at], parts[at + 1 :]

    def every(direction: int) -> Any:
        return x[(*before, builtins.slice(part.start, part.stop, direction), *after)]

    def axes(keys: tuple[Any, ...]) -> int:
        return sum(key is None or isinstance(key, builtins.slice) for key in keys)

    axis = -1 - axes(after) if any(key is ... for key in before) else axes(before)
    whole = control.cond(part.step > 0, lambda: every(1), lambda: every(-1))
    return gather(whole, shapes.range(0, shapes.shape(whole)[axis], abs(part.step)), axis=axis)


@operation
def slice(input_: Any, begin: Any, size: Any) -> Any:
    """`size` values from `begin` on along each axis, or for -1 all the rest."""
    x, starts, sizes = operand(input_), integers(begin, "begin"), integers(size, "size")
    rank = x.shape.rank or starts.shape[0] or len(sizes)
    starts, sizes = (shapes.checked_shape(vector, [rank]) for vector in (starts, sizes))
    return _sliced(x, [(_WINDOW, starts[axis], sizes[axis], 1) for axis in range(rank)])


def along(x: Traced, axis: int, entry: _Entry) -> Traced:
    whole = _entry(builtins.slice(None))
    if axis >= 0:
        return _sliced(x, [*[whole] * axis, entry])
    return _sliced(x, [_entry(...), entry, *[whole] * (-axis - 1)])


def window(x: Traced, axis: int, start: Any, size: Any) -> Traced:
    return along(x, axis, (_WINDOW, start, size, 1))


@operation
def reverse(tensor: Any, axis: Any) -> Any:
    x = operand(tensor)
    for at in distinct_axes(fixed_integers(axis, "axis"), x.shape.rank):
        x = along(x, at, _entry(builtins.slice(None, None, -1)))
    return x


@operation
def unstack(value: Any, num: int | None = None, axis: int = 0) -> list[Any]:
    x = operand(value)
    count = x.shape[axis] if num is None else num
    if count is None:
        raise ValueError(f"unstack needs `num`, since axis {axis} of {x} has no fixed size")
    if x.shape[axis] != count:
        x = required(
            x, shapes.shape(x)[axis] == count, f"unstack: the axis does not have {count} values"
        )
    return [along(x, axis, _entry(i)) for i in range(count)]


def _or_rest(size: Traced, rest: Traced) -> Traced:
    (known,) = known_values(size)
    if known is None:
        return select(size == -1, rest, size)
    return rest if known == -1 else size


@operation
def split(value: Any, num_or_size_splits: Any, axis: int = 0, num: int | None = None) -> list[Any]:
    """Into a number of equal parts, or parts of given sizes, of which one may be -1."""
    x, parts = operand(value), integers(num_or_size_splits, "num_or_size_splits")
    total = shapes.shape(x, dtypes.int64)[axis]
    if parts.shape.rank == 0:
        (count,) = fixed_integers(parts, "the number of parts")
        if count < 1:
            raise ValueError(f"cannot split into {count} parts")
        sizes = [total // count] * count
    else:
        given = [cast(size, dtypes.int64) for size in unstack(parts, num)]
        rest = total - sum(given) - 1
        sizes = [_or_rest(size, rest) for size in given]
    adds_up = sum(sizes) == total
    if not adds_up._output.node.closed:
        x = required(x, adds_up, "split: the parts do not add up to the axis")
    elif not adds_up:
        raise ValueError(f"cannot split axis {axis} of {x} into {num_or_size_splits}")
    return [window(x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@operation
def gather(
    params: Any, indices: Any, validate_indices: None = None, axis: Any = None, batch_dims: int = 0
) -> Any:
    """An index outside the axis is always an error."""
    x, picks = operand(params), integers(indices, "indices")
    shared = batch_dims + len(picks.shape) if batch_dims < 0 else batch_dims
    (at,) = fixed_integers(shared if axis is None else axis, "axis")
    at = resolve_axis(at, len(x.shape)) if x.shape else at
    dims = x.shape[:at] + picks.shape[shared:] + x.shape[at + 1 :]
    return apply_one("gather", [x, picks], dims, x.dtype, axis=at, batch_dims=shared)


@operation
def gather_nd(params: Any, indices: Any, batch_dims: int = 0) -> Any:
    x, picks = operand(params), integers(indices, "indices")
    depth = picks.shape[-1]
    dims = None if depth is None else picks.shape[:-1] + x.shape[batch_dims + depth :]
    return apply_one(
        "gather", [x, picks], dims, x.dtype, axis=batch_dims, batch_dims=batch_dims, vectors=True
    )


@operation
def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any) -> Any:
    x = operand(tensor)
    operands = [x, integers(indices, "indices"), operand(updates, x.dtype)]
    return apply_one("scatter", operands, x.shape, x.dtype)


@operation
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where the condition holds and `y` elsewhere; without them, the indices where it holds."""
    if (x is None) != (y is None):
        raise ValueError("where takes both x and y, or neither")
    if x is not None:
        return select(condition, x, y)
    flags = cast(condition, dtypes.bool)
    if flags.shape.rank == 0:
        raise ValueError("where cannot give the indices of a scalar")
    return apply_one("nonzero", [flags], [None, flags.shape.rank], dtypes.int64)


@operation
def boolean_mask(tensor: Any, mask: Any, axis: int | None = None) -> Any:
    x, flags, at = operand(tensor), operand(mask, dtypes.bool), operator.index(axis or 0)
    end = at + len(flags.shape)
    if end == at or at < 0:
        raise ValueError("a mask cannot be a scalar, nor its axis negative")
    fits = shapes.shape(x)[at:end] == shapes.shape(flags)
    picks = where(required(flags, fits, "boolean_mask: the mask's shape differs from the tensor's"))
    dims = x.shape[:at] + [None] + x.shape[end:]
    return apply_one("gather", [x, picks], dims, x.dtype, axis=at, vectors=True)


@operation
def repeat(input: Any, repeats: Any, axis: int | None = None) -> Any:
    x = operand(input)
    x = shapes.reshape(x, [-1]) if axis is None or x.shape.rank == 0 else x
    length, times = shapes.shape(x)[axis or 0], cast(integers(repeats, "repeats"), dtypes.int32)
    if times.shape.rank == 0:
        return gather(
            x, shapes.range(length * times) // select(times == 0, 1, times), axis=axis or 0
        )
    return gather(
        x, where(shapes.sequence_mask(shapes.broadcast_to(times, [length])))[:, 0], axis=axis or 0
    )


@operation
def roll(input: Any, shift: Any, axis: Any) -> Any:
    x, shifts = operand(input), shapes.reshape(integers(shift, "shift"), [-1])
    for amount, at in zip(shifts, fixed_integers(axis, "axis"), strict=True):
        length = shapes.shape(x, amount.dtype)[at]
        x = gather(x, (shapes.range(length) - amount) % select(length == 0, 1, length), axis=at)
    return x
