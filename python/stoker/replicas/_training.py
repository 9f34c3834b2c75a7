"""Optimisers and batch norms that work over replicas."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import lax

from stoker import config
from stoker._device import replication
from stoker._device.foreign import also_tensorflow
from stoker.replicas._collectives import all_gather, cross_replica_mean

_Optimizer = TypeVar("_Optimizer")

NORM_GROUP_OPTION = "norms.experimental.distributed_batch_norm_replica_group_size"


def averaging(optimizer: _Optimizer, group_size: int | None = None) -> _Optimizer:
    """An optimiser that first averages the gradients over the group.

    An Optax transformation gives a new one with the same state. A Keras optimiser is changed, for
    its `stateless_apply` or on TensorFlow its `apply`, and returned; `fit` averages over all
    replicas without this.
    """
    given: Any = optimizer
    if hasattr(given, "stateless_apply") and sys.modules["keras"].config.backend() != "jax":
        apply = given.apply
        vars(given)["apply"] = lambda grads, trainable_variables=None: apply(
            cross_replica_mean(list(grads), group_size), trainable_variables
        )
        return optimizer
    if hasattr(given, "stateless_apply"):
        vars(given)["stateless_apply"] = AveragingApply(
            given, lambda gradients: cross_replica_mean(gradients, group_size), group_size
        )
        return optimizer
    if not (hasattr(given, "update") and hasattr(given, "_replace")):
        raise TypeError(f"expected an optimiser of Optax or Keras, not {type(given).__name__}")

    def update(gradients: Any, *args: Any, **kwargs: Any) -> Any:
        return given.update(cross_replica_mean(gradients, group_size), *args, **kwargs)

    return given._replace(update=update)  # type: ignore[no-any-return]


class AveragingApply:
    """Stands for the `stateless_apply` of one Keras optimiser."""

    def __init__(
        self, optimizer: Any, average: Callable[[Any], Any], group_size: int | None = None
    ) -> None:
        earlier = optimizer.stateless_apply
        self._apply: Any = earlier._apply if isinstance(earlier, AveragingApply) else earlier
        self._average = average
        self.group_size = group_size

    def __call__(self, optimizer_variables: Any, grads: Any, trainable_variables: Any) -> Any:
        return self._apply(optimizer_variables, self._average(list(grads)), trainable_variables)


@also_tensorflow
def moments(
    x: Any, axes: int | Sequence[int], group_size: int | None = None, *, where: Any = None
) -> tuple[Any, Any]:
    """The mean and the variance over these axes and the group, in float32 at least.

    The group's size defaults to the option distributed_batch_norm_replica_group_size. `where`
    selects the elements that count.
    """
    if group_size is None:
        group_size = config.get_option(NORM_GROUP_OPTION)
    size = replication.current().group_size(group_size)
    x = jnp.asarray(x, jnp.promote_types(jnp.result_type(x), jnp.float32))
    counted = jnp.broadcast_to(True if where is None else where, x.shape)
    count = jnp.sum(counted, axes, dtype=x.dtype)
    mean = jnp.sum(x, axes, where=where) / jnp.maximum(count, 1)
    squares = jnp.sum(jnp.square(x - jnp.expand_dims(mean, axes)), axes, where=where)
    # Pooling centred sums loses nothing to a large mean, and takes one meeting.
    counts, means, sums = jnp.unstack(all_gather(jnp.stack([count, mean, squares]), size), axis=1)
    total = jnp.maximum(counts.sum(0), 1)
    mean = (counts * means).sum(0) / total
    return mean, (sums + counts * jnp.square(means - mean)).sum(0) / total


@also_tensorflow
def batch_norm(
    x: Any,
    scale: Any = None,
    offset: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-3,
    group_size: int | None = None,
) -> tuple[Any, Any, Any]:
    """Normalises each feature on `axis` by its `moments`. Returns that and the two moments."""
    x = jnp.asarray(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"the shape {x.shape} has no axis {axis}")
    others = tuple(i for i in range(x.ndim) if i != axis % x.ndim)
    mean, variance = moments(x, others, group_size)
    gain = lax.rsqrt(variance + epsilon) * (1 if scale is None else scale)
    y = (x - jnp.expand_dims(mean, others)) * jnp.expand_dims(gain, others)
    if offset is not None:
        y += jnp.expand_dims(jnp.broadcast_to(offset, mean.shape), others)
    return y.astype(jnp.result_type(x, 1.0)), mean, variance
