"""A replica's number, under the IPU's name."""

from typing import Any

import jax

from stoker import replicas

__all__ = ["replication_index"]


def replication_index(name: str | None = None) -> Any:
    with jax.named_scope(name or "replication_index"):
        return replicas.index()
