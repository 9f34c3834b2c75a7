"""Keras's `fit` over replicas: each trains on its own batch, and all keep the same state."""

from __future__ import annotations

import contextlib
import functools
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from stoker import _core, config, replicas
from stoker._device import replication as _replication
from stoker._device import running, synthetic
from stoker._jax import updates
from stoker._keras import grouping, infeed
from stoker._keras.infeed import Batches
from stoker.replicas._collectives import all_reduce
from stoker.replicas._processes import reduce_over_processes
from stoker.replicas._training import NORM_GROUP_OPTION, AveragingApply


def _is_replicated() -> bool:
    return running.default_device() is not None and replicas.count() > 1


def weighted_mean(tree: Any, weight: Any, group_size: int | None = None) -> Any:
    scaled = jax.tree.map(lambda x: x * weight, tree)
    totals, total = replicas.cross_replica_sum((scaled, weight), group_size)
    share = 1 / jnp.maximum(total, 1)
    return jax.tree.map(lambda x, like: (x * share).astype(jnp.result_type(like)), totals, tree)


@contextlib.contextmanager
def _averaging_gradients(model: Any, weight: Any) -> Iterator[None]:
    """Has the model's optimisers average, and refuses a step that uses none of them."""
    calls = []

    def average(group_size: int | None, gradients: Any) -> Any:
        calls.append(group_size)
        return weighted_mean(gradients, weight, group_size)

    with contextlib.ExitStack() as stack:
        for optimizer in grouping.optimizers_of(model):
            size = getattr(optimizer.stateless_apply, "group_size", None)
            apply = AveragingApply(optimizer, functools.partial(average, size))
            stack.enter_context(grouping.replaced(optimizer, "stateless_apply", apply))
        yield
    if not calls:
        raise ValueError(
            "over replicas, train_step must call stateless_apply on an optimiser that is an "
            "attribute of the model, which is where the gradients are averaged"
        )


def refuse_stateful_layers(model: Any) -> None:
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            raise ValueError(
                f"the layer {layer.name} carries its state from each batch to the next, so "
                "replicas cannot take batches side by side: train it on one unit, in one process"
            )


def _shift_seeds(model: Any, values: Any, offset: Any) -> list[Any]:
    """Gives each replica its own dropout."""
    pairs = zip(model.non_trainable_variables, values, strict=True)
    return [
        x.at[0].add(jnp.asarray(offset).astype(x.dtype))
        if variable.name == "seed_generator_state"
        else x
        for variable, x in pairs
    ]


def with_first_integers(values: list[Any]) -> list[Any]:
    """The compiler cannot see that a seed which went through a pipeline is the same everywhere."""
    integers = {i: x for i, x in enumerate(values) if jnp.issubdtype(x.dtype, jnp.integer)}
    first = all_reduce(integers, "first")
    return [first.get(i, x) for i, x in enumerate(values)]


def _exact_logs(model: Any, logs: Any, metrics: Any) -> Any:
    from keras import StatelessScope

    with StatelessScope(list(zip(model.metrics_variables, metrics, strict=True))):
        results = model.get_metrics_result()
    return {name: results.get(name, value) for name, value in logs.items()}


def _update_in_turn(update: updates.Update, metrics: list[Any], fed: Any) -> list[Any]:
    """Hands the metrics' variables from replica to replica, which suits any kind of metric."""
    index = replicas.index()

    def take_turn(turn: Any, before: list[Any]) -> list[Any]:
        after = [jnp.where(fed, new, old) for new, old in zip(update(before), before, strict=True)]
        sent = [jnp.where(turn == index, x, jnp.zeros_like(x)) for x in after]
        received = replicas.cross_replica_sum(sent)
        return [x.astype(like.dtype) for x, like in zip(received, before, strict=True)]

    return list(lax.fori_loop(0, replicas.count(), take_turn, metrics))


