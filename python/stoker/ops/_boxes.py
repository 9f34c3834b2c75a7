"""Sparse and ragged tensors. A dataset holds a box for each row: see src/data/ops/lists.c."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from stoker import _dtypes as dtypes
from stoker import _nest
from stoker.ops._functions import reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import cast
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Composite, Traced
from stoker.ops._tracing.recording import apply, apply_one
from stoker.ops._tracing.values import checked, computed, operand, operation


class BoxSpec(TensorSpec):
    _stored: dtypes.DType  # in the box; `dtype` differs after a cast
    _depth: int = 1  # axes within a box
    _splits: dtypes.DType = dtypes.int64
    _value_class: ClassVar[type[Boxed]]

    @classmethod
    def _of(cls, outer: TensorShape, dtype: dtypes.DType, depth: int = 1) -> Self:
        return cls(outer + [None] * depth, dtype)._replace(_stored=dtype, _depth=depth)

    def _outer(self) -> TensorShape:
        return TensorShape(self.shape[: -self._depth])

    def _unbatched(self) -> Self:
        if self._outer().rank == 0:
            raise ValueError(f"cannot unbatch the values of one row: {self}")
        return super()._unbatched()

    def _open(self, column: Any) -> Any:
        if isinstance(column, Traced):
            column = Traced(TensorSpec(self._outer(), dtypes.string), column._output)
        value = object.__new__(self._value_class)
        value._spec, value._boxes = self, column
        return value


def padded(
    boxes: Traced,
    dtype: dtypes.DType,
    depth: int,
    padding: Any,
    key: str = "",
    inner: Any = (),
    exact: bool = False,
) -> Traced:
    """The values in the boxes, each list filled up to the longest."""
    dims = boxes.shape + [None] * (depth - exact) + inner
    value = shapes.zero(dtype) if padding is None else shapes.reshape(operand(padding, dtype), ())
    return apply_one(
        "dense_lists",
        [boxes, value],
        dims,
        dtype,
        dtype=dtype._code,
        sequences=depth == 2,
        exact=exact,
        shape=np.array(list(inner), np.int64),
        key=key,
    )


class Boxed(Composite):
    _spec: BoxSpec
    _boxes: Any

    @property
    def dtype(self) -> dtypes.DType:
        return self._spec.dtype

    @property
    def shape(self) -> TensorShape:
        if isinstance(self._boxes, Traced):
            return self._spec.shape
        return TensorShape([*np.shape(self._boxes), *[None] * self._spec._depth])

    def _column(self) -> Traced:
        return Traced(self._spec, operand(self._boxes)._output)

    def _computed(self) -> Self:
        value = copy.copy(self)
        value._boxes = computed(self._boxes)
        return value

    def _cast(self, dtype: dtypes.DType) -> Any:
        if self.dtype not in (dtype, self._spec._stored) or (
            dtypes.string in (dtype, self.dtype) and dtype is not self.dtype
        ):
            raise TypeError(f"cannot cast {self} to {dtype} before it is dense")
        return self._spec._replace(dtype=dtype)._open(self._boxes)

    @functools.cached_property
    def _parts(self) -> Any:
        """Values, indices, dense shape, row splits, and the splits of a sequence's steps."""
        return _flat_parts(self._spec, self._boxes)

    def _dense(self, default_value: Any) -> Any:
        spec, boxes = self._spec, operand(self._boxes)
        if spec.dtype is spec._stored or default_value is None:
            return cast(padded(boxes, spec._stored, spec._depth, default_value), spec.dtype)
        values, indices, dims = _flat_parts(spec, boxes)[:3]
        filled = shapes.fill(dims, operand(default_value, spec.dtype))
        return slicing.tensor_scatter_nd_update(filled, indices, values)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}{self.shape}>"


@operation
def _flat_parts(spec: BoxSpec, boxes: Any) -> list[Any]:
    rank = spec.shape.rank
    specs = [TensorSpec([None], spec._stored)]
    specs += [TensorSpec(dims, dtypes.int64) for dims in ([None, rank], [rank], [None], [None])]
    settings = {"dtype": spec._stored._code, "sequences": spec._depth == 2}
    values, indices, dims, *splits = apply("flat_lists", [operand(boxes)], specs, settings)
    return [cast(values, spec.dtype), indices, dims, *(cast(x, spec._splits) for x in splits)]


