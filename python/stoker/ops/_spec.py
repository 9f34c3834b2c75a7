"""What is known about a tensor before any data is read."""

import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from stoker import dtypes


class TensorShape:
    """A tensor's dimensions, each None if it is not fixed. Equal to a tuple or list of them."""

    def __init__(self, dims: Iterable[int | None] | int) -> None:
        sizes = dims if isinstance(dims, Iterable) else [dims]
        self._dims = tuple(None if size is None else operator.index(size) for size in sizes)
        if any(size is not None and size < 0 for size in self._dims):
            raise ValueError(f"a shape cannot have a negative dimension: {self._dims}")

    @property
    def rank(self) -> int:
        return len(self._dims)

    def as_list(self) -> list[int | None]:
        return list(self._dims)

    def is_fully_defined(self) -> bool:
        return None not in self._dims

    def num_elements(self) -> int | None:
        known = [size for size in self._dims if size is not None]
        return math.prod(known) if self.is_fully_defined() else None

    def __len__(self) -> int:
        return len(self._dims)

    def __iter__(self) -> Iterator[int | None]:
        return iter(self._dims)

    def __getitem__(self, index: int | slice) -> Any:
        return TensorShape(self._dims[index]) if isinstance(index, slice) else self._dims[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorShape | tuple | list) and self._dims == tuple(other)

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({list(self._dims)})"


@dataclass(frozen=True, init=False)
class TensorSpec:
    """The shape and type of one tensor of a dataset's elements."""

    shape: TensorShape
    dtype: dtypes.DType

    def __init__(self, shape: Iterable[int | None] | int, dtype: Any = dtypes.float32) -> None:
        object.__setattr__(self, "shape", TensorShape(shape))
        object.__setattr__(self, "dtype", dtypes.as_dtype(dtype))
