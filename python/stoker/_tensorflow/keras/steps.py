"""The steps of a Keras model on the TensorFlow backend, several to a compiled loop.

They use the infeed of the JAX trainer, so a loop ends by itself in the same cases.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import jax
import keras
import numpy as np
import tensorflow as tf

from stoker import _core, errors
from stoker._arrays import Layout
from stoker._device import feed, replication, running, streams
from stoker._keras import grouping, infeed
from stoker._tensorflow import door
from stoker._tensorflow.keras import replicas as over_replicas


def _count_replicas(model: Any, trains: bool) -> int:
    """Inside the strategy's scope. Only training has replicas."""
    if not trains:
        return 1
    if replication.current().processes > 1:
        raise errors.UnimplementedError(
            "fit over several processes needs Keras's JAX backend: set KERAS_BACKEND=jax"
        )
    groups = grouping.of(model)
    if groups is not None and groups.count_replicas is not None:
        return groups.count_replicas()
    return replication.current().local


def _plain(batch: Any) -> Any:
    """Keras sends an Optional for an input that is None."""
    return keras.tree.map_structure(
        lambda x: None if isinstance(x, tf.experimental.Optional) else x, batch
    )


def batches(model: Any, strategy: Any, epochs: Any, trains: bool, depth: int) -> infeed.Batches:
    """For one pass of Keras's iterator over an epoch."""
    adapter, groups = epochs.data_adapter, grouping.of(model) if trains else None
    with strategy._entered():
        replicas, device = _count_replicas(model, trains), running.find_device().id
    infeed.count_steps(model, epochs, groups, replicas)

    def on_host() -> Iterator[Any]:
        if hasattr(adapter, "plain_dataset"):
            return adapter.get_numpy_iterator()  # type: ignore[no-any-return]
        return map(_plain, adapter.get_tf_dataset())

    count = infeed.count_batches(epochs)
    dataset = getattr(adapter, "plain_dataset", None)
    if dataset is not None and groups is None:
        feed.check_numeric(dataset)
        return infeed.Batches(feed.Feed(dataset, depth, device), on_host, count)
    name = feed.TENSORFLOW_STAGE if type(adapter).__name__ == "TFDatasetAdapter" else None
    return infeed.HostBatches(on_host, groups, depth, device, count, name)


def _specs(structure: streams.Structure, layout: Layout) -> Any:
    return streams.pack(structure, [tf.TensorSpec(shape, dtype) for dtype, shape in layout])


class Steps:
    """Stands for a model's train_function, test_function or predict_function."""

    def __init__(self, model: Any, strategy: Any, kind: str) -> None:
        self._model, self._strategy, self._kind = model, strategy, kind
        self._plain = tf.function(getattr(model, f"{kind}_step"), autograph=False)
        self._groups = grouping.of(model) if kind == "train" else None
        self._loop = functools.cache(self._make_loop)
        with strategy._entered():
            self._replicas = _count_replicas(model, kind == "train")

    def __call__(self, batches: Any) -> Any:
        if isinstance(batches, infeed.Batches):
            with replication.local_count(self._replicas):
                return self._run_fed(batches)
        if self._groups is not None:
            grouping.refuse_single_batch(self._model)
        with replication.local_count(1):
            outputs = [self._run_one(batch) for batch in batches]
        if self._kind != "predict" or len(outputs) == 1:
            return outputs[-1]
        return tf.nest.map_structure(_join, *outputs)

    def _run_one(self, batch: Any) -> Any:
        def convert(x: Any) -> Any:
            is_array = isinstance(x, np.ndarray) and x.dtype == np.float64
            return x.astype(keras.config.floatx()) if is_array else x

        return self._strategy.run(self._plain, [tf.nest.map_structure(convert, _plain(batch))])

    def _run_fed(self, batches: infeed.Batches) -> Any:
        model, groups, logs = self._model, self._groups, None
        steps = model.steps_per_execution if groups is None else groups.groups_per_execution(model)
        left, queue = steps * self._replicas, batches.feed
        while left > 0 and (layout := queue.peek()) is not None:
            before, _ = _core.infeed_counters(queue.handle)
            most = np.int32(min(-(-left // self._replicas), np.iinfo(np.int32).max))
            loop = self._loop(batches.structure, layout)
            logs = self._strategy.run(loop, [np.int32(queue.number), most])
            left -= infeed.count_taken(queue, before)
        if logs is None:
            raise StopIteration
        return logs

    def _make_step(self, specs: Any) -> Any:
        """A concrete function of a batch, or a group, and whether that is the replica's own."""
        model, groups = self._model, self._groups
        step = getattr(model, f"{self._kind}_step")
        if groups is not None:
            step = functools.partial(groups.step, model)
        if groups is not None or self._replicas > 1:
            # Keras makes its variables in the first step, and what follows must find them.
            batch = jax.tree.map(lambda x: tf.TensorSpec(x.shape[bool(groups) :], x.dtype), specs)
            self._plain.get_concrete_function(batch)

        def one_step(batch: Any, fed: Any) -> Any:
            if self._replicas == 1:
                return step(batch)
            return over_replicas.step(model, step, batch, fed)

        function = tf.function(one_step, autograph=False)
        return function.get_concrete_function(specs, tf.TensorSpec((), tf.bool))

    def _make_loop(self, structure: streams.Structure, layout: Layout) -> Any:
        def deal(queue: Any) -> Any:
            _, tensors, *fed = infeed.dequeue(queue, layout, replicated=True)
            return tensors, fed[0] if fed else True

        def continues(queue: Any, wanted: Any) -> Any:
            return infeed.continues(queue, wanted, replicated=True)

        def some_steps(queue: Any, most: Any) -> Any:
            step = self._make_step(_specs(structure, layout))

            def iterate(_: Any, done: Any, goes_on: Any) -> Any:
                tensors, fed = door.call(deal, queue, exact=True, acts=True)
                logs = step(streams.pack(structure, tensors), fed)
                more = door.call(continues, queue, done + 1 < most, exact=True, acts=True)
                return logs, done + 1, more

            blank = tf.nest.map_structure(
                lambda x: tf.zeros(x.shape, x.dtype), step.structured_outputs
            )
            return tf.while_loop(lambda *state: state[2], iterate, (blank, 0, True))[0]

        some_steps.__name__ = f"{self._kind}_steps"
        return tf.function(some_steps, autograph=False)


def _join(*parts: Any) -> Any:
    return tf.concat(parts, 0) if parts[0].shape.rank else tf.stack(parts)