class SparseTensor(Boxed):
    """`values` at `indices` in a tensor of `dense_shape`. Only one that was parsed can be an
    element of a dataset; one that was put together can be made dense."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self._boxes = None
        self._parts = _sparse_parts(values, indices, dense_shape)
        self._spec = SparseTensorSpec([None] * len(self.dense_shape), self.values.dtype)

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

    def _column(self) -> Traced:
        if self._boxes is None:
            raise TypeError(f"a dataset can hold {self} only as it was parsed; use sparse.to_dense")
        return super()._column()

    def _computed(self) -> Self:
        value = super()._computed()
        if self._boxes is None:
            value._parts = computed(self._parts)
        return value

    def _cast(self, dtype: dtypes.DType) -> Any:
        if self._boxes is not None and self.dtype is self._spec._stored:
            return super()._cast(dtype)
        return self.with_values(cast(self.values, dtype))

    def _dense(self, default_value: Any) -> Any:
        if self._boxes is not None:
            return super()._dense(default_value)
        value = (
            shapes.zero(self.dtype) if default_value is None else operand(default_value, self.dtype)
        )
        filled = shapes.fill(self.dense_shape, value)
        return slicing.tensor_scatter_nd_update(filled, self.indices, self.values)


@operation
def _sparse_parts(values: Any, indices: Any, dense_shape: Any) -> list[Any]:
    positions = (shapes.integers(x, "indices and dense_shape") for x in (indices, dense_shape))
    return [operand(values), *(cast(x, dtypes.int64) for x in positions)]


def _on_values(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def run(self: RaggedTensor, *others: Any) -> Any:
        if any(not isinstance(x, RaggedTensor) and operand(x).shape.rank != 0 for x in others):
            raise TypeError(f"{self} can meet only a scalar, or a ragged tensor with its rows")
        values = [self.flat_values, *map(self._values_of, others)]
        return self.with_flat_values(function(*(values[::-1] if reflected else values)))

    return run


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _on_values(function), _on_values(function, True)


class RaggedTensor(Boxed):
    """Rows of differing lengths."""

    def __init__(self) -> None:
        raise TypeError("make a RaggedTensor with ragged.constant, from_row_lengths or their kin")

    __array_ufunc__ = None
    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __neg__, __abs__ = _on_values(operator.neg), _on_values(abs)

    @staticmethod
    @operation
    def from_row_splits(values: Any, row_splits: Any, validate: bool = True) -> Any:
        """The splits are always checked."""
        x, splits = operand(values), shapes.integers(row_splits, "row_splits")
        if x.shape.rank not in (None, 1) or x.dtype is dtypes.float64 or x.dtype.is_complex:
            raise TypeError(
                f"ragged rows hold single strings, integers or floats up to float32, unlike {x}"
            )
        stored = dtypes.float32 if x.dtype.is_floating else dtypes.int64
        stored = x.dtype if x.dtype is dtypes.string else stored
        rows = splits.shape[0] and splits.shape[0] - 1
        boxes = apply_one(
            "make_lists", [cast(x, stored), cast(splits, dtypes.int64)], [rows], dtypes.string
        )
        return RaggedTensorSpec._of(boxes.shape, stored)._replace(dtype=x.dtype)._open(boxes)

    @staticmethod
    @operation
    def from_row_lengths(values: Any, row_lengths: Any, validate: bool = True) -> Any:
        ends = reductions.cumsum(shapes.integers(row_lengths, "row_lengths"))
        return RaggedTensor.from_row_splits(values, shapes.pad(ends, [[1, 0]]))

    @staticmethod
    @operation
    def from_value_rowids(
        values: Any, value_rowids: Any, nrows: Any = None, validate: bool = True
    ) -> Any:
        lengths = segments.segment_sum(shapes.ones_like(value_rowids), value_rowids)
        if nrows is not None:
            lengths = shapes.pad(lengths, [[0, cast(nrows, dtypes.int32) - shapes.size(lengths)]])
        return RaggedTensor.from_row_lengths(values, lengths)

    @staticmethod
    @operation
    def from_tensor(tensor: Any, lengths: Any = None, padding: Any = None) -> Any:
        """Of a matrix, with each row cut to its length, or without the padding at its end."""
        if lengths is not None and padding is not None:
            raise ValueError("give lengths or padding, not both")
        x = shapes.checked_shape(operand(tensor), [None, None])
        kept = shapes.ones_like(x, dtypes.bool)
        if lengths is not None:
            kept = shapes.sequence_mask(lengths, shapes.shape(x)[1])
        elif padding is not None:
            kept = reductions.cumsum(cast(x != padding, dtypes.int32), 1, reverse=True) > 0
        counts = reductions.reduce_sum(cast(kept, dtypes.int64), 1)
        return RaggedTensor.from_row_lengths(slicing.boolean_mask(x, kept), counts)

    @operation
    def with_flat_values(self, new_values: Any) -> Any:
        if self._spec._depth > 1:
            raise TypeError(f"the values of a sequence's {self} cannot be replaced; use to_tensor")
        rows = RaggedTensor.from_row_splits(new_values, self._parts[3])
        boxes = shapes.reshape(rows._boxes, shapes.shape(self._boxes))
        return rows._spec._replace(shape=self.shape, _splits=self._spec._splits)._open(boxes)

    with_values = with_flat_values

    @operation
    def _values_of(self, other: Any) -> Any:
        """The flat values of one with the same rows. Anything else passes as it is."""
        if not isinstance(other, RaggedTensor):
            return other
        mine, its = (cast(x._parts[3], dtypes.int64) for x in (self, other))
        return checked(operand(other.flat_values), mine == its, "the ragged tensors' rows differ")

    def _cast(self, dtype: dtypes.DType) -> Any:
        if self.dtype is self._spec._stored:
            return super()._cast(dtype)
        return self.with_flat_values(cast(self.flat_values, dtype))

    @operation
    def value_rowids(self) -> Any:
        return slicing.repeat(shapes.range(self.nrows()), self.row_lengths())

    @property
    def flat_values(self) -> Any:
        return self._parts[0]

    @property
    def ragged_rank(self) -> int:
        return len(self.shape) - 1

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        outer = len(self._spec._outer())
        if outer > 1:
            raise ValueError(f"{self} has more than one batch axis; use to_tensor or to_list")
        return tuple(self._parts[4 - outer : 3 + self._spec._depth])

    @property
    def row_splits(self) -> Any:
        return self.nested_row_splits[0]

    @property
    def values(self) -> Any:
        if self.ragged_rank > 1:
            raise ValueError(f"{self} is nested; use flat_values and nested_row_splits")
        return self.flat_values

    def row_lengths(self) -> Any:
        return self.row_splits[1:] - self.row_splits[:-1]

    def nrows(self) -> Any:
        return self.bounding_shape()[0]

    def bounding_shape(self) -> Any:
        return self._parts[2]

    @operation
    def to_tensor(self, default_value: Any = None, shape: Any = None) -> Any:
        """Pads the rows to the longest, or cuts and pads them to the sizes that `shape` fixes."""
        dense = self._dense(default_value)
        for axis, size in enumerate(() if shape is None else shape):
            if size is None:
                continue
            missing = cast(size, dtypes.int32) - shapes.shape(dense)[axis]
            amounts = [
                [0, slicing.where(missing > 0, missing, 0) if a == axis else 0]
                for a in range(len(dense.shape))
            ]
            dense = shapes.pad(
                dense, amounts, constant_values=0 if default_value is None else default_value
            )
            dense = slicing.window(dense, axis, 0, size)
        return dense

    def to_sparse(self) -> Any:
        spec = SparseTensorSpec._of(self._spec._outer(), self._spec._stored, self._spec._depth)
        return spec._replace(dtype=self.dtype)._open(self._boxes)

    def to_list(self) -> list[Any]:
        rows = np.asarray(self.flat_values).tolist()
        for splits in map(np.asarray, reversed(self._parts[3 : 3 + self._spec._depth])):
            rows = [rows[start:end] for start, end in itertools.pairwise(splits)]
        for size in reversed(np.shape(self._boxes)[1:]):
            rows = [rows[start : start + size] for start in range(0, len(rows), size or 1)]
        return rows if np.shape(self._boxes) else rows[0]  # type: ignore[no-any-return]

    def numpy(self) -> Any:
        """An array of arrays, unless all rows have one length."""
        dense = self.to_tensor()
        if dense.size == self.flat_values.size:
            return dense.numpy()
        rows = np.empty(len(dense), object)
        for i, row in enumerate(self.to_list()):
            rows[i] = np.array(row, self.dtype.dtype if self.ragged_rank == 1 else object)
        return rows

    @operation
    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple) or self._spec._outer().rank == 0:
            raise TypeError(f"only the batch axis of {self} can be indexed; use to_tensor")
        boxes = operand(self._boxes)[rows]
        return ragged(self._spec._replace(shape=boxes.shape + [None] * self._spec._depth), boxes)


class SparseTensorSpec(BoxSpec):
    """The spec of a SparseTensor."""

    _value_class = SparseTensor


class RaggedTensorSpec(BoxSpec):
    """The spec of a RaggedTensor."""

    _value_class = RaggedTensor


def unbatch_settings(element_spec: Any) -> dict[str, Any]:
    """What src/data/stages/elements/unbatch.c must know of an element's sparse tensors."""
    return {
        f"_sparse.{index}": np.array([spec._stored._code, spec._depth], np.int64)
        for index, spec in enumerate(_nest.flatten(element_spec))
        if isinstance(spec, SparseTensorSpec) and hasattr(spec, "_stored")
    }


def ragged(spec: BoxSpec, boxes: Traced) -> Any:
    """As in TensorFlow, a single row is a plain vector."""
    value = spec._open(boxes)
    return value._dense(None) if spec.shape.rank == 1 else value
