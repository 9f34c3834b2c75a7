"""Reducing and scattering over replicas, under the IPU's name."""

from typing import Any

import jax

from stoker import replicas

__all__ = ["reduce_scatter"]


def reduce_scatter(
    x: Any, replication_factor: int, op: str = "COLLECTIVE_OP_ADD", name: str | None = None
) -> Any:
    with jax.named_scope(name or "reduce_scatter"):
        return replicas.reduce_scatter(
            x, replication_factor, op.removeprefix("COLLECTIVE_OP_").lower()
        )
