"""Gradient accumulation, and models that are cut into stages which run on several units at once."""

from typing import TYPE_CHECKING, Any

from stoker.pipelining._accumulation import accumulate_gradients
from stoker.pipelining._layout import PipelineSchedule, RecomputationMode, recomputation_checkpoint
from stoker.pipelining._pipeline import OptimizerFunctionOutput, pipeline

if TYPE_CHECKING:
    from stoker.pipelining._keras import PipelineSequential as PipelineSequential
    from stoker.pipelining._keras import RecomputationCheckpoint as RecomputationCheckpoint

__all__ = [
    "OptimizerFunctionOutput",
    "PipelineSchedule",
    "RecomputationMode",
    "accumulate_gradients",
    "pipeline",
    "recomputation_checkpoint",
]
_NEED_KERAS = ("PipelineSequential", "RecomputationCheckpoint")


def __getattr__(name: str) -> Any:
    """Keras loads only for the names that need it."""
    if name not in _NEED_KERAS:
        raise AttributeError(f"module 'stoker.pipelining' has no attribute {name!r}")
    from stoker.pipelining import _keras

    return getattr(_keras, name)


def __dir__() -> list[str]:
    return [*__all__, *_NEED_KERAS]
