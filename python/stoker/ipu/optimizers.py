"""The wrappers of optimisers, and their modules, which the IPU keeps under `ipu.optimizers`."""

from stoker.ipu import cross_replica_optimizer, gradient_accumulation_optimizer
from stoker.ipu.cross_replica_optimizer import CrossReplicaOptimizer
from stoker.ipu.gradient_accumulation_optimizer import (
    CrossReplicaGradientAccumulationOptimizerV2,
    GradientAccumulationOptimizerV2,
)

__path__: list[str] = []  # see _aliases.py
__all__ = [
    "CrossReplicaGradientAccumulationOptimizerV2",
    "CrossReplicaOptimizer",
    "GradientAccumulationOptimizerV2",
    "cross_replica_optimizer",
    "gradient_accumulation_optimizer",
]
