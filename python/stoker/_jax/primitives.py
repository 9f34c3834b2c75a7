"""What all of Stoker's JAX primitives share."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir, xla

from stoker._jax import private

PLATFORM = "stoker"
_FALLIBLE = ("stoker.require", "stoker.table_", "stoker.callback", "stoker.custom_op")
# Is called whenever a call that bad data can fail is lowered.
on_fallible_call: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar(
    "on_fallible_call", default=lambda: None
)


@dataclasses.dataclass(frozen=True)
class DeviceEffect(core.Effect):
    """Makes JAX keep a call. The device itself keeps such calls in program order."""

    def __str__(self) -> str:
        return "Device"


@functools.cache
def kept() -> frozenset[DeviceEffect]:
    """The effects of a call that must not be dropped."""
    for allowed in (
        mlir.lowerable_effects,
        private.control_flow_allowed_effects,
        private.custom_derivatives_allowed_effects,
        private.partial_eval_kept_effects,
    ):
        allowed.add_type(DeviceEffect)
    return frozenset({DeviceEffect()})


def is_ours(ctx: Any) -> bool:
    return tuple(ctx.module_context.platforms) == (PLATFORM,)


def device_primitive(
    name: str,
    abstract: Callable[..., Any],
    lower: Callable[..., Any],
    describe: Callable[[dict[str, Any]], str] = lambda _: "queues and collectives work",
) -> Any:
    """`abstract` gives the results' types and the effects. `describe` starts the refusal on any
    other platform, from the call's parameters."""

    def lower_on_stoker(ctx: Any, *operands: Any, **params: Any) -> Any:
        if not is_ours(ctx):
            raise ValueError(
                f"{describe(params)} only on the stoker device: call the function through "
                "Strategy.run, or inside Strategy.scope()"
            )
        return lower(ctx, *operands, **params)

    primitive: Any = core.Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_effectful_abstract_eval(abstract)
    mlir.register_lowering(primitive, lower_on_stoker)
    return primitive


def array_type(shape: Sequence[int], dtype: Any) -> Any:
    return jax.core.ShapedArray(tuple(shape), np.dtype(dtype))


def tensor_type(shape: tuple[int, ...], dtype: Any) -> Any:
    return ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(np.dtype(dtype)))


def tensor_types(ctx: Any, avals: Sequence[Any]) -> list[Any]:
    return [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in avals]


def custom_call(
    target: str,
    operands: Sequence[Any],
    types: Sequence[Any],
    options: str | bytes = "",
    *,
    acts: bool = True,
    functions: Sequence[str] = (),
) -> Any:
    """An op for a row of src/ir/targets.h. One that `acts` keeps its place among the others."""
    if target.startswith(_FALLIBLE):
        on_fallible_call.get()()
    callees = ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(name) for name in functions])
    return stablehlo.CustomCallOp(
        list(types),
        list(operands),
        target,
        has_side_effect=acts,
        backend_config=ir.StringAttr.get(options),
        called_computations=callees,
    )


def is_tracing() -> bool:
    return not private.trace_state_clean()


def is_differentiating() -> bool:
    """Whether jax.grad or its kin is tracing. A jit in between hides that."""
    with core.take_current_trace() as trace:
        while trace is not None and type(trace).__name__ not in ("JVPTrace", "LinearizeTrace"):
            trace = getattr(trace, "parent_trace", None)
    return trace is not None
