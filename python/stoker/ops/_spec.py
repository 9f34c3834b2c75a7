"""What is known about a tensor before any data is read."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from stoker import _dtypes as dtypes
from stoker import _nest

Dims = Iterable[int | None]


class TensorShape:
    """A tensor's dimensions, each None if it is not fixed. Equal to a tuple or list of them.

    `TensorShape(None)` leaves even their number open.
    """

    def __init__(self, dims: Dims | int | None) -> None:
        self._open: bool = dims is None or (isinstance(dims, TensorShape) and dims._open)
        sizes = () if dims is None or self._open else dims if isinstance(dims, Iterable) else [dims]
        self._dims = tuple(None if size is None else operator.index(size) for size in sizes)
        if any(size is not None and size < 0 for size in self._dims):
            raise ValueError(f"a shape cannot have a negative dimension: {self._dims}")

    @property
    def rank(self) -> int | None:
        return None if self._open else len(self._dims)

    ndims = rank

    def as_list(self) -> list[int | None]:
        if self._open:
            raise ValueError("the tensor's rank is not known; state it with ensure_shape")
        return list(self._dims)

    def is_fully_defined(self) -> bool:
        return not self._open and None not in self._dims

    def num_elements(self) -> int | None:
        known = [size for size in self._dims if size is not None]
        return math.prod(known) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Dims | None) -> bool:
        """Whether one tensor could have both shapes."""
        shape = TensorShape(other)
        if self._open or shape._open:
            return True
        pairs = zip(self, shape, strict=False)
        return self.rank == shape.rank and all(a == b or None in (a, b) for a, b in pairs)

    def merge_with(self, other: Dims | None) -> TensorShape:
        """All that either shape says."""
        shape = TensorShape(other)
        if not self.is_compatible_with(shape):
            raise ValueError(f"the shapes {self} and {shape} contradict each other")
        if self._open or shape._open:
            return shape if self._open else self
        return TensorShape(b if a is None else a for a, b in zip(self, shape, strict=True))

    def assert_is_compatible_with(self, other: Dims | None) -> None:
        self.merge_with(other)

    def with_rank(self, rank: int) -> TensorShape:
        return self.merge_with([None] * rank)

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self and len(self) < rank:
            raise ValueError(f"the shape {self} must have at least {rank} axes")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self and len(self) > rank:
            raise ValueError(f"the shape {self} must have at most {rank} axes")
        return self

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"the shape {self} is not fully defined")

    def most_specific_compatible_shape(self, other: Dims | None) -> TensorShape:
        """What both shapes say."""
        shape = TensorShape(other)
        if self._open or self.rank != shape.rank:
            return TensorShape(None)
        return TensorShape(a if a == b else None for a, b in zip(self, shape, strict=True))

    def concatenate(self, other: Dims | None) -> TensorShape:
        shape = TensorShape(other)
        return TensorShape(None if self._open or shape._open else self._dims + shape._dims)

    __add__ = concatenate

    def __radd__(self, other: Dims) -> TensorShape:
        return TensorShape(other) + self

    def __bool__(self) -> bool:
        return not self._open

    def __len__(self) -> int:
        return len(self.as_list())

    def __iter__(self) -> Iterator[int | None]:
        return iter(self.as_list())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return TensorShape(None if self._open else self._dims[index])
        return None if self._open else self._dims[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TensorShape):
            return (self._open, self._dims) == (other._open, other._dims)
        return isinstance(other, tuple | list) and not self._open and self._dims == tuple(other)

    def __hash__(self) -> int:
        return hash(self._dims)

    def __str__(self) -> str:
        return "<unknown>" if self._open else str(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._open else list(self._dims)})"


@dataclass(frozen=True, init=False)
class TensorSpec:
    """The shape and type of one tensor of a dataset's elements."""

    shape: TensorShape
    dtype: dtypes.DType

    def __init__(
        self, shape: Dims | int | None, dtype: Any = dtypes.float32, name: str | None = None
    ) -> None:
        object.__setattr__(self, "shape", TensorShape(shape))
        object.__setattr__(self, "dtype", dtypes.as_dtype(dtype))
        object.__setattr__(self, "name", name)

    def _replace(self, **changes: Any) -> Self:
        spec = copy.copy(self)
        vars(spec).update(changes)
        return spec

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether one value could fit both."""
        other = getattr(spec_or_tensor, "_spec", spec_or_tensor)
        kind = type(other) if isinstance(other, TensorSpec) else TensorSpec
        fits = kind is type(self) and self.dtype == other.dtype
        return fits and self.shape.is_compatible_with(other.shape)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return TensorSpec(tensor.shape, tensor.dtype, name)

    def _form(self) -> Any:
        """Equal for specs whose values a dataset holds alike."""

    def _batched(self, rows: int | None) -> Self:
        return self._replace(shape=TensorShape([rows]) + self.shape)

    def _unbatched(self) -> Self:
        if self.shape.rank == 0:
            raise ValueError(f"cannot unbatch a scalar: {self}")
        return self._replace(shape=self.shape[1:])

    def _open(self, column: Any) -> Any:
        """What users see of a value that a dataset holds under this spec."""
        return column


def packer(element_spec: Any) -> _nest.Packer:
    """A function that makes an element of the values of its columns."""
    pack, specs = _nest.packer(element_spec), _nest.flatten(element_spec)
    if all(type(spec) is TensorSpec for spec in specs):
        return pack
    return lambda flat: pack([spec._open(x) for spec, x in zip(specs, flat, strict=True)])
