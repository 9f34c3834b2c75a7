"""Bringing together the values that have one key or index."""

from collections.abc import Callable
from typing import Any, NamedTuple

from stoker import _dtypes as dtypes
from stoker.ops._functions import reductions, shapes, slicing
from stoker.ops._functions.elementwise import FLOATS, REALS, cast, pointwise, select, typed
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import alike, checked, known_values, operand, operation

_COMBINERS = ("sum", "prod", "min", "max")  # as in segments.c


def combined(
    combiner: str, data: Any, segment_ids: Any, num_segments: Any, empty: Any = None
) -> Any:
    """A row whose id is negative is left out. `empty` is for a segment without rows; by default,
    what changes no result and is finite."""
    (x,), ids = typed(f"segment_{combiner}", REALS, data), shapes.integers(segment_ids, "ids")
    count = shapes.checked_shape(shapes.integers(num_segments, "num_segments"), ())
    wide = dtypes.int64 if x.dtype.is_integer else dtypes.float32 if x.dtype.size < 4 else x.dtype
    dims = known_values(count) + x.shape[len(ids.shape) :]
    compares = combiner in ("min", "max")
    if compares and x.dtype is dtypes.uint64:
        raise TypeError(f"segment_{combiner} does not apply to uint64; convert it with cast")
    settings = {} if combiner == "sum" else {"combiner": _COMBINERS.index(combiner)}
    totals = cast(
        apply_one("segment_sum", [cast(x, wide), ids, count], dims, wide, **settings), x.dtype
    )
    if not compares:
        return totals
    limit = x.dtype.max if combiner == "min" else x.dtype.min
    return select(_rows_in(totals, ids, count) == 0, limit if empty is None else empty, totals)


def _rows_in(totals: Any, segment_ids: Any, count: Any) -> Any:
    """Of each segment, such that it broadcasts with the totals."""
    ids = shapes.integers(segment_ids, "ids")
    rows = combined("sum", shapes.ones_like(ids), ids, count)
    return rows[(..., *[None] * (len(totals.shape) - 1))]


def _unsorted(combiner: str) -> Callable[..., Any]:
    def run(data: Any, segment_ids: Any, num_segments: Any) -> Any:
        return combined(combiner, data, segment_ids, num_segments)

    run.__name__ = f"unsorted_segment_{combiner}"
    return operation(run)


unsorted_segment_sum, unsorted_segment_prod, unsorted_segment_min, unsorted_segment_max = map(
    _unsorted, _COMBINERS
)


def _totals_and_divisors(data: Any, segment_ids: Any, num_segments: Any) -> tuple[Any, Any]:
    totals = combined("sum", data, segment_ids, num_segments)
    rows = _rows_in(totals, segment_ids, num_segments)
    return totals, cast(select(rows == 0, 1, rows), totals.dtype)


@operation
def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    totals, rows = _totals_and_divisors(data, segment_ids, num_segments)
    return totals / rows


@operation
def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    (x,) = typed("sqrt_n", FLOATS, data)
    totals, rows = _totals_and_divisors(x, segment_ids, num_segments)
    return totals / pointwise("sqrt", rows)


def splits_of(lengths: Any) -> Any:
    return shapes.pad(reductions.cumsum(lengths), [[1, 0]])


def row_ids(splits: Any) -> Any:
    """For each value between the splits, the number of its row."""
    x = operand(splits)
    return reductions.cumsum(unsorted_segment_sum(shapes.ones_like(x[1:]), x[1:], x[-1] + 1))[:-1]


def _count_of(ids: Any) -> Any:
    """One more than the largest, or 0."""
    return reductions.reduce_max(shapes.concat([shapes.reshape(ids, [-1]), [-1]], 0)) + 1


