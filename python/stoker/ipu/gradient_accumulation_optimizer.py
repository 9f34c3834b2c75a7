"""`stoker.pipelining.accumulate_gradients`, under the IPU's name."""

from typing import Any

from stoker import pipelining, replicas

__all__ = ["CrossReplicaGradientAccumulationOptimizerV2", "GradientAccumulationOptimizerV2"]


def GradientAccumulationOptimizerV2(opt: Any, num_mini_batches: int, *, dtype: Any = None) -> Any:
    """An optimiser of Optax or Keras then gets the sum of each `num_mini_batches` gradients."""
    return pipelining.accumulate_gradients(opt, num_mini_batches, dtype)


def CrossReplicaGradientAccumulationOptimizerV2(
    opt: Any, num_mini_batches: int, *, dtype: Any = None
) -> Any:
    """The same, with each gradient first averaged over the replicas."""
    return replicas.averaging(GradientAccumulationOptimizerV2(opt, num_mini_batches, dtype=dtype))
