"""Custom calls as a JAX primitive, for custom ops and `stoker.nn`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import batching

from stoker._device import running
from stoker._jax import primitives as jax_primitives
from stoker._jax.primitives import custom_call, device_primitive, is_tracing, kept, tensor_types


@dataclasses.dataclass(frozen=True)
class Target:
    """A row of src/ir/targets.h, as one call uses it."""

    name: str
    description: str  # for messages
    config: bytes = b""
    stateful: bool = True
    reads_operands: bool = True  # if not, they only make vmap repeat the call for each item
    # If given, programs keep it alive, and stay out of JAX's persistent cache.
    owner: object = dataclasses.field(default=None, repr=False)


def _abstract(*operands: Any, target: Target, results: tuple[Any, ...]) -> Any:
    return results, kept() if target.stateful else set()


def _lower(ctx: Any, *operands: Any, target: Target, results: tuple[Any, ...]) -> Any:
    if target.owner is not None:
        ctx.module_context.add_keepalive(target)
        ctx.module_context.add_host_callback(lambda: target)
    types = tensor_types(ctx, results)
    read = operands if target.reads_operands else ()
    return custom_call(target.name, read, types, target.config, acts=target.stateful).results


def _call_in_turn(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    mapped = {i: jax.numpy.moveaxis(operands[i], a, 0) for i, a in enumerate(axes) if a is not None}

    def once(slices: dict[int, Any]) -> Any:
        return _primitive.bind(*(slices.get(i, x) for i, x in enumerate(operands)), **params)

    return jax.lax.map(once, mapped), [0] * len(params["results"])


_primitive = device_primitive(
    "stoker_call", _abstract, _lower, lambda params: f"{params['target'].description} works"
)
batching.primitive_batchers[_primitive] = _call_in_turn


def array_type(shape: Sequence[int], dtype: Any) -> Any:
    return jax_primitives.array_type(shape, jax.dtypes.canonicalize_dtype(dtype))


def call(target: Target, operands: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Each of `results` has a shape and a dtype. Outside a trace the call runs on the device."""
    avals = tuple(array_type(x.shape, x.dtype) for x in results)
    if is_tracing():
        return list(_primitive.bind(*operands, target=target, results=avals))
    device = running.find_device()
    with jax.default_device(device), running.own_errors():
        placed = jax.device_put(tuple(operands), device)
        return list(_primitive.bind(*placed, target=target, results=avals))
