"""Runs the steps of a Keras model on batches from an infeed, several to a compiled loop.

A loop ends by itself before a batch of another shape, a dataset's error or the epoch's end, so the
model's state always comes back whole. Python then looks at what is next.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from stoker import _core, replicas
from stoker._arrays import Layout
from stoker._device import feed as _feed
from stoker._device import replication as _replication
from stoker._device import streams, synthetic
from stoker._jax import queues as jax_queues
from stoker._keras.grouping import Grouping
from stoker.data import Dataset
from stoker.ops import TensorSpec
from stoker.replicas._collectives import all_reduce

# (state, batch) -> (outputs, state). A replica's also takes whether the batch is its own.
Step = Callable[..., tuple[Any, Any]]

_MOST_OUTPUTS = 256  # that one loop holds


class Batches:
    """One pass over a dataset: through an infeed, or for other takers as Keras's own iterator."""

    def __init__(self, feed: _feed.Feed, on_host: Callable[[], Iterator[Any]], count: int) -> None:
        self._source = feed
        self._count = count
        self._open_on_host = on_host

    def __iter__(self) -> Batches:
        return self

    def __next__(self) -> Any:
        return next(self._on_host)

    @functools.cached_property
    def _on_host(self) -> Iterator[Any]:
        return iter(self._open_on_host())

    @functools.cached_property
    def feed(self) -> _feed.Feed:
        self._source.start(self._count)
        return self._source

    @functools.cached_property
    def queue(self) -> Any:
        return jax.device_put(np.int32(self.feed.number))

    @functools.cached_property
    def structure(self) -> streams.Structure:
        return streams.structure_of(self._source.dataset.element_spec)

    def pause(self, paused: bool) -> None:
        """Makes a running loop end after its current step."""
        _core.infeed_pause(self._source.handle, paused)


def _stacked(batches: Iterator[list[Any]], count: int) -> Iterator[tuple[Any, ...]]:
    for _, alike in itertools.groupby(batches, lambda leaves: [x.shape for x in leaves]):
        while group := list(itertools.islice(alike, count)):
            yield tuple(map(np.stack, zip(*group, strict=True)))


def _as_array(leaf: Any) -> Any:
    array = np.asarray(leaf) if hasattr(leaf, "__array__") else None
    if array is None or array.dtype.kind in "OSU":
        raise TypeError(f"only dense numbers can go to the device, not {leaf!r:.200}")
    return array


