"""The wrappers of Keras's optimisers, under the IPU's names."""

from stoker.ipu.optimizers import CrossReplicaOptimizer, MapGradientOptimizer
from stoker.ipu.optimizers import GradientAccumulationOptimizerV2 as GradientAccumulationOptimizer

__all__ = ["CrossReplicaOptimizer", "GradientAccumulationOptimizer", "MapGradientOptimizer"]
