"""Joining, picking from and reducing ragged tensors. Each of these takes dense tensors too."""

from collections.abc import Sequence
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops._boxes.ragged import RaggedTensor, length_of, take
from stoker.ops._functions import reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import cast
from stoker.ops._tracing.values import checked, distinct_axes, operand, resolve_axis


def _wide(value: Any) -> Any:
    return cast(value, dtypes.int64)


def as_ragged(x: Any) -> Any:
    return x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)


def _tensors(values: Sequence[Any]) -> list[Any]:
    dtype = next((x.dtype for x in values if isinstance(x, RaggedTensor)), None)
    parts = [x if isinstance(x, RaggedTensor) else operand(x, dtype) for x in values]
    if len({len(x.shape) for x in parts}) != 1:
        raise ValueError(f"expected tensors of one rank, found {parts}")
    return parts


def concat(values: Sequence[Any], axis: int, uneven: bool = False) -> Any:
    """With `uneven`, dense tensors may differ in all their sizes."""
    parts = _tensors(values)
    rank = len(parts[0].shape)
    if rank == 1 or not (uneven or any(isinstance(x, RaggedTensor) for x in parts)):
        return shapes.concat(parts, axis)
    at, parts = resolve_axis(axis, rank), list(map(as_ragged, parts))
    lengths = [_wide(x.row_lengths()) for x in parts]
    joined = concat([x.values for x in parts], at - 1 if at > 1 else 0, uneven)
    if at == 0:
        return RaggedTensor.from_row_lengths(joined, shapes.concat(lengths, 0))
    table = shapes.stack(lengths, 1)
    if at > 1:
        same = table == table[:, :1]
        return RaggedTensor.from_row_lengths(joined, checked(table[:, 0], same, "the rows differ"))
    order = reductions.argsort(shapes.concat([_wide(x.value_rowids()) for x in parts], 0))
    return RaggedTensor.from_row_lengths(take(joined, order), reductions.reduce_sum(table, 1))


def expand_dims(input: Any, axis: int) -> Any:
    x = input if isinstance(input, RaggedTensor) else operand(input)
    at = resolve_axis(axis, len(x.shape) + 1)
    if isinstance(x, RaggedTensor) and at > 1:
        return x.with_values(expand_dims(x.values, at - 1))
    return x[(*[slice(None)] * at, None)]


def stack(values: Sequence[Any], axis: int = 0) -> Any:
    parts = _tensors(values)
    if len(parts[0].shape) <= (axis in (1, -1)):
        return shapes.stack(parts, axis)
    stacked = concat([expand_dims(x, axis) for x in parts], axis, uneven=True)
    are_vectors = len(parts[0].shape) == 1  # whose splits TensorFlow makes int32
    return stacked.with_row_splits_dtype(dtypes.int32) if are_vectors else stacked


def gather(
    params: Any, indices: Any, validate_indices: None = None, axis: Any = None, batch_dims: int = 0
) -> Any:
    if batch_dims == 1 and axis in (None, 1):
        x, picks = as_ragged(params), as_ragged(indices)
        ids, places = picks.value_rowids(), _wide(picks.values)
        fits = (places >= 0) & (places < _wide(slicing.gather(x.row_lengths(), ids)))
        places = checked(operand(places), fits, "gather: an index is outside its row")
        return picks.with_values(
            take(x.values, places + _wide(slicing.gather(x.row_starts(), ids)))
        )
    if axis or batch_dims:
        raise ValueError("a ragged gather takes whole rows, or has batch_dims=1")
    if isinstance(indices, RaggedTensor):
        return indices.with_flat_values(gather(params, indices.flat_values))
    picks = shapes.integers(indices, "indices")
    if not isinstance(params, RaggedTensor):
        return slicing.gather(params, picks)
    if len(picks.shape) > 1:
        return gather(params, RaggedTensor.from_tensor(picks))
    return take(params, picks) if len(picks.shape) else take(params, picks[None])[0]


def boolean_mask(data: Any, mask: Any) -> Any:
    """Keeps the axes of the mask, and drops values along the last of them."""
    flags: Any = mask if isinstance(mask, RaggedTensor) else operand(mask, dtypes.bool)
    if not len(flags.shape):
        raise ValueError("a mask cannot be a scalar")
    if len(flags.shape) == 1:
        fits = length_of(data) == length_of(flags)
        return take(data, slicing.where(checked(flags, fits, "the mask's shape differs"))[:, 0])
    x, flags = as_ragged(data), as_ragged(flags)
    same = reductions.reduce_all(shapes.stack([_wide(x.row_splits)]) == _wide(flags.row_splits))
    kept = boolean_mask(x.values, flags.values)
    lengths = x.row_lengths() if len(flags.shape) > 2 else reduce("sum", _wide(flags), 1)
    lengths = checked(operand(lengths), same, "the mask's shape differs")
    return RaggedTensor.from_row_lengths(kept, lengths)


def _by_segment(combiner: str, x: Any, ids: Any, count: Any) -> Any:
    """Ragged rows of one segment are combined value by value, as far as the longest reaches."""
    if not isinstance(x, RaggedTensor):
        return segments.combined(combiner, x, ids, count)
    lengths = segments.combined("max", _wide(x.row_lengths()), ids, count, empty=0)
    splits, rows = segments.splits_of(lengths), x.value_rowids()
    within = shapes.range(length_of(x.values)) - _wide(slicing.gather(x.row_splits, rows))
    places = slicing.gather(splits, slicing.gather(ids, rows)) + within
    return RaggedTensor.from_row_splits(_by_segment(combiner, x.values, places, splits[-1]), splits)


def _along(combiner: str, x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return getattr(reductions, f"reduce_{combiner}")(x, axis)
    if axis > 1:
        return x.with_values(_along(combiner, x.values, axis - 1))
    if axis == 1:
        return _by_segment(combiner, x.values, x.value_rowids(), x.nrows())
    return _by_segment(combiner, x, shapes.zeros([x.nrows()], dtypes.int64), 1)[0]


def reduce(combiner: str, input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x, rank = input_tensor, len(input_tensor.shape)
    if combiner == "mean":
        ones = x.with_flat_values(shapes.ones_like(x.flat_values))
        return reduce("sum", x, axis, keepdims) / reduce("sum", ones, axis, keepdims)
    if combiner in ("all", "any"):
        flags = x.with_flat_values(operand(x.flat_values, dtypes.bool))
        found = reduce("sum", _wide(~flags if combiner == "all" else flags), axis, keepdims)
        return found == 0 if combiner == "all" else found > 0
    if axis is None:
        total = getattr(reductions, f"reduce_{combiner}")(x.flat_values)
        return total[(None,) * rank] if keepdims else total
    for at in sorted(distinct_axes(shapes.fixed_integers(axis, "axis"), rank), reverse=True):
        x = _along(combiner, x, at)
        x = expand_dims(x, at) if keepdims else x
    return x
