"""Custom calls and out-of-line calls as JAX primitives, for custom ops and `stoker.nn`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core, dispatch, effects
from jax._src.interpreters import batching, mlir, partial_eval
from jax._src.lax.control_flow import conditionals

from stoker import _running
from stoker._jax import PLATFORM


@dataclasses.dataclass(frozen=True)
class StateEffect(effects.Effect):
    def __str__(self) -> str:
        return "DeviceState"


for _allowed in (
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
    effects.partial_eval_kept_effects,
):
    _allowed.add_type(StateEffect)


@dataclasses.dataclass(frozen=True)
class Target:
    """A row of src/ir/targets.h, as one call uses it."""

    name: str
    description: str  # for messages
    config: bytes = b""
    stateful: bool = True
    # If given, programs keep it alive, and stay out of JAX's persistent cache.
    owner: object = dataclasses.field(default=None, repr=False)


def _abstract(*operands: Any, target: Target, results: tuple[Any, ...]) -> Any:
    return results, {StateEffect()} if target.stateful else set()


def _lower(ctx: Any, *operands: Any, target: Target, results: tuple[Any, ...]) -> Any:
    if tuple(ctx.module_context.platforms) != (PLATFORM,):
        raise ValueError(
            f"{target.description} works only on the stoker device: call the function through "
            "Strategy.run, or inside Strategy.scope()"
        )
    if target.owner is not None:
        ctx.module_context.add_keepalive(target)
        ctx.module_context.add_host_callback(lambda: target)
    return mlir.custom_call(
        target.name,
        result_types=[mlir.aval_to_ir_type(ctx.module_context, aval) for aval in results],
        operands=operands,
        backend_config=target.config,
        has_side_effect=target.stateful,
    ).results


def _call_in_turn(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    mapped = {i: jax.numpy.moveaxis(operands[i], a, 0) for i, a in enumerate(axes) if a is not None}

    def once(slices: dict[int, Any]) -> Any:
        return _primitive.bind(*(slices.get(i, x) for i, x in enumerate(operands)), **params)

    return jax.lax.map(once, mapped), [0] * len(params["results"])


_primitive: Any = core.Primitive("stoker_call")
_primitive.multiple_results = True
_primitive.def_impl(functools.partial(dispatch.apply_primitive, _primitive))
_primitive.def_effectful_abstract_eval(_abstract)
mlir.register_lowering(_primitive, _lower)
batching.primitive_batchers[_primitive] = _call_in_turn


def array_type(shape: Sequence[int], dtype: Any) -> Any:
    return core.ShapedArray(tuple(shape), jax.dtypes.canonicalize_dtype(dtype))


def call(target: Target, operands: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Each of `results` has a shape and a dtype. Outside a trace the call runs on the device."""
    avals = tuple(array_type(x.shape, x.dtype) for x in results)
    if not core.trace_state_clean():
        return list(_primitive.bind(*operands, target=target, results=avals))
    device = _running.find_device()
    with jax.default_device(device), _running.own_errors():
        placed = jax.device_put(tuple(operands), device)
        return list(_primitive.bind(*placed, target=target, results=avals))


def call_out_of_line(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """As a `case` with one branch, which `lax.switch` would inline."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    branch = partial_eval.close_jaxpr(partial_eval.convert_constvars_jaxpr(traced.jaxpr))
    operands = (np.int32(0), *traced.consts, *jax.tree.leaves(args))
    case: Any = conditionals.cond_p
    results = case.bind(*operands, branches=(branch,))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
