"""The optimiser that averages over replicas, under the IPU's name."""

from typing import Any

from stoker import replicas

__all__ = ["CrossReplicaOptimizer"]


def CrossReplicaOptimizer(opt: Any, name: str | None = None) -> Any:
    """Takes an optimiser of Optax or Keras."""
    return replicas.averaging(opt)
