"""Runs the steps of a Keras model on batches from an infeed, several to a compiled loop.

A loop ends by itself before a batch of another shape, a dataset's error or the epoch's end, so the
model's state always comes back whole. Python then looks at what is next.
"""

from __future__ import annotations

import functools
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
from stoker._device import streams
from stoker._jax import queues as jax_queues
from stoker.replicas._collectives import all_reduce

# (state, batch) -> (outputs, state). A replica's also takes whether the batch is its own.
Step = Callable[..., tuple[Any, Any]]

_MOST_OUTPUTS = 256  # that one loop holds


class Batches:
    """One pass over a dataset: through an infeed, or for other takers as Keras's own iterator."""

    def __init__(self, feed: _feed.Feed, on_host: Callable[[], Iterator[Any]], count: int) -> None:
        self._feed = feed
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
        self._feed.start(self._count)
        return self._feed

    @functools.cached_property
    def queue(self) -> Any:
        return jax.device_put(np.int32(self.feed.number))

    @functools.cached_property
    def structure(self) -> streams.Structure:
        return streams.structure_of(self._feed.dataset.element_spec)

    def pause(self, paused: bool) -> None:
        """Makes a running loop end after its current step."""
        _core.infeed_pause(self._feed.handle, paused)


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
        count = _core.infeed_counters(handle)[0] - before
        if not count:  # a device that only pre-compiles takes nothing
            count = 1
            _core.infeed_discard(handle, count, False)
        if self._keeps_all and self._longest > 1:
            outputs = jax.tree.map(lambda rows: np.concatenate(np.asarray(rows)[:count]), outputs)
        return outputs, state, count

    def _dequeue(self, queue: Any, layout: Layout) -> tuple[Any, ...]:
        replication = _replication.current()
        if not self._replicated or replication.local == 1:
            return jax_queues.dequeue_threaded(queue, layout)
        before = jax_queues.taken(queue)
        queue, tensors = jax_queues.dequeue_threaded(queue, layout, f"{replication.options},fill")
        dealt = (jax_queues.taken(queue) - before).astype("int32")
        return queue, tensors, replicas.index() % replication.local < dealt

    def _continues(self, queue: Any, wanted: Any) -> Any:
        if not self._replicated:
            return jax_queues.continues(queue, wanted)
        replication = _replication.current()
        here = jax_queues.continues(queue, wanted, replication.options)
        return all_reduce(here, "and") if replication.processes > 1 else here

    def _make_program(self, structure: streams.Structure, layout: Layout) -> Any:
        def one_step(state: Any, queue: Any, most: Any = 1) -> tuple[Any, Any, Any]:
            queue, tensors, *fed = self._dequeue(queue, layout)
            return *self._step(state, streams.pack(structure, tensors), *fed), queue

        def some_steps(state: Any, queue: Any, most: Any) -> tuple[Any, Any, Any]:
            def iterate(carried: Any) -> Any:
                kept, state, done, _ = carried
                outputs, state, same_queue = one_step(state, queue)
                if self._keeps_all:
                    outputs = jax.tree.map(lambda rows, x: rows.at[done].set(x), kept, outputs)
                return outputs, state, done + 1, self._continues(same_queue, done + 1 < most)

            rows = (self._longest,) if self._keeps_all else ()
            outputs = jax.eval_shape(one_step, state, queue)[0]
            blank = jax.tree.map(lambda x: jnp.zeros(rows + x.shape, x.dtype), outputs)
            outputs, state, done, _ = lax.while_loop(
                lambda carried: carried[3], iterate, (blank, state, 0, True)
            )
            return outputs, state, done

        return jax.jit(one_step if self._longest == 1 else some_steps, donate_argnums=0)
