"""A training step of Keras's TensorFlow backend over replicas, which all keep the same state."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from stoker import replicas
from stoker._keras import grouping, private, replicated
from stoker._tensorflow import door


def _mean(tree: Any, fed: Any) -> Any:
    """Over the replicas that have a batch of their own."""
    return door.call(
        lambda x, own: replicated.weighted_mean(x, own.astype("float32")), tree, fed, exact=True
    )


class _Metrics:
    """Has each replica update its metrics with the values of all, which suits any metric."""

    def __init__(self, fed: Any) -> None:
        self.count = replicas.cross_replica_sum(tf.cast(fed, tf.int32))  # they are the first
        self._is_updating = False

    def update(self, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        if self._is_updating:  # by a metric that holds this one
            plain(*args, **kwargs)
            return
        leaves = tf.nest.flatten((args, kwargs))
        tensors = {
            i: [x, private.get_keras_mask(x)] for i, x in enumerate(leaves) if tf.is_tensor(x)
        }
        gathered = door.call(replicas.all_gather, tensors, exact=True)

        def take_turn(turn: Any) -> tuple[Any]:
            filled = list(leaves)
            for i, (rows, masks) in gathered.items():
                filled[i] = rows[turn]
                if masks is not None:
                    private.set_keras_mask(filled[i], masks[turn])
            its_args, its_kwargs = tf.nest.pack_sequence_as((args, kwargs), filled)
            plain(*its_args, **its_kwargs)
            return (turn + 1,)

        self._is_updating = True
        try:
            tf.while_loop(lambda turn: turn < self.count, take_turn, (0,))
        finally:
            self._is_updating = False


def _shift_seeds(model: Any, offset: Any) -> None:
    """Gives each replica its own dropout."""
    for variable in model.non_trainable_variables:
        if variable.name == "seed_generator_state":
            variable.assign(variable.value + tf.cast(tf.stack([offset, 0]), variable.dtype))


def step(model: Any, plain: Callable[[Any], Any], batch: Any, fed: Any) -> Any:
    replicated.refuse_stateful_layers(model)
    applied = []

    def apply(own: Callable[..., Any], grads: Any, trainable_variables: Any = None) -> Any:
        applied.append(own)
        return own(_mean(list(grads), fed), trainable_variables)

    # The losses of several outputs are sums that are kept inside the last stage of a pipeline.
    sums = private.metrics_of_losses(model)
    statistics = [v for v in private.changing_weights(model) if tf.as_dtype(v.dtype).is_floating]
    totals = [variable for metric in sums for variable in metric.variables]
    before = [tf.identity(variable.value) for variable in (*statistics, *totals)]
    metrics, offset = _Metrics(fed), replicas.index() * 7919
    _shift_seeds(model, offset)
    with contextlib.ExitStack() as stack:
        for optimizer in grouping.optimizers_of(model):
            averaging = functools.partial(apply, optimizer.apply)
            stack.enter_context(grouping.replaced(optimizer, "apply", averaging))
        for metric in {id(x): x for x in model.metrics if x not in sums}.values():
            update = functools.partial(metrics.update, metric.update_state)
            stack.enter_context(grouping.replaced(metric, "update_state", update))
        logs = plain(batch)
    if not applied:
        raise ValueError(
            "over replicas, train_step must apply its gradients with an optimiser that is an "
            "attribute of the model, which is where they are averaged"
        )
    _shift_seeds(model, -offset)
    if grouping.of(model) is not None:
        counts = [v for v in model.non_trainable_variables if tf.as_dtype(v.dtype).is_integer]
        firsts = door.call(replicated.with_first_integers, counts, exact=True)
        for variable, value in zip(counts, firsts, strict=True):
            variable.assign(value)
    variables = [*statistics, *totals]
    changes = [variable.value - old for variable, old in zip(variables, before, strict=True)]
    for i in range(len(statistics), len(variables)):
        changes[i] *= tf.cast(metrics.count, changes[i].dtype)
    changes, logs = _mean((changes, logs), fed)
    for variable, old, change in zip(variables, before, changes, strict=True):
        variable.assign(old + change)
    return logs