def step(model: Any, plain: Callable[..., Any]) -> Callable[..., Any]:
    """A step that weighs each replica by its examples. One that is not `fed` counts for nothing."""

    def train_step(state: Any, batch: Any, fed: Any = True) -> tuple[Any, Any]:
        if not _is_replicated():
            return plain(state, batch)  # type: ignore[no-any-return]
        refuse_stateful_layers(model)
        weight = jnp.float32(fed) * len(jax.tree.leaves(batch)[0])
        offset = replicas.index() * 7919
        given = _shift_seeds(model, state[1], offset)

        def own_step(metrics: list[Any]) -> tuple[list[Any], Any]:
            with _averaging_gradients(model, weight):
                logs, (*kept, metrics) = plain((state[0], given, state[2], metrics), batch)
            return list(metrics), (logs, *kept)

        metrics = list(state[3])
        update, (logs, trained, others, moments) = updates.record(own_step, metrics)
        statistics = {
            i: new
            for i, (new, old) in enumerate(zip(others, given, strict=True))
            if new is not old and jnp.issubdtype(new.dtype, jnp.floating)
        }
        are_sums = update.only_adds()
        gains = update([jnp.zeros_like(x) for x in metrics]) if are_sums else []
        gains = [jnp.where(fed, gain, 0) for gain in gains]
        scaled = jax.tree.map(lambda x: x * weight, (statistics, logs))
        sums, gains, total = replicas.cross_replica_sum((scaled, gains, weight))
        statistics, logs = jax.tree.map(lambda x: x / total, sums)
        others = [statistics.get(i, x).astype(x.dtype) for i, x in enumerate(others)]
        if are_sums:
            metrics = [old + gain for old, gain in zip(metrics, gains, strict=True)]
        else:
            metrics = _update_in_turn(update, metrics, fed)
        others = _shift_seeds(model, others, -offset)
        if grouping.of(model) is not None:
            others = with_first_integers(others)
        state = trained, others, moments, metrics
        return _exact_logs(model, logs, metrics), state

    return train_step


def all_processes(condition: bool) -> bool:
    return bool(reduce_over_processes(np.bool_(condition), "and"))


def _is_same_everywhere(digest: int) -> bool:
    parts = np.array([digest & 0x3FFFFFFF, digest >> 30 & 0x3FFFFFFF], np.int32)
    least, negated_most = reduce_over_processes(np.stack([parts, -parts]), "minimum")
    return bool((least == -negated_most).all())


def may_share_batches(adapter: Any) -> bool:
    """Whether there are several processes, and nothing is known to give each its own batches."""
    shares = getattr(getattr(adapter, "dataset", None), "_shares", None)
    is_apart = synthetic.replaces("infeed") or (shares is not None and shares.is_sharded)
    return _replication.current().processes > 1 and not all_processes(is_apart)


def check_own_batches(batches: Any) -> Any:
    """Refuses processes whose first batches are all the same. Returns what to use for `batches`."""
    if isinstance(batches, Batches):
        digest = _core.infeed_digest(batches.feed.number)
    else:
        first = list(itertools.islice(batches, 1))
        batches, digest = itertools.chain(first, batches), 0
        for leaf in jax.tree.leaves([list(x) if isinstance(x, list) else x for x in first]):
            digest = zlib.crc32(np.asarray(leaf).tobytes(), digest)
    if _is_same_everywhere(digest) and digest:
        raise ValueError(
            "all processes start with the same batch, so more of them would learn nothing more: "
            "give each its share, with stoker.replicas.shard or a slice of the arrays"
        )
    return batches


def _check_shared_orders(adapter: Any) -> None:
    dataset: Any = getattr(adapter, "dataset", None)
    if not _is_same_everywhere(
        _core.agreed_orders(dataset._plan) if hasattr(dataset, "_plan") else 0
    ):
        raise ValueError(
            "the processes shuffle in different orders before replicas.shard, so their shares "
            "would overlap: give those shuffles one seed or none, and let no process iterate over "
            "the dataset more often than the others"
        )


def prepare_fit(model: Any, epochs: Any, is_fed: bool) -> None:
    """Called with the model built, before Keras counts the steps of an epoch."""
    replication = _replication.current()
    if is_fed:
        infeed.count_steps(model, epochs, grouping.of(model), replication.local)
    if replication.processes == 1:
        return
    _check_shared_orders(epochs.data_adapter)
    count = -1 if epochs._num_batches is None else epochs._num_batches
    least, negated_most = map(int, reduce_over_processes(np.array([count, -count]), "minimum"))
    if not is_fed and least != -negated_most:
        raise ValueError(
            f"the processes have from {least} to {-negated_most} batches: give them as many "
            "each, or use a stoker.data.Dataset"
        )
    epochs._num_batches = None if least < 0 else least
    variables = [*model.weights, *(model.optimizer.variables if model.optimizer else ())]
    values = replicas.broadcast([variable.value for variable in variables])
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def patch_batch_norm(module: Any) -> None:
    """Takes the module of BatchNormalization."""
    plain = module.BatchNormalization._moments

    @functools.wraps(plain)
    def moments(layer: Any, inputs: Any, mask: Any) -> Any:
        size = config.get_option(NORM_GROUP_OPTION)
        if size == 1 or running.default_device() is None:
            return plain(layer, inputs, mask)
        where = None if mask is None else jnp.asarray(mask, bool)[..., None]
        pooled = replicas.moments(inputs, tuple(layer._reduction_axes), size, where=where)
        return tuple(moment.astype(inputs.dtype) for moment in pooled)

    module.BatchNormalization._moments = moments
