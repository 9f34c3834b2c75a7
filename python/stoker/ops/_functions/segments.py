"""Bringing together the values that have one key or index."""

from typing import Any, NamedTuple

from stoker import _dtypes as dtypes
from stoker.ops._functions import reductions, shapes, slicing
from stoker.ops._functions.elementwise import REALS, cast, pointwise, select, typed
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import checked, known_values, operand, operation


@operation
def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    """A row whose id is negative is left out."""
    (x,), ids = typed("unsorted_segment_sum", REALS, data), shapes.integers(segment_ids, "ids")
    count = shapes.checked_shape(shapes.integers(num_segments, "num_segments"), ())
    wide = dtypes.int64 if x.dtype.is_integer else dtypes.float32 if x.dtype.size < 4 else x.dtype
    dims = known_values(count) + x.shape[len(ids.shape) :]
    return cast(apply_one("segment_sum", [cast(x, wide), ids, count], dims, wide), x.dtype)


@operation
def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    totals = unsorted_segment_sum(data, segment_ids, num_segments)
    counts = unsorted_segment_sum(shapes.ones_like(data), segment_ids, num_segments)
    return totals / select(counts == 0, 1, counts)


def _count_of(ids: Any) -> Any:
    """One more than the largest, or 0."""
    return reductions.reduce_max(shapes.concat([shapes.reshape(ids, [-1]), [-1]], 0)) + 1


@operation
def segment_sum(data: Any, segment_ids: Any) -> Any:
    ids = shapes.checked_shape(shapes.integers(segment_ids, "segment_ids"), [None])
    rises = ids >= shapes.concat([[0], ids], 0)[:-1]
    return unsorted_segment_sum(data, checked(ids, rises, "the ids must be sorted"), _count_of(ids))


@operation
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
) -> Any:
    x = cast(shapes.integers(arr, "arr"), dtypes.int32)
    x, count = checked(x, x >= 0, "bincount: a value is negative"), _count_of(x)
    for bound, limit in (("maximum", minlength), ("minimum", maxlength)):
        count = count if limit is None else pointwise(bound, count, cast(limit, x.dtype))
    amounts = shapes.ones_like(x, dtype) if weights is None else weights
    return unsorted_segment_sum(amounts, select(x < count, x, -1), count)


@operation
def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32
) -> Any:
    """Values outside the range count for the first or the last bin."""
    x, bounds = (cast(z, dtypes.float64) for z in typed("histogram", REALS, values, value_range))
    low, high = slicing.unstack(bounds, 2)
    count = cast(nbins, x.dtype)
    x = checked(x, (low < high) & (count > 0), "histogram_fixed_width: there are no bins")
    place = (checked(x, x == x, "a value is NaN") - low) / ((high - low) / count)
    bins = cast(select(place < 0, 0, select(place >= count, count - 1, place)), dtypes.int32)
    return unsorted_segment_sum(shapes.ones_like(bins, dtype), bins, nbins)


@operation
def scatter_nd(indices: Any, updates: Any, shape: Any) -> Any:
    """Zeros, to which the updates are added."""
    picks, dims = (cast(shapes.integers(x, "indices"), dtypes.int64) for x in (indices, shape))
    depth = shapes.shape(picks)[-1]
    sizes = dims[:depth]
    picks = checked(
        picks, (picks >= 0) & (picks < sizes), "scatter_nd: an index is outside the shape"
    )
    steps = reductions.cumprod(sizes, exclusive=True, reverse=True)
    places = reductions.reduce_sum(picks * steps, -1)
    totals = unsorted_segment_sum(updates, places, reductions.reduce_prod(sizes))
    return shapes.reshape(totals, shape)


@operation
def tensor_scatter_nd_add(tensor: Any, indices: Any, updates: Any) -> Any:
    x = operand(tensor)
    return x + scatter_nd(indices, operand(updates, x.dtype), shapes.shape(x))


class Unique(NamedTuple):
    y: Any
    idx: Any


class UniqueWithCounts(NamedTuple):
    y: Any
    idx: Any
    count: Any


@operation
def unique(x: Any, out_idx: Any = dtypes.int32) -> Unique:
    """A vector's values in the order of their first use, and the place of each among them."""
    values = shapes.checked_shape(operand(x), [None])
    places = shapes.range(shapes.size(values, dtypes.int64))
    keys = select(values == 0, 0, values) if values.dtype.is_floating else values  # without -0
    first = apply_one("first_places", [keys], values.shape, dtypes.int64)
    first = select(values == values, first, places) if values.dtype.is_floating else first
    numbers = reductions.cumsum(cast(first == places, out_idx), exclusive=True)
    return Unique(slicing.boolean_mask(values, first == places), slicing.gather(numbers, first))


@operation
def unique_with_counts(x: Any, out_idx: Any = dtypes.int32) -> UniqueWithCounts:
    y, idx = unique(x, out_idx)
    return UniqueWithCounts(
        y, idx, unsorted_segment_sum(shapes.ones_like(idx), idx, shapes.size(y))
    )


@operation
def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32
) -> Any:
    """Along the last axis. The two must agree in the others."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be left or right, not {side!r}")
    edges, x = typed("searchsorted", REALS, sorted_sequence, values)
    batch, length = len(edges.shape) - 1, shapes.shape(edges)[-1]
    edges = shapes.pad(edges, [[0, 0]] * batch + [[1, 0]])
    count = shapes.zeros_like(x, dtypes.int32)
    for bit in reversed(range(31 if edges.shape[-1] is None else edges.shape[-1].bit_length())):
        more = count + pointwise("minimum", length - count, operand(2**bit))
        edge = slicing.gather(edges, more, axis=batch, batch_dims=batch)
        count = select(edge < x if side == "left" else edge <= x, more, count)
    return cast(count, out_type)
