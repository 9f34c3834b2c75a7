"""Windows, groups and buckets. Elements of any shapes travel through a group as parcels."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _nest, dtypes, errors, ops
from stoker.data import _padding, _stages
from stoker.ops import _boxes
from stoker.ops._functions import parcels
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._tracing.values import operand, required

_MOST_OPEN = 1 << 17  # as in group.c


class DatasetSpec(TensorSpec):
    """The spec of a window: a dataset that is part of an element."""

    element_spec: Any
    _make: Callable[[Any], Any]

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(dataset_shape, dtypes.string)
        vars(self)["element_spec"] = element_spec

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        ours, theirs = map(_nest.flatten, (self.element_spec, spec_or_tensor.element_spec))
        return len(ours) == len(theirs) and all(map(TensorSpec.is_compatible_with, ours, theirs))

    def _batched(self, rows: int | None) -> Any:
        raise TypeError("windows cannot be batched; write flat_map(lambda window: window.batch(n))")

    def _open(self, column: Any) -> Any:
        if isinstance(column, Traced):
            column = Traced(TensorSpec([None], dtypes.string), column._output)
        return _rows(self._make, [column], self.element_spec)


class ChoiceSpec(DatasetSpec):
    """Of an element that is one of some datasets. Its column holds that one's number."""

    _datasets: Sequence[Any]

    @classmethod
    def of(cls, datasets: Sequence[Any]) -> ChoiceSpec:
        spec = cls(_stages.common_spec(_stages.in_one_form(datasets)))
        return spec._replace(dtype=dtypes.int64, _datasets=tuple(datasets))

    def _open(self, column: Any) -> Any:
        first = self._datasets[0]
        if not isinstance(column, Traced):
            return self._datasets[int(column)]
        number = Traced(TensorSpec((), dtypes.int64), column._output)
        return first.choose_from_datasets(self._datasets, first.from_tensors(number).repeat())


def _rows(make: Callable[[Any], Any], columns: Sequence[Any], spec: Any) -> Any:
    def unwrap(*wrapped: Any) -> Any:
        return _nest.packer(spec)(list(map(parcels.unwrap, wrapped, _nest.flatten(spec))))

    return make(tuple(columns)).map(unwrap)


def _int64(value: Any, what: str) -> Traced:
    x = operand(value)
    if not x.dtype.is_integer or x.shape.rank:
        raise ValueError(f"{what} must be one integer, not {x}")
    return operand(ops.cast(x, dtypes.int64))


def _grouped(rows: Any, **settings: Any) -> Any:
    """Of elements that are a key, a size and parcels."""
    return rows._then("group", tuple(x._batched(None) for x in rows.element_spec), **settings)


def _by_key(
    dataset: Any, key_of: Callable[..., Any], size_of: Callable[[Any], Any], **settings: Any
) -> Any:
    def keys(*element: Any) -> Any:
        key = _int64(key_of(*element), "a key")
        return (
            key,
            _int64(size_of(key), "a size"),
            *map(parcels.wrap_column, _nest.flatten(element)),
        )

    count = -1 if dataset.cardinality() == -1 else None
    return _grouped(dataset.map(keys), _count=count, **settings)


def group_by_window(
    dataset: Any,
    key_func: Callable[..., Any],
    reduce_func: Callable[[Any, Any], Any],
    size_func: Callable[[Any], Any],
    **settings: Any,
) -> Any:
    def reduce(keys: Any, sizes: Any, *columns: Any) -> Any:
        return reduce_func(
            keys[0], _rows(dataset.from_tensor_slices, columns, dataset.element_spec)
        )

    return _by_key(dataset, key_func, size_func, **settings).flat_map(reduce)


