"""Sums over replicas, under the IPU's names."""

from typing import Any

import jax

from stoker import replicas

__all__ = ["assume_equal_across_replicas", "cross_replica_mean", "cross_replica_sum"]


def cross_replica_sum(
    x: Any, replica_group_size: int | None = None, name: str | None = None
) -> Any:
    with jax.named_scope(name or "cross_replica_sum"):
        return replicas.cross_replica_sum(x, replica_group_size)


def cross_replica_mean(
    x: Any, replica_group_size: int | None = None, name: str | None = None
) -> Any:
    with jax.named_scope(name or "cross_replica_mean"):
        return replicas.cross_replica_mean(x, replica_group_size)


def assume_equal_across_replicas(tensors: Any, inplace: bool = False) -> Any:
    """Nothing is copied, whatever `inplace` says."""
    return replicas.assume_equal_across_replicas(tensors)
