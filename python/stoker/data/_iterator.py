"""Iterators over datasets."""

from __future__ import annotations

from typing import Any, Self

from stoker import _core, errors
from stoker.data import _explain, _values
from stoker.data._optional import Optional
from stoker.ops import _spec
from stoker.ops._tracing import live, recording


class Iterator:
    """Yields a dataset's elements as NumPy values. After an error it goes on with what follows."""

    def __init__(self, plan: _core.Plan, element_spec: Any, *, _plain: bool = True) -> None:
        self.element_spec = element_spec
        self._plan = plan
        self._pack = _spec.packer(element_spec)
        self._dress = None if _plain else _values.WITH_NUMPY_METHOD
        self._flat = _core.Iterator(plan, self._dress)
        self._clocks = _explain.Clocks.now()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if recording.tracing():
            live.refuse("an iterator")
        if reason := live.iterator_refusal.get():
            raise TypeError(reason)
        return self._pack(next(self._flat))

    def next(self) -> Any:
        return self.__next__()

    def get_next(self) -> Any:
        """Like `next`, but the end is an OutOfRangeError."""
        try:
            return self.__next__()
        except StopIteration:
            raise errors.OutOfRangeError("the dataset has no more elements") from None

    def get_next_as_optional(self) -> Optional:
        try:
            return Optional(self.element_spec, (self.__next__(),))
        except StopIteration:
            return Optional.empty(self.element_spec)

    def get_state(self) -> bytes:
        """The place after the last element that was returned. It holds positions, not data."""
        return self._flat.get_state()

    def set_state(self, state: bytes) -> None:
        """Goes on from where `get_state` was called, in this process or another, on a dataset that
        was built alike. If the state is refused, the iterator stays where it was."""
        self._flat = _core.Iterator(self._plan, self._dress, bytes(memoryview(state)))
        self._clocks = _explain.Clocks.now()

    def explain(self) -> _explain.Explanation:
        """What each stage has done so far, and what limits the pipeline or the loop around it."""
        return _explain.explain(self._flat, self._clocks)

    @property
    def ignored_errors(self) -> int:
        """How many failures `ignore_errors` has skipped, also in what has been read ahead."""
        return self.explain().ignored_errors
