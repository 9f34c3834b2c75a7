"""Rows of differing lengths, with the names of tf.ragged."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._boxes import RaggedTensor, rows
from stoker.ops._boxes.ragged import take
from stoker.ops._functions import reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import broadcast_together, cast, select
from stoker.ops._tracing.values import checked, operand, operation

__all__ = [
    "boolean_mask",
    "constant",
    "map_flat_values",
    "range",
    "row_splits_to_segment_ids",
    "segment_ids_to_row_splits",
    "stack",
    "stack_dynamic_partitions",
]


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


@operation
def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """Of nested lists. By default every axis but the first is ragged."""
    if not _is_row(pylist):
        return shapes.constant(pylist, dtype)
    levels = [list(pylist)]
    while any(map(_is_row, levels[-1])):
        if not all(map(_is_row, levels[-1])):
            raise ValueError("all values must lie equally deep in the lists")
        levels.append([item for row in levels[-1] for item in row])
    depth = len(levels) - 1 - len(inner_shape or ()) if ragged_rank is None else ragged_rank
    if depth < 0 or (depth >= len(levels) and levels[-1]):
        raise ValueError(f"the lists cannot have {depth} ragged axes")
    levels += [[]] * depth
    values = shapes.constant(levels[depth], dtype if levels[-1] or dtype or levels[depth] else None)
    if inner_shape is not None:
        dims = [len(levels[depth]), *inner_shape]
        values = shapes.checked_shape(values, dims) if dims[0] else shapes.reshape(values, dims)
    kind = dtypes.as_dtype(row_splits_dtype).dtype
    lengths = [np.array(list(map(len, level)), kind) for level in levels[:depth]]
    return RaggedTensor.from_nested_row_lengths(values, lengths)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` on the values of the ragged arguments, which must have the same rows."""
    model: Any = next((x for x in (*args, *kwargs.values()) if isinstance(x, RaggedTensor)), None)
    if model is None:
        return op(*args, **kwargs)

    def flat(x: Any) -> Any:
        return model._values_of(x) if isinstance(x, RaggedTensor) else x

    return model.with_flat_values(op(*map(flat, args), **{k: flat(x) for k, x in kwargs.items()}))


@operation
def boolean_mask(data: Any, mask: Any) -> Any:
    return rows.boolean_mask(data, mask)


@operation
def stack(values: Sequence[Any], axis: int = 0) -> Any:
    return rows.stack(values, axis)


@operation
def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A row for each start, limit and delta."""
    given = [
        operand(x) for x in ((0, starts, deltas) if limits is None else (starts, limits, deltas))
    ]
    kind = dtype or max((x.dtype for x in given), key=lambda x: (x.is_floating, x.size))
    vectors = (shapes.checked_shape(x[None] if not len(x.shape) else x, [None]) for x in given)
    first, last, step = broadcast_together(*(cast(x, kind) for x in vectors))
    step = checked(step, step != 0, "range: a delta is 0")
    counts = cast(-((first - last) // step), row_splits_dtype)
    splits = segments.splits_of(select(counts < 0, 0, counts))
    ids = segments.row_ids(splits)
    within = cast(shapes.range(splits[-1]) - slicing.gather(splits, ids), kind)
    values = slicing.gather(first, ids) + within * slicing.gather(step, ids)
    return RaggedTensor.from_row_splits(values, splits)


@operation
def row_splits_to_segment_ids(splits: Any, out_type: Any = None) -> Any:
    x = shapes.integers(splits, "splits")
    return cast(segments.row_ids(x), out_type or x.dtype)


@operation
def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None
) -> Any:
    ids = shapes.integers(segment_ids, "segment_ids")
    kind = out_type or (dtypes.int64 if isinstance(segment_ids, list | tuple) else ids.dtype)
    return segments.splits_of(segments.bincount(ids, None, num_segments, num_segments, kind))


@operation
def stack_dynamic_partitions(data: Any, partitions: Any, num_partitions: Any) -> Any:
    """A row for each partition, with the rows of `data` that belong to it."""
    ids = shapes.checked_shape(shapes.integers(partitions, "partitions"), [None])
    order = reductions.argsort(ids)
    ordered = cast(slicing.gather(ids, order), dtypes.int64)
    return RaggedTensor.from_value_rowids(take(data, order), ordered, num_partitions)
