"""A dataset holds a sparse or ragged tensor as strings, called boxes, so that it passes through
every stage as they do. Batching adds axes outside the boxes. A box has one of two forms:

- Listed: a list of values, or of such lists, as a record holds it. See src/data/ops/lists.c.
- Packed: a parcel that holds a parcel of each part. It takes any type and any nesting.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from stoker import _dtypes as dtypes
from stoker import _nest
from stoker.ops._functions import control, parcels, shapes, slicing
from stoker.ops._functions.elementwise import cast
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Composite, Traced
from stoker.ops._tracing.recording import apply, apply_one
from stoker.ops._tracing.values import computed, operand, operation


class BoxSpec(TensorSpec):
    _stored: dtypes.DType | None = None  # in a listed box; `dtype` differs after a cast
    _depth: int  # axes within a box
    _splits: dtypes.DType = dtypes.int64
    _keeps_width: ClassVar[bool] = False  # whether an unbatched row has the width of its batch
    value_type: ClassVar[Any]

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(shape, dtype)
        vars(self)["_depth"] = self.shape.rank or 0

    @classmethod
    def _of(cls, outer: TensorShape, dtype: dtypes.DType, depth: int = 1) -> Self:
        """Of listed boxes."""
        return cls(outer + [None] * depth, dtype)._replace(_stored=dtype, _depth=depth)

    def _form(self) -> Any:
        return self._stored, self._depth

    def _outer(self) -> TensorShape:
        if not self.shape and self._stored is None:
            raise ValueError(f"the rank of {self} must be known")
        return TensorShape(self.shape[: -self._depth or None])

    def _open(self, column: Any) -> Any:
        if isinstance(column, Traced):
            column = Traced(TensorSpec(self._outer(), dtypes.string), column._output)
        value = object.__new__(self.value_type)
        value._spec, value._boxes = self, column
        return value

    def _pack(self, value: Any) -> Traced:
        """The column for a value, in this spec's form."""
        raise NotImplementedError


def packed(parts: Sequence[Any], spec: BoxSpec) -> Traced:
    return Traced(spec, parcels.wrap(shapes.stack(list(map(parcels.wrap, parts))))._output)


def unpacked(boxes: Any, specs: Sequence[TensorSpec]) -> list[tuple[Any, Any]]:
    """For each part: those of all boxes joined along the first axis, and the length of each. For
    a lone box, the part and None."""
    x, inner = operand(boxes), TensorSpec([len(specs)], dtypes.string)
    if x.shape.rank == 0:
        parts = parcels.unwrap(x, inner)
        return [(parcels.unwrap(parts[i], spec), None) for i, spec in enumerate(specs)]
    parts = parcels.unwrap(shapes.reshape(x, [-1]), inner)
    return [parcels.joined(parts[:, i], spec) for i, spec in enumerate(specs)]


def padded(
    boxes: Traced,
    dtype: dtypes.DType,
    depth: int,
    padding: Any,
    key: str = "",
    inner: Any = (),
    exact: bool = False,
) -> Traced:
    """The values in listed boxes, each list filled up to the longest."""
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


@operation
def _flat_parts(spec: Any, boxes: Any) -> list[Any]:
    rank = spec.shape.rank
    specs = [TensorSpec([None], spec._stored)]
    specs += [TensorSpec(dims, dtypes.int64) for dims in ([None, rank], [rank], [None], [None])]
    settings = {"dtype": spec._stored._code, "sequences": spec._depth == 2}
    values, indices, dims, *splits = apply("flat_lists", [operand(boxes)], specs, settings)
    return [cast(values, spec.dtype), indices, dims, *(cast(x, spec._splits) for x in splits)]


class Boxed(Composite):
    """One that was put together has its `_parts` and no boxes; any other opens its boxes."""

    _spec: Any
    _boxes: Any = None
    __array_ufunc__ = None

    @property
    def dtype(self) -> dtypes.DType:
        return self._spec.dtype  # type: ignore[no-any-return]

    def get_shape(self) -> TensorShape:
        return self.shape  # type: ignore[attr-defined, no-any-return]

    @property
    def _is_listed(self) -> bool:
        return self._spec._stored is not None

    @functools.cached_property
    def _listed(self) -> Any:
        """Values, indices, dense shape, row splits, and the splits of a sequence's steps."""
        return _flat_parts(self._spec, self._boxes)

    @functools.cached_property
    def _parts(self) -> Any:
        return operation(self._opened)()

    def _opened(self) -> Any:
        raise NotImplementedError

    def _row(self, index: Any) -> Any:
        raise NotImplementedError

    def _with_values(self, values: Any) -> Any:
        raise NotImplementedError

    def _column(self) -> Traced:
        if self._boxes is None:
            return self._plain_column()
        return Traced(self._spec, operand(self._boxes)._output)

    def _split(self, count: Any, spec: BoxSpec) -> Traced:
        """A column with a box of `spec` for each row."""
        boxes = control.map_fn(
            lambda i: Traced(TensorSpec((), dtypes.string), spec._pack(self._row(i))._output),
            shapes.range(cast(count, dtypes.int64)),
        )
        return Traced(spec._batched(self.get_shape()[0]), operand(boxes)._output)

    def _computed(self) -> Self:
        value = copy.copy(self)
        for name in ("_boxes", "_parts", "_listed"):
            if name in vars(self):
                vars(value)[name] = computed(vars(self)[name])
        return value

    def _cast(self, dtype: dtypes.DType) -> Any:
        if self.dtype is self._spec._stored and dtypes.string not in (dtype, self.dtype):
            return self._spec._replace(dtype=dtype)._open(self._boxes)
        return self if dtype is self.dtype else self._with_values(cast(self._parts[0], dtype))

    def _scattered(self, indices: Any, dims: Any, default_value: Any) -> Any:
        filler = shapes.zero(self.dtype) if default_value is None else default_value
        filled = shapes.broadcast_to(operand(filler, self.dtype), dims)
        return slicing.tensor_scatter_nd_update(filled, indices, self._parts[0])

    def _decoded(self, default_value: Any) -> Any:
        """Listed boxes as a dense tensor."""
        spec, boxes = self._spec, operand(self._boxes)
        if spec.dtype is spec._stored or default_value is None:
            return cast(padded(boxes, spec._stored, spec._depth, default_value), spec.dtype)
        return self._scattered(self._listed[1], self._listed[2], default_value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}{self.get_shape()}>"


def has_rows(spec: Any) -> bool:
    """Whether the unbatch stage can split its column as it is."""
    if not isinstance(spec, BoxSpec):
        return True
    return spec._outer().rank != 0 and (spec._stored is not None or not spec._keeps_width)


def unbatch_settings(element_spec: Any) -> dict[str, Any]:
    """What src/data/stages/elements/unbatch.c must know of an element's sparse tensors."""
    return {
        f"_sparse.{index}": np.array([spec._stored._code, spec._depth], np.int64)
        for index, spec in enumerate(_nest.flatten(element_spec))
        if getattr(spec, "_keeps_width", False) and spec._stored is not None
    }
