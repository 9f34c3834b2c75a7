"""`stoker.pipelining.accumulate_gradients`, under the IPU's name."""

from typing import Any

from stoker import pipelining, replicas
from stoker.ipu._config.names import without_effect
from stoker.ipu.gradient_accumulation import GradientAccumulationReductionMethod as _Method
from stoker.ipu.map_gradient_optimizer import MapGradientOptimizer

__all__ = ["CrossReplicaGradientAccumulationOptimizerV2", "GradientAccumulationOptimizerV2"]


def GradientAccumulationOptimizerV2(
    opt: Any,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: Any = None,
    reduction_method: Any = "sum",
    name: str | None = None,
) -> Any:
    """An optimiser of Optax or Keras then gets one gradient for each `num_mini_batches`."""
    without_effect(
        offload_weight_update_variables=(bool(offload_weight_update_variables), False),
        replicated_optimizer_state_sharding=(replicated_optimizer_state_sharding, False),
    )
    sums = _Method.parse(reduction_method) is _Method.SUM
    opt = pipelining.accumulate_gradients(opt, num_mini_batches, dtype)
    return opt if sums else MapGradientOptimizer(opt, lambda x, _: x / num_mini_batches)


def CrossReplicaGradientAccumulationOptimizerV2(
    opt: Any, num_mini_batches: int, *args: Any, **options: Any
) -> Any:
    """The same, with each gradient first averaged over the replicas."""
    inner = GradientAccumulationOptimizerV2(opt, num_mini_batches, *args, **options)
    return replicas.averaging(inner)
