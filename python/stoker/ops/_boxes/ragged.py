"""RaggedTensor: flat values, and for each ragged axis the splits between its rows."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._boxes import forms
from stoker.ops._boxes.forms import Boxed, BoxSpec
from stoker.ops._boxes.sparse import SparseTensor, SparseTensorSpec
from stoker.ops._functions import reductions, segments, shapes, slicing
from stoker.ops._functions.elementwise import cast, pointwise, select
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Tensor, Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import checked, operand, operation, resolve_axis


def _partition(value: Any, what: str) -> Traced:
    """Python's integers are int64."""
    x = shapes.checked_shape(shapes.integers(value, what), [None])
    return x if isinstance(value, Tensor | np.ndarray) else operand(cast(x, dtypes.int64))


def _wide(value: Any) -> Any:
    return cast(value, dtypes.int64)


def _clipped(x: Any, low: Any, high: Any) -> Traced:
    return pointwise("maximum", pointwise("minimum", _wide(x), _wide(high)), _wide(low))


def length_of(value: Any) -> Any:
    """Of a ragged or dense tensor's first axis, as int64."""
    if isinstance(value, RaggedTensor):
        return value.nrows(dtypes.int64)
    return shapes.shape(value, dtypes.int64)[0]


def take(value: Any, picks: Any) -> Any:
    """The rows of a ragged or dense tensor that a vector names."""
    if not isinstance(value, RaggedTensor):
        return slicing.gather(value, picks)
    if value._boxes is not None and value._spec._outer().rank:
        boxes = slicing.gather(value._boxes, picks)
        return value._spec._replace(shape=boxes.shape[:1] + value._spec.shape[1:])._open(boxes)
    starts, lengths = (slicing.gather(x, picks) for x in (value.row_starts(), value.row_lengths()))
    return runs(value.values, starts, lengths)


def runs(values: Any, starts: Any, lengths: Any, step: int = 1) -> Any:
    """A row for each start, of that many of the values."""
    splits = segments.splits_of(_wide(lengths))
    ids = segments.row_ids(splits)
    offsets = shapes.range(splits[-1]) - slicing.gather(splits, ids)
    picked = take(values, slicing.gather(_wide(starts), ids) + offsets * step)
    return RaggedTensor.from_row_splits(picked, cast(splits, lengths.dtype))


