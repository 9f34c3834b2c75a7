"""What the IPU keeps under `ipu.keras`."""

from stoker.ipu._models.stages import (
    FunctionalLayerPipelineStageAssignment,
    PipelineStage,
    SequentialLayerPipelineStageAssignment,
)
from stoker.ipu.keras import layers, optimizers

__all__ = [
    "FunctionalLayerPipelineStageAssignment",
    "PipelineStage",
    "SequentialLayerPipelineStageAssignment",
    "layers",
    "optimizers",
]
