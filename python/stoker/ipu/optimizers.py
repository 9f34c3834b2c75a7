"""The wrappers of optimisers, and their modules, which the IPU keeps under `ipu.optimizers`."""

from stoker.ipu import (
    cross_replica_optimizer,
    gradient_accumulation_optimizer,
    map_gradient_optimizer,
)
from stoker.ipu.cross_replica_optimizer import CrossReplicaOptimizer
from stoker.ipu.gradient_accumulation import GradientAccumulationReductionMethod
from stoker.ipu.gradient_accumulation_optimizer import (
    CrossReplicaGradientAccumulationOptimizerV2,
    GradientAccumulationOptimizerV2,
)
from stoker.ipu.map_gradient_optimizer import MapGradientOptimizer

__path__: list[str] = []  # see _aliases.py
__all__ = [
    "CrossReplicaGradientAccumulationOptimizerV2",
    "CrossReplicaOptimizer",
    "GradientAccumulationOptimizerV2",
    "GradientAccumulationReductionMethod",
    "MapGradientOptimizer",
    "cross_replica_optimizer",
    "gradient_accumulation_optimizer",
    "map_gradient_optimizer",
]