def _sorted(combiner: str) -> Callable[..., Any]:
    def run(data: Any, segment_ids: Any) -> Any:
        ids = shapes.checked_shape(shapes.integers(segment_ids, "segment_ids"), [None])
        ids = checked(ids, ids >= shapes.concat([[0], ids], 0)[:-1], "the ids must be sorted")
        if combiner == "mean":
            return pointwise("divide", *_totals_and_divisors(data, ids, _count_of(ids)))
        return combined(combiner, data, ids, _count_of(ids), empty=0)

    run.__name__ = f"segment_{combiner}"
    return operation(run)


segment_sum, segment_prod, segment_min, segment_max, segment_mean = map(
    _sorted, (*_COMBINERS, "mean")
)


@operation
def dynamic_partition(data: Any, partitions: Any, num_partitions: int) -> list[Any]:
    ids = shapes.integers(partitions, "partitions")
    ids = checked(ids, (ids >= 0) & (ids < num_partitions), "there is no such partition")
    x, ids = (operand(data), ids) if ids.shape.rank else (operand(data)[None], ids[None])
    return [slicing.boolean_mask(x, ids == i) for i in range(num_partitions)]


@operation
def dynamic_stitch(indices: Any, data: Any) -> Any:
    """Puts each part's rows at its indices. The last one for an index counts."""
    picks, parts = [shapes.integers(x, "indices") for x in indices], alike(data)
    rows = [
        shapes.reshape(x, [shapes.size(ids), *shapes.shape(x)[len(ids.shape) :]])
        for ids, x in zip(picks, parts, strict=True)
    ]
    ids, x = shapes.concat([shapes.reshape(z, [-1]) for z in picks], 0), shapes.concat(rows, 0)
    blank = shapes.zeros([_count_of(ids), *shapes.shape(x)[1:]], x.dtype)
    return slicing.tensor_scatter_nd_update(blank, ids[:, None], x)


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


def flat_places(indices: Any, shape: Any) -> tuple[Any, Any]:
    """Of index vectors, in the order of a tensor's values; and how many places there are."""
    picks, dims = (cast(shapes.integers(x, "indices"), dtypes.int64) for x in (indices, shape))
    sizes = dims[: shapes.shape(picks)[-1]]
    picks = checked(picks, (picks >= 0) & (picks < sizes), "an index is outside the shape")
    steps = reductions.cumprod(sizes, exclusive=True, reverse=True)
    return reductions.reduce_sum(picks * steps, -1), reductions.reduce_prod(sizes)


@operation
def unravel_index(indices: Any, dims: Any) -> Any:
    x = shapes.integers(indices, "indices")
    sizes = cast(shapes.integers(dims, "dims"), x.dtype)
    x = checked(x, (x >= 0) & (x < reductions.reduce_prod(sizes)), "an index is outside the shape")
    steps = reductions.cumprod(sizes, exclusive=True, reverse=True)
    return shapes.transpose(x[..., None] // steps % sizes)


@operation
def scatter_nd(indices: Any, updates: Any, shape: Any) -> Any:
    """Zeros, to which the updates are added."""
    return shapes.reshape(combined("sum", updates, *flat_places(indices, shape)), shape)


def _scattering(name: str, combiner: str, term: str) -> Callable[..., Any]:
    def run(tensor: Any, indices: Any, updates: Any) -> Any:
        x = operand(tensor)
        infinity = float("inf" if combiner == "min" else "-inf") if x.dtype.is_floating else None
        places = flat_places(indices, shapes.shape(x))
        totals = combined(combiner, operand(updates, x.dtype), *places, infinity)
        return pointwise(term, x, shapes.reshape(totals, shapes.shape(x)))

    run.__name__ = f"tensor_scatter_nd_{name}"
    return operation(run)


tensor_scatter_nd_add = _scattering("add", "sum", "add")
tensor_scatter_nd_sub = _scattering("sub", "sum", "subtract")
tensor_scatter_nd_min = _scattering("min", "min", "minimum")
tensor_scatter_nd_max = _scattering("max", "max", "maximum")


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
