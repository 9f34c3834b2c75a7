"""SparseTensor."""

from __future__ import annotations

import functools
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops._boxes import forms
from stoker.ops._boxes.forms import Boxed, BoxSpec
from stoker.ops._functions import reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import cast, pointwise
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._tracing.values import checked, operand, operation


@operation
def _checked_parts(values: Any, indices: Any, dense_shape: Any) -> list[Any]:
    places, dims = (
        cast(shapes.integers(x, "indices and dense_shape") if x.shape[0] != 0 else x, dtypes.int64)
        for x in map(operand, (indices, dense_shape))
    )
    x, dims = shapes.checked_shape(operand(values), [None]), shapes.checked_shape(dims, [None])
    if places.shape[0] == 0 and dims.shape[0] is not None:
        places = shapes.reshape(places, [0, dims.shape[0]])
    places = shapes.checked_shape(places, [None, dims.shape[0]])
    x.shape.merge_with(places.shape[:1])
    return [x, places, shapes.checked_shape(dims, places.shape[1:])]


class SparseTensor(Boxed):
    """`values` at `indices` in a tensor of `dense_shape`."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self._parts = _checked_parts(values, indices, dense_shape)
        self._spec = SparseTensorSpec(
            shapes.described(operand(self.dense_shape)), self.values.dtype
        )

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        x = sparse_tensor_value
        return SparseTensor(x.indices, x.values, x.dense_shape)

    @property
    def values(self) -> Any:
        return self._parts[0]

    @property
    def indices(self) -> Any:
        return self._parts[1]

    @property
    def dense_shape(self) -> Any:
        return self._parts[2]

    @property
    def shape(self) -> TensorShape:
        is_traced = isinstance(self._boxes, Traced) or isinstance(self.dense_shape, Traced)
        return self._spec.shape if is_traced else TensorShape(self.dense_shape.tolist())

    def with_values(self, new_values: Any) -> SparseTensor:
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def _with_values(self, values: Any) -> Any:
        return self.with_values(values)

    def __mul__(self, other: Any) -> SparseTensor:
        return self.with_values(self.values * self._at_indices(other))

    def __truediv__(self, other: Any) -> SparseTensor:
        return self.with_values(self.values / self._at_indices(other))

    @operation
    def _at_indices(self, dense: Any) -> Any:
        x = operand(dense, self.dtype)
        if x.shape.rank == 0:
            return x
        return slicing.gather_nd(shapes.broadcast_to(x, self.dense_shape), self.indices)

    def _opened(self) -> Any:
        if self._is_listed:
            return self._listed[:3]
        depth, outer = self._spec._depth, shapes.shape(self._boxes, dtypes.int64)
        specs = [TensorSpec([None], self.dtype)]
        specs += [TensorSpec(dims, dtypes.int64) for dims in ([None, depth], [depth])]
        (values, counts), (indices, _), (dims, _) = forms.unpacked(self._boxes, specs)
        if counts is None:
            return [values, indices, dims]
        dims = shapes.reshape(dims, [shapes.size(counts), depth])
        largest = pointwise("maximum", reductions.reduce_max(dims, 0), operand(0, dtypes.int64))
        steps = reductions.cumprod(outer, exclusive=True, reverse=True)
        places = segments.row_ids(segments.splits_of(counts))[:, None] // steps % outer
        return [values, shapes.concat([places, indices], 1), shapes.concat([outer, largest], 0)]

    def _plain_column(self) -> Traced:
        return SparseTensorSpec(self.shape, self.dtype)._pack(self)

    @functools.cached_property
    def _by_row(self) -> Any:
        """The order that sorts the entries by their first index, and the splits between rows."""
        rows = operand(self.indices)[:, 0]
        counts = segments.unsorted_segment_sum(shapes.ones_like(rows), rows, self.dense_shape[0])
        rows = checked(rows, rows >= 0, "an index of a sparse tensor is negative")
        return reductions.argsort(rows), segments.splits_of(counts)

    def _row(self, index: Any) -> Any:
        order, splits = map(operand, self._by_row)
        picks = order[splits[index] : splits[index + 1]]
        indices, values = (slicing.gather(x, picks) for x in (self.indices, self.values))
        return SparseTensor(indices[:, 1:], values, self.dense_shape[1:])

    def _rows(self) -> Traced:
        if self._is_listed and self._spec._outer().rank:
            return self._column()
        if not self.shape.rank:
            raise ValueError(f"{self} has no rows")
        _ = self._by_row  # once, and not for each row
        return self._split(self.dense_shape[0], SparseTensorSpec(self.shape[1:], self.dtype))

    def _dense(self, default_value: Any) -> Any:
        if self._is_listed:
            return self._decoded(default_value)
        dense = self._scattered(self.indices, self.dense_shape, default_value)
        return shapes.checked_shape(dense, self.shape)


class SparseTensorValue(SparseTensor):
    """TensorFlow 1's name for one that has its values."""

    def __iter__(self) -> Any:
        return iter((self.indices, self.values, self.dense_shape))


class SparseTensorSpec(BoxSpec):
    """The spec of a SparseTensor."""

    value_type = SparseTensor
    _keeps_width = True

    def _pack(self, value: Any) -> Traced:
        if not isinstance(value, SparseTensor) or not self.shape.is_compatible_with(value.shape):
            raise TypeError(f"expected a SparseTensor of the shape {self.shape}, found {value!r}")
        return forms.packed([operand(value.values, self.dtype), *value._parts[1:]], self)
