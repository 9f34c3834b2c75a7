"""`stoker.pipelining.accumulate_gradients`, under the IPU's name."""

from typing import Any

from stoker import pipelining

__all__ = ["GradientAccumulationOptimizerV2"]


def GradientAccumulationOptimizerV2(opt: Any, num_mini_batches: int, *, dtype: Any = None) -> Any:
    """Wraps an Optax optimiser, which gets the sum of each `num_mini_batches` gradients."""
    return pipelining.accumulate_gradients(opt, num_mini_batches, dtype)
