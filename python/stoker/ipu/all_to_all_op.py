"""Gathering over replicas, under the IPU's name."""

from typing import Any

import jax

from stoker import replicas

__all__ = ["all_gather"]


def all_gather(x: Any, replication_factor: int, name: str | None = None) -> Any:
    with jax.named_scope(name or "all_gather"):
        return replicas.all_gather(x, replication_factor)