def window(dataset: Any, size: int, shift: int, stride: int, drop: bool, **settings: Any) -> Any:
    """Each element goes to every window that holds it, with the window's number as its key."""
    if min(size, shift, stride) < 1:
        raise errors.InvalidArgumentError("window: size, shift and stride must be positive")
    span = (size - 1) * stride + 1
    if (most := -(-span // shift)) > _MOST_OPEN:
        raise ValueError(f"window: {most} windows overlap, and at most {_MOST_OPEN} can")

    def deal(index: Any, element: Any) -> Any:
        keys = index // shift - np.arange(most - 1, -1, -1)
        offsets = index - keys * shift
        keys = keys[(keys >= 0) & (offsets < span) & (offsets % stride == 0)]
        shared = np.int64(size), *map(parcels.wrap_column, _nest.flatten(element))
        return keys, *(ops.fill(ops.shape(keys), value) for value in shared)

    if (count := int(dataset.cardinality())) >= 0:
        count = max(-((span - 1 if drop else 0) - count) + shift - 1, 0) // shift
    groups = _grouped(
        dataset.enumerate().map(deal).unbatch(), drop_remainder=drop, _count=count, **settings
    )
    windows = groups.map(lambda keys, sizes, *columns: columns)
    blank = DatasetSpec(None, [None])._replace(_make=dataset.from_tensor_slices)
    windows._spec = _nest.map_leaves(
        lambda leaf: blank._replace(element_spec=leaf), dataset.element_spec
    )
    return windows


def buckets(
    dataset: Any,
    length_of: Callable[..., Any],
    boundaries: Sequence[int],
    batch_sizes: Sequence[int],
    padding: tuple[Any, Any] | None,
    to_boundary: bool,
    **settings: Any,
) -> Any:
    """`padding` has the shapes and the values of padded_batch."""
    edges, sizes = (
        np.array(list(map(operator.index, x)), np.int64) for x in (boundaries, batch_sizes)
    )
    if len(sizes) != len(edges) + 1:
        raise ValueError(
            f"{len(edges)} boundaries need {len(edges) + 1} batch sizes, not {len(sizes)}"
        )
    if (np.diff(edges) < 0).any():
        raise ValueError(f"the boundaries must ascend, unlike {edges.tolist()}")
    spec = dataset.element_spec
    rows, plan = _padding.plan(spec, *padding) if padding else (spec, {})

    def bucket(*element: Any) -> Any:
        return ops.reduce_sum(
            ops.cast(_int64(length_of(*element), "a length") >= edges, dtypes.int64)
        )

    def stacked(key: Any, index: int, row: TensorSpec, column: Any) -> Any:
        dims = plan.get(f"shape.{index}")
        if to_boundary and dims is not None:
            key = required(
                key, key < len(edges), "pad_to_bucket_boundary: a length reaches the last boundary"
            )
            dims = ops.where(dims < 0, ops.gather(edges, key) - 1, dims)
        return parcels.unwrap(column, row, plan.get(f"padding.{index}"), dims)

    def pad(keys: Any, sizes: Any, *columns: Any) -> Any:
        pairs = enumerate(zip(_nest.flatten(rows), columns, strict=True))
        return _nest.packer(spec)([stacked(keys[0], i, *pair) for i, pair in pairs])

    return _by_key(dataset, bucket, lambda key: ops.gather(sizes, key), **settings).map(pad)


def rebatch(dataset: Any, batch_sizes: Sequence[int], **settings: Any) -> Any:
    """Into batches whose sizes go round the list."""
    if min(batch_sizes, default=0) < 1:
        raise ValueError(f"batch sizes must be positive, unlike {batch_sizes}")
    rows, sizes = dataset.unbatch(), np.array(batch_sizes, np.int64)
    ends = np.array(list(itertools.accumulate(batch_sizes)), np.int64)

    def number(index: Any, element: Any) -> Any:
        within = ops.reduce_sum(ops.cast(index % ends[-1] >= ends, dtypes.int64))
        key = index // ends[-1] * len(sizes) + within
        return key, ops.gather(sizes, within), *map(parcels.wrap_column, _nest.flatten(element))

    def stack(keys: Any, sizes: Any, *columns: Any) -> Any:
        spec = rows.element_spec
        return _nest.packer(spec)(list(map(parcels.unwrap, columns, _nest.flatten(spec))))

    return _grouped(rows.enumerate().map(number), **settings).map(stack)


def as_ragged_rows(dataset: Any, splits: dtypes.DType) -> Any:
    """With each tensor whose shape is open in the form in which a batch of them is ragged."""

    def row(x: Any) -> Any:
        if not isinstance(x, Traced) or x.shape.is_fully_defined() or not x.shape:
            return x
        if x.shape.rank == 1:
            rows = _boxes.RaggedTensor.from_row_lengths(x, [ops.size(x, dtypes.int64)])
            if rows._is_listed:
                spec = rows._spec._unbatched()._replace(_splits=splits)
                return Traced(spec, rows._boxes[0]._output)
        last = max(axis for axis, size in enumerate(x.shape) if size is None)
        return _boxes.RaggedTensorSpec(x.shape, x.dtype, last, splits)._pack(x)

    return each_leaf(dataset, row)


def each_leaf(dataset: Any, function: Callable[[Any], Any]) -> Any:
    def each(*element: Any) -> Any:
        return _nest.packer(dataset.element_spec)(list(map(function, _nest.flatten(element))))

    return dataset.map(each)


def as_sparse_rows(dataset: Any, row_shape: Any) -> Any:
    """With every value of each element as an entry. A size of -1 is that of the batch's largest."""
    if type(dataset.element_spec) is not TensorSpec:
        raise TypeError(f"sparse_batch takes elements of one tensor, not {dataset.element_spec}")
    sizes = np.array([-1 if size is None else size for size in row_shape], np.int64)
    if (sizes < -1).any():
        raise errors.InvalidArgumentError(f"{sizes.tolist()} is not a row_shape")

    def row(x: Any) -> Any:
        x = ops.ensure_shape(x, [None] * len(sizes))
        dims = ops.shape(x, dtypes.int64)
        fits = (dims <= sizes) | (sizes < 0)
        dims = required(
            operand(dims), operand(fits), "sparse_batch: an element is larger than row_shape"
        )
        indices = ops.where(ops.ones_like(x, dtypes.bool))
        return ops.SparseTensor(indices, ops.reshape(x, [-1]), ops.where(sizes < 0, dims, sizes))

    return dataset.map(row)