def _on_values(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    @operation
    def run(self: RaggedTensor, *others: Any) -> Any:
        values = [operand(self.flat_values), *map(self._values_of, others)]
        return self.with_flat_values(function(*(values[::-1] if reflected else values)))

    return run


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _on_values(function), _on_values(function, True)


class RaggedTensor(Boxed):
    """Rows of differing lengths. Their partitions are always checked, whatever `validate` says."""

    def __init__(self) -> None:
        raise TypeError("make a RaggedTensor with ragged.constant, from_row_lengths or their kin")

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _on_values(operator.eq), _on_values(operator.ne)
    __neg__, __abs__ = _on_values(operator.neg), _on_values(abs)
    __invert__ = _on_values(operator.invert)
    __hash__ = object.__hash__

    @staticmethod
    @operation
    def from_row_splits(values: Any, row_splits: Any, validate: bool = True) -> Any:
        splits = _partition(row_splits, "row_splits")
        rows = splits.shape[0] and splits.shape[0] - 1
        x: Any = values if isinstance(values, RaggedTensor) else operand(values)
        if not x.shape:
            x = shapes.checked_shape(x, [None])
        is_plain = x.dtype is not dtypes.float64 and not x.dtype.is_complex
        if isinstance(x, Traced) and x.shape.rank == 1 and is_plain:
            stored = dtypes.float32 if x.dtype.is_floating else dtypes.int64
            stored = x.dtype if x.dtype is dtypes.string else stored
            boxes = apply_one("make_lists", [cast(x, stored), _wide(splits)], [rows], dtypes.string)
            spec = RaggedTensorSpec._of(boxes.shape, stored)
            return spec._replace(dtype=x.dtype, _splits=splits.dtype)._open(boxes)
        if x.shape.rank == 0:
            raise ValueError(f"the values of a ragged tensor need an axis, unlike {x}")
        ends = shapes.concat([[0], _wide(splits), [length_of(x)]], 0)
        fits = (
            reductions.reduce_all(ends[1:] >= ends[:-1]) & (ends[1] == 0) & (ends[-1] == ends[-2])
        )
        splits = checked(splits, fits, "the row splits must rise from 0 to the number of values")
        flat, inner = (
            (x.flat_values, x.nested_row_splits) if isinstance(x, RaggedTensor) else (x, ())
        )
        return _assembled(flat, [splits, *(cast(each, splits.dtype) for each in inner)])

    @staticmethod
    @operation
    def from_row_lengths(values: Any, row_lengths: Any, validate: bool = True) -> Any:
        splits = segments.splits_of(_partition(row_lengths, "row_lengths"))
        return RaggedTensor.from_row_splits(values, splits)

    @staticmethod
    @operation
    def from_row_limits(values: Any, row_limits: Any, validate: bool = True) -> Any:
        splits = shapes.pad(_partition(row_limits, "row_limits"), [[1, 0]])
        return RaggedTensor.from_row_splits(values, splits)

    @staticmethod
    @operation
    def from_row_starts(values: Any, row_starts: Any, validate: bool = True) -> Any:
        starts = _partition(row_starts, "row_starts")
        end = cast(length_of(values), starts.dtype)
        return RaggedTensor.from_row_splits(values, shapes.concat([starts, [end]], 0))

    @staticmethod
    @operation
    def from_uniform_row_length(
        values: Any, uniform_row_length: Any, nrows: Any = None, validate: bool = True
    ) -> Any:
        length = _partition(shapes.reshape(uniform_row_length, [1]), "uniform_row_length")[0]
        length = length if isinstance(uniform_row_length, Tensor) else _wide(length)
        if nrows is None:
            nrows = length_of(values) // select(length == 0, np.int64(1), _wide(length))
        splits = shapes.range(cast(nrows, length.dtype) + 1) * length
        return RaggedTensor.from_row_splits(values, splits)

    @staticmethod
    @operation
    def from_value_rowids(
        values: Any, value_rowids: Any, nrows: Any = None, validate: bool = True
    ) -> Any:
        ids = _partition(value_rowids, "value_rowids")
        lengths = segments.segment_sum(shapes.ones_like(ids), ids)
        if nrows is not None:
            lengths = shapes.pad(lengths, [[0, cast(nrows, dtypes.int32) - shapes.size(lengths)]])
        return RaggedTensor.from_row_lengths(values, lengths)

    @staticmethod
    def from_nested_row_splits(
        flat_values: Any, nested_row_splits: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        for splits in reversed(nested_row_splits):
            flat_values = RaggedTensor.from_row_splits(flat_values, splits)
        return flat_values

    @staticmethod
    def from_nested_row_lengths(
        flat_values: Any, nested_row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        for lengths in reversed(nested_row_lengths):
            flat_values = RaggedTensor.from_row_lengths(flat_values, lengths)
        return flat_values

    @staticmethod
    @operation
    def from_tensor(
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Any:
        """Each row of the last ragged axis is cut to its length, or loses its end's padding."""
        if lengths is not None and padding is not None:
            raise ValueError("give lengths or padding, not both")
        x = operand(tensor)
        if not 0 < ragged_rank < len(x.shape) or (lengths is not None and ragged_rank > 1):
            raise ValueError(f"{x} cannot have {ragged_rank} ragged axes, or lengths for them")
        rows, width, *inner = shapes.shape(x, dtypes.int64)
        values = shapes.reshape(x, [rows * width, *inner])
        counts = shapes.fill([rows], width)
        if ragged_rank > 1:
            values = RaggedTensor.from_tensor(
                values, None, padding, ragged_rank - 1, row_splits_dtype
            )
        elif lengths is not None:
            counts = _clipped(shapes.integers(lengths, "lengths"), 0, width)
        elif padding is not None:
            filled = reductions.reduce_any(x != padding, list(range(2, len(x.shape))))
            later = reductions.cumsum(cast(filled, dtypes.int32), 1, reverse=True)
            counts = reductions.reduce_sum(_wide(later > 0), 1)
        return runs(values, shapes.range(rows) * width, cast(counts, row_splits_dtype))

    @staticmethod
    @operation
    def from_sparse(st_input: Any, row_splits_dtype: Any = dtypes.int64) -> Any:
        """Of a sparse matrix whose entries start each row and have no gaps."""
        rows, columns = slicing.unstack(st_input.indices, 2, 1)
        ids = cast(rows, row_splits_dtype)
        result = RaggedTensor.from_value_rowids(st_input.values, ids, st_input.dense_shape[0])
        fits = result._coordinates()[:, 1] == columns
        values = checked(operand(st_input.values), fits, "from_sparse: a row has a gap")
        return result.with_values(values)

    def _opened(self) -> Any:
        """The flat values, and then each axis's splits."""
        spec, outer = self._spec, shapes.shape(self._boxes, dtypes.int64)
        if self._is_listed:
            flat, splits = self._listed[0], self._listed[3 : 3 + spec._depth]
        else:
            specs = [TensorSpec([None], dtypes.int64)] * spec._ragged
            inner = spec.shape[len(spec._outer()) + spec._ragged + 1 :]
            parts = forms.unpacked(self._boxes, [*specs, TensorSpec([None] + inner, self.dtype)])
            flat, lengths = parts[-1][0], [parts[0][1], *(x for x, _ in parts[:-1])]
            splits = [x if x is None else segments.splits_of(_wide(x)) for x in lengths]
        even = [
            shapes.range(reductions.reduce_prod(outer[:axis]) + 1) * outer[axis]
            for axis in range(1, len(outer))
        ]
        return [flat, *(cast(x, spec._splits) for x in even + splits[not len(outer) :])]

    @property
    def shape(self) -> TensorShape:
        if self._boxes is None or isinstance(self._boxes, Traced):
            return self._spec.shape  # type: ignore[no-any-return]
        outer = np.shape(self._boxes)
        inner = [self._parts[1].shape[0] - 1] if not outer else []
        return TensorShape([*outer, *inner, *self._spec.shape[len(outer) + len(inner) :]])

    @property
    def flat_values(self) -> Any:
        return self._parts[0]

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return tuple(self._parts[1:])

    @property
    def ragged_rank(self) -> int:
        return self._spec.ragged_rank  # type: ignore[no-any-return]

    @property
    def row_splits(self) -> Any:
        return self._parts[1]

    @property
    def values(self) -> Any:
        flat, _, *inner = self._parts
        return _assembled(flat, inner) if inner else flat

    def row_starts(self) -> Any:
        return self.row_splits[:-1]

    def row_limits(self) -> Any:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1) -> Any:
        at = resolve_axis(axis, self.ragged_rank + 1 if axis >= 0 else len(self.shape))
        if at > 1:
            return self.with_values(self.values.row_lengths(at - 1))
        return self.row_limits() - self.row_starts() if at else self.nrows()

    def nested_row_lengths(self) -> tuple[Any, ...]:
        return tuple(x[1:] - x[:-1] for x in self.nested_row_splits)

    @operation
    def value_rowids(self) -> Any:
        return segments.row_ids(self.row_splits)

    @operation
    def nrows(self, out_type: Any = None) -> Any:
        is_batch = self._boxes is not None and self._spec._outer().rank
        count = shapes.shape(self._boxes)[0] if is_batch else shapes.size(self.row_splits) - 1
        return cast(count, out_type or self._spec._splits)

    @operation
    def bounding_shape(self, axis: Any = None, out_type: Any = None) -> Any:
        longest = [
            reductions.reduce_max(shapes.pad(_wide(x), [[1, 0]])) for x in self.nested_row_lengths()
        ]
        inner = shapes.shape(self.flat_values, dtypes.int64)[1:]
        dims = shapes.concat([[length_of(self), *longest], inner], 0)
        dims = cast(dims, out_type or self._spec._splits)
        return dims if axis is None else slicing.gather(dims, np.array(axis) % len(self.shape))

    @operation
    def with_flat_values(self, new_values: Any) -> Any:
        spec = self._spec
        if not (self._is_listed and spec._depth == 1):
            return RaggedTensor.from_nested_row_splits(new_values, self.nested_row_splits)
        rows = RaggedTensor.from_row_splits(new_values, self._listed[3])
        if not rows._is_listed:
            return RaggedTensor.from_nested_row_splits(rows, self.nested_row_splits[:-1])
        boxes = shapes.reshape(rows._boxes, shapes.shape(self._boxes))
        return rows._spec._replace(shape=self.shape)._open(boxes)

    _with_values = with_flat_values

    def with_values(self, new_values: Any) -> Any:
        return RaggedTensor.from_row_splits(new_values, self.row_splits)

    def with_row_splits_dtype(self, dtype: Any) -> Any:
        splits = [cast(x, dtype) for x in self.nested_row_splits]
        return RaggedTensor.from_nested_row_splits(self.flat_values, splits)

    @operation
    def _values_of(self, other: Any) -> Any:
        """What goes with the flat values: those of one with the same rows, or a dense tensor
        that broadcasts."""
        if isinstance(other, RaggedTensor):
            flat = operand(other.flat_values)
            for mine, its in zip(self.nested_row_splits, other.nested_row_splits, strict=True):
                same = _wide(mine) == shapes.shaped_like(_wide(its), _wide(mine), "ragged rows")
                flat = checked(flat, same, "the ragged tensors' rows differ")
            return flat
        inner = len(self.shape) - self.ragged_rank - 1
        if not isinstance(other, Tensor | np.ndarray | list) or len(operand(other).shape) <= inner:
            return other
        x = operand(other, None if isinstance(other, Tensor) else self.dtype)
        x = x[(None,) * (len(self.shape) - len(x.shape))]
        sizes = shapes.shape(x, dtypes.int64)[: self.ragged_rank + 1]
        bounds = self.bounding_shape(out_type=dtypes.int64)[: self.ragged_rank + 1]
        x = checked(x, (sizes == 1) | (sizes == bounds), "the shapes do not fit together")
        return slicing.gather_nd(x, self._coordinates() * _wide(sizes != 1))

    def _coordinates(self) -> Any:
        """Of each flat value, as a row."""
        places = shapes.range(length_of(self))[:, None]
        for splits in map(_wide, self.nested_row_splits):
            ids = segments.row_ids(splits)
            within = shapes.range(splits[-1]) - slicing.gather(splits, ids)
            places = shapes.concat([slicing.gather(places, ids), within[:, None]], 1)
        return places

    def _dense(self, default_value: Any) -> Any:
        if self._is_listed:
            return self._decoded(default_value)
        dense = self._scattered(self._coordinates(), self.bounding_shape(), default_value)
        return shapes.checked_shape(dense, self.shape)

    @operation
    def to_tensor(self, default_value: Any = None, shape: Any = None) -> Any:
        """Pads the rows to the longest, or cuts and pads them to the sizes that `shape` fixes."""
        dense = self._dense(default_value)
        for axis, size in enumerate(() if shape is None else shape):
            if size is None:
                continue
            found = shapes.shape(dense)[axis]
            if isinstance(size, Traced) or size < 0:
                size = select(cast(size, dtypes.int32) < 0, found, cast(size, dtypes.int32))
            missing = pointwise("maximum", cast(size, dtypes.int32) - found, operand(0))
            amounts = [[0, missing if a == axis else 0] for a in range(len(dense.shape))]
            dense = shapes.pad(
                dense, amounts, constant_values=0 if default_value is None else default_value
            )
            dense = slicing.window(dense, axis, 0, size)
        return dense

    @operation
    def to_sparse(self) -> Any:
        if self._is_listed:
            spec = SparseTensorSpec._of(self._spec._outer(), self._spec._stored, self._spec._depth)
            return spec._replace(dtype=self.dtype)._open(self._boxes)
        x, extra = self, len(self.shape) - self.ragged_rank - 1
        if extra:
            x = x.with_flat_values(RaggedTensor.from_tensor(x.flat_values, ragged_rank=extra))
        return SparseTensor(x._coordinates(), x.flat_values, self.bounding_shape())

    def to_list(self) -> list[Any]:
        rows = np.asarray(self.flat_values).tolist()
        for splits in map(np.asarray, reversed(self.nested_row_splits)):
            rows = [rows[start:end] for start, end in itertools.pairwise(splits)]
        return rows  # type: ignore[no-any-return]

    def numpy(self) -> Any:
        """An array of arrays, unless all rows have one length."""
        values, splits = self.values.numpy(), np.asarray(self.row_splits)
        lengths = np.diff(splits)
        if (lengths == lengths[:1]).all():
            return values.reshape(len(lengths), lengths.max(initial=0), *values.shape[1:])
        rows = np.empty(len(lengths), object)
        rows[:] = [values[start:end] for start, end in itertools.pairwise(splits)]
        return rows

    @operation
    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        first, last = (resolve_axis(axis, len(self.shape)) for axis in (outer_axis, inner_axis))
        if first > last:
            raise ValueError("outer_axis cannot come after inner_axis")
        if first == last:
            return self
        values = self.values
        if first != 1:
            merged = _merged(values, max(first - 1, 0), last - 1)
            return self.with_values(merged) if first else merged
        splits = _wide(self.row_splits)
        if isinstance(values, RaggedTensor):
            splits = slicing.gather(values.row_splits, splits)
        else:
            splits = cast(splits * shapes.shape(values, dtypes.int64)[1], self._spec._splits)
        return RaggedTensor.from_row_splits(_merged(values, 0, 1), splits).merge_dims(1, last - 1)

    def _row(self, index: Any) -> Any:
        if self._boxes is not None and self._spec._outer().rank:
            return self._spec._unbatched()._open(operand(self._boxes)[index])
        start, end = (operand(x)[index] for x in (self.row_starts(), self.row_limits()))
        return take(self.values, shapes.range(start, end))

    def _rows(self) -> Traced:
        if self._boxes is not None and self._spec._outer().rank:
            return self._column()
        spec = RaggedTensorSpec(
            self.shape[1:], self.dtype, self.ragged_rank - 1, self._spec._splits
        )
        _ = self._parts  # once, and not for each row
        return self._split(self.nrows(), spec)

    def _plain_column(self) -> Traced:
        spec = RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self._spec._splits)
        return spec._pack(self)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(shapes.range(self.nrows()))))

    @operation
    def __getitem__(self, key: Any) -> Any:
        keys = list(key) if isinstance(key, tuple) else [key]
        if any(part is ... for part in keys):
            at = next(i for i, part in enumerate(keys) if part is ...)
            spare = len(self.shape) + 1 - sum(part is not None for part in keys)
            keys[at : at + 1] = [slice(None)] * spare
        if not keys:
            return self
        first, *rest = keys
        if first is None:
            inner = self[tuple(rest)]
            return RaggedTensor.from_row_lengths(inner, [length_of(inner)])
        if not isinstance(first, slice):
            row = self._row(first)
            return row[tuple(rest)] if rest else row
        x = self if _is_whole(first) else take(self, shapes.range(length_of(self))[first])
        return x._within_rows(rest) if rest else x

    def _within_rows(self, keys: Sequence[Any]) -> Any:
        first, *rest = keys
        if first is None:
            inner = self._within_rows(rest) if rest else self
            return RaggedTensor.from_uniform_row_length(inner, 1, length_of(self))
        if not isinstance(first, slice):
            raise ValueError("a ragged axis takes a slice, but no index")
        x = self if _is_whole(first) else self._cut(first)
        return x.with_values(x.values[(slice(None), *rest)]) if rest else x

    def _cut(self, key: slice) -> Any:
        (step,) = shapes.fixed_integers(1 if key.step is None else key.step, "a step")
        lengths = operand(_wide(self.row_lengths()))
        low, high = (0, lengths) if step > 0 else (-1, lengths - 1)

        def bound(given: Any, usual: Any) -> Any:
            if given is None:
                return _wide(usual) + 0 * lengths
            return _clipped(
                select(_wide(given) < 0, _wide(given) + lengths, _wide(given)), low, high
            )

        start = bound(key.start, low if step > 0 else high)
        stop = bound(key.stop, high if step > 0 else low)
        counts = cast(_clipped(-((start - stop) // step), 0, lengths), self._spec._splits)
        return runs(self.values, _wide(self.row_starts()) + start, counts, step)


def _is_whole(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _merged(x: Any, first: int, last: int) -> Any:
    if isinstance(x, RaggedTensor):
        return x.merge_dims(first, last)
    dims = shapes.shape(x)
    size = reductions.reduce_prod(dims[first : last + 1])
    return shapes.reshape(x, [*dims[:first], size, *dims[last + 1 :]])


def _assembled(flat: Any, splits: Sequence[Any]) -> RaggedTensor:
    value = object.__new__(RaggedTensor)
    rows = splits[0].shape[0] and splits[0].shape[0] - 1
    shape = TensorShape([rows] + [None] * len(splits)) + TensorShape(flat.shape)[1:]
    value._spec = RaggedTensorSpec(shape, flat.dtype, len(splits), splits[0].dtype)
    value._parts = [flat, *splits]
    return value


class RaggedTensorSpec(BoxSpec):
    """The spec of a RaggedTensor; or with no ragged axis, of a tensor that batches into one."""

    value_type = RaggedTensor
    _ragged: int  # axes within a packed box

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        super().__init__(shape, dtype)
        ragged = self._depth - 1 if ragged_rank is None else ragged_rank
        vars(self).update(_ragged=ragged, _splits=dtypes.as_dtype(row_splits_dtype))

    @property
    def ragged_rank(self) -> int:
        return len(self.shape) - 1 if self._stored else len(self._outer()) + self._ragged

    @property
    def row_splits_dtype(self) -> dtypes.DType:
        return self._splits

    def _form(self) -> Any:
        return self._stored, self._depth, self._stored or self._ragged

    def _open(self, column: Any) -> Any:
        value = super()._open(column)
        if not self.shape or self.ragged_rank:
            return value
        row = operation(lambda: value._decoded(None) if self._stored else value._opened()[0])()
        if isinstance(row, Traced):
            row = shapes.checked_shape(row, self.shape)
            row._opened_from = value._column()
        return row

    def _pack(self, value: Any) -> Traced:
        if not isinstance(value, RaggedTensor):
            value = shapes.checked_shape(operand(value, self.dtype), self.shape)
        found = getattr(value, "ragged_rank", 0)
        if found > self._ragged or not self.shape.is_compatible_with(value.shape):
            raise TypeError(f"expected {self._ragged} ragged axes in {self.shape}, found {value}")
        flat, lengths = (value.flat_values, value.nested_row_lengths()) if found else (value, ())
        if found < self._ragged:
            more = RaggedTensor.from_tensor(flat, ragged_rank=self._ragged - found)
            flat, lengths = more.flat_values, lengths + more.nested_row_lengths()
        return forms.packed([*map(_wide, lengths), operand(flat, self.dtype)], self)
