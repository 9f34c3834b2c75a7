"""`stoker.pipelining`, with the IPU's order of arguments."""

from typing import Any, NamedTuple

import jax

from stoker import pipelining
from stoker.ipu._config.names import warn_no_effect
from stoker.ipu.gradient_accumulation import GradientAccumulationReductionMethod as _Method
from stoker.pipelining import (
    OptimizerFunctionOutput,
    PipelineSchedule,
    RecomputationMode,
    recomputation_checkpoint,
)

__all__ = [
    "OptimizerFunctionOutput",
    "PipelineSchedule",
    "PipelineStageOptions",
    "RecomputationMode",
    "pipeline",
    "recomputation_checkpoint",
]

_WITHOUT_EFFECT = (
    "forward_propagation_stages_poplar_options",
    "backward_propagation_stages_poplar_options",
    "weight_update_poplar_options",
    "offload_weight_update_variables",
    "offload_activations",
    "offload_gradient_accumulation_buffers",
    "offload_weights",
    "replicated_optimizer_state_sharding",
    "replicated_weight_sharding",
)


class PipelineStageOptions(NamedTuple):
    """Poplar's options, which have no effect."""

    convolution_options: Any = None
    matmul_options: Any = None
    slice_options: Any = None


def _averaging(optimizer_function: Any, count: int) -> Any:
    def scaled(*args: Any, **kwargs: Any) -> OptimizerFunctionOutput:
        opt, loss = optimizer_function(*args, **kwargs)
        return OptimizerFunctionOutput(opt, None if loss is None else loss / count)

    return scaled


def pipeline(
    computational_stages: Any,
    gradient_accumulation_count: int,
    gradient_accumulation_dtype: Any = None,
    repeat_count: Any = None,
    batch_serialization_iterations: int = 1,
    inputs: Any = None,
    infeed_queue: Any = None,
    outfeed_queue: Any = None,
    optimizer_function: Any = None,
    device_mapping: Any = None,
    pipeline_schedule: PipelineSchedule | None = None,
    recomputation_mode: RecomputationMode | None = None,
    *,
    continuous_weight_updates: bool = False,
    reduction_method: Any = "sum",
    name: str | None = None,
    **options: Any,
) -> Any:
    """Stages are TensorFlow's, or JAX's with `parameters` first: see `stoker.pipelining`."""
    if continuous_weight_updates:
        raise NotImplementedError("continuous_weight_updates is not implemented, as on the IPU")
    if batch_serialization_iterations != 1:
        raise NotImplementedError(
            "batch_serialization_iterations must be 1: multiply gradient_accumulation_count by it, "
            "which gives the same weights"
        )
    if _Method.parse(reduction_method) is not _Method.SUM and optimizer_function is not None:
        if options.get("outfeed_loss"):
            raise NotImplementedError("with a mean, outfeed the loss as the last stage's output")
        optimizer_function = _averaging(optimizer_function, gradient_accumulation_count)
    for option in _WITHOUT_EFFECT:
        if options.pop(option, None):
            warn_no_effect(option, stacklevel=2)
    with jax.named_scope(name or "pipeline"):
        return pipelining.pipeline(
            computational_stages,
            gradient_accumulation_count,
            gradient_accumulation_dtype=gradient_accumulation_dtype,
            repeat_count=repeat_count,
            inputs=inputs,
            infeed_queue=infeed_queue,
            outfeed_queue=outfeed_queue,
            optimizer_function=optimizer_function,
            device_mapping=device_mapping,
            pipeline_schedule=pipeline_schedule,
            recomputation_mode=recomputation_mode,
            **options,
        )
