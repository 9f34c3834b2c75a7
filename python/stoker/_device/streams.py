"""A dataset's iterator as an argument of Strategy.run, where it becomes an infeed."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any

import jax
import numpy as np

from stoker import _core, _nest
from stoker._arrays import Layout
from stoker._device import feed, replication, synthetic
from stoker._jax import queues as jax_queues
from stoker.data import Dataset, Iterator

# The pytree of an element, and for each of its leaves which of the element's tensors that is.
Structure = tuple[Any, tuple[int, ...]]


def structure_of(element_spec: Any) -> Structure:
    numbered = _nest.packer(element_spec)(range(len(_nest.flatten(element_spec))))
    order, tree = jax.tree.flatten(numbered)
    return tree, tuple(order)


def pack(structure: Structure, tensors: list[Any]) -> Any:
    return structure[0].unflatten([tensors[i] for i in structure[1]])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stream:
    """What a traced function sees. The queue is traced, so one program serves every iterator."""

    queue: Any
    layout: Layout = dataclasses.field(metadata={"static": True})
    structure: Structure = dataclasses.field(metadata={"static": True})

    def dequeue(self) -> Any:
        options = replication.current().options
        return pack(self.structure, jax_queues.dequeue(self.queue, self.layout, options))

    __next__ = get_next = dequeue


class _Lent:
    """Stands in for an iterator's machinery while an infeed has its position."""

    def __init__(self, iterator: Iterator, device: int) -> None:
        dataset = object.__new__(Dataset)
        dataset._plan, dataset._spec = iterator._plan, iterator.element_spec
        layout = feed.static_layout(dataset)
        self._iterator = weakref.proxy(iterator)
        self._feed = feed.Feed(dataset, feed.NO_STAGING, device)
        self.stream = Stream(np.int32(self._feed.number), layout, structure_of(dataset._spec))
        self._state = iterator.get_state()
        self._is_synthetic = synthetic.replaces("infeed")
        if self._is_synthetic:
            self._feed.start()
        else:
            self._feed.start_dataset(self._state)

    def get_state(self) -> bytes:
        return self._state if self._is_synthetic else _core.infeed_state(self._feed.handle)

    def _take_back(self) -> Any:
        self._iterator.set_state(self.get_state())
        return self._iterator._flat

    def __next__(self) -> Any:
        return next(self._take_back())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._take_back(), name)


def lend(iterator: Iterator, device: int) -> Stream:
    """Moves the iterator's position to an infeed, until the host next asks it for an element."""
    lent: Any = iterator._flat
    if not isinstance(lent, _Lent):
        iterator._flat = lent = _Lent(iterator, device)  # type: ignore[assignment]
    stream: Stream = lent.stream
    return stream
