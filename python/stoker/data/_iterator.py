"""Iterators over datasets."""

from __future__ import annotations

from typing import Any, Self

from stoker import _core, _nest, errors


class Iterator:
    """Yields a dataset's elements as NumPy values. After an error it goes on with what follows."""

    def __init__(self, plan: _core.Plan, element_spec: Any) -> None:
        self.element_spec = element_spec
        self._pack = _nest.packer(element_spec)
        self._flat = _core.Iterator(plan)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._pack(next(self._flat))

    def next(self) -> Any:
        return self.__next__()

    def get_next(self) -> Any:
        """Like `next`, but the end is an OutOfRangeError."""
        try:
            return self.__next__()
        except StopIteration:
            raise errors.OutOfRangeError("the dataset has no more elements") from None