class HostBatches(Batches):
    """Batches that Python reads for the infeed, singly or in groups. The first gives the types."""

    def __init__(
        self,
        on_host: Callable[[], Iterator[Any]],
        groups: Grouping | None,
        depth: int,
        device: int,
        count: int,
        name: str | None = None,
    ) -> None:
        self._open_on_host, self._groups, self._name = on_host, groups, name
        self._depth, self._device = depth, device
        self._count = count if groups is None or count < 0 else -(-count // groups.count)

    @functools.cached_property
    def _opened(self) -> tuple[_feed.Feed, streams.Structure]:
        rest, groups = iter(self._open_on_host()), self._groups
        first = list(itertools.islice(rest, 1))
        leaves, tree = jax.tree.flatten(first[0] if first else 0.0)
        arrays = [_as_array(leaf) for leaf in leaves] if first else [np.zeros(())]
        specs = tuple(TensorSpec([None] * (x.ndim + bool(groups)), x.dtype) for x in arrays)

        def elements() -> Iterator[tuple[Any, ...]]:
            flat = ([*map(_as_array, jax.tree.leaves(x))] for x in itertools.chain(first, rest))
            return map(tuple, flat) if groups is None else _stacked(flat, groups.count)

        dataset = Dataset.from_generator(elements, output_signature=specs, name=self._name)
        return _feed.Feed(dataset, self._depth, self._device), (tree, tuple(range(len(specs))))

    @property
    def _source(self) -> _feed.Feed:  # type: ignore[override]
        return self._opened[0]

    @functools.cached_property
    def structure(self) -> streams.Structure:
        return self._opened[1]


def count_batches(epochs: Any) -> int:
    """After how many synthetic data ends, or -1."""
    count = epochs.data_adapter.num_batches
    if count is None and not epochs.steps_per_epoch and synthetic.replaces("infeed"):
        raise ValueError("synthetic data has no end, so give the number of steps")
    return -1 if count is None else int(count)


def count_steps(model: Any, epochs: Any, groups: Grouping | None, replicas: int) -> None:
    """Tells Keras how many batches each execution takes."""
    steps = model.steps_per_execution
    if groups is not None:
        groups.check_steps(epochs.steps_per_epoch, replicas)
        steps = groups.groups_per_execution(model) * groups.count
    epochs.steps_per_execution = steps * replicas


def count_taken(feed: _feed.Feed, before: int) -> int:
    """How many elements a run has taken from an infeed that had given `before`."""
    if count := _core.infeed_counters(feed.handle)[0] - before:
        return count
    _core.infeed_discard(feed.handle, 1, False)  # a device that only pre-compiles takes nothing
    return 1


def dequeue(queue: Any, layout: Layout, replicated: bool) -> tuple[Any, ...]:
    """Gives the queue, the tensors and, to each of several replicas, whether they are its own."""
    replication = _replication.current()
    if not replicated or replication.local == 1:
        return jax_queues.dequeue_threaded(queue, layout)
    before = jax_queues.taken(queue)
    queue, tensors = jax_queues.dequeue_threaded(queue, layout, f"{replication.options},fill")
    dealt = (jax_queues.taken(queue) - before).astype("int32")
    return queue, tensors, replicas.index() % replication.local < dealt


def continues(queue: Any, wanted: Any, replicated: bool) -> Any:
    if not replicated:
        return jax_queues.continues(queue, wanted)
    replication = _replication.current()
    here = jax_queues.continues(queue, wanted, replication.options)
    return all_reduce(here, "and") if replication.processes > 1 else here


class Loop:
    """Up to `steps` steps a call. It gives the last step's outputs, or with `keeps_all` all.

    A step of a `replicated` loop takes a batch for each replica, or as many as there are.
    """

    def __init__(self, step: Step, steps: int, keeps_all: bool, replicated: bool = False) -> None:
        self._longest = min(steps, _MOST_OUTPUTS if keeps_all else np.iinfo(np.int32).max)
        self._step = jax.jit(step)
        self._keeps_all = keeps_all
        self._replicated = replicated
        self._program = functools.lru_cache(None)(self._make_program)

    def run(self, state: Any, batches: Batches, layout: Layout, most: int) -> tuple[Any, Any, int]:
        """`layout` is the next batch's. Returns the outputs, the state and the batches taken."""
        program = self._program(batches.structure, layout)
        handle = batches.feed.handle
        before, _ = _core.infeed_counters(handle)
        outputs, state, _ = program(state, batches.queue, min(most, self._longest))
        count = count_taken(batches.feed, before)
        if self._keeps_all and self._longest > 1:
            outputs = jax.tree.map(lambda rows: np.concatenate(np.asarray(rows)[:count]), outputs)
        return outputs, state, count

    def _make_program(self, structure: streams.Structure, layout: Layout) -> Any:
        def one_step(state: Any, queue: Any, most: Any = 1) -> tuple[Any, Any, Any]:
            queue, tensors, *fed = dequeue(queue, layout, self._replicated)
            return *self._step(state, streams.pack(structure, tensors), *fed), queue

        def some_steps(state: Any, queue: Any, most: Any) -> tuple[Any, Any, Any]:
            def iterate(carried: Any) -> Any:
                kept, state, done, _ = carried
                outputs, state, same_queue = one_step(state, queue)
                if self._keeps_all:
                    outputs = jax.tree.map(lambda rows, x: rows.at[done].set(x), kept, outputs)
                return (
                    outputs,
                    state,
                    done + 1,
                    continues(same_queue, done + 1 < most, self._replicated),
                )

            rows = (self._longest,) if self._keeps_all else ()
            outputs = jax.eval_shape(one_step, state, queue)[0]
            blank = jax.tree.map(lambda x: jnp.zeros(rows + x.shape, x.dtype), outputs)
            outputs, state, done, _ = lax.while_loop(
                lambda carried: carried[3], iterate, (blank, state, 0, True)
            )
            return outputs, state, done

        return jax.jit(one_step if self._longest == 1 else some_steps, donate_argnums=0)
