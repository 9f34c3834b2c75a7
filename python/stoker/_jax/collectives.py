"""The JAX primitives behind the collectives: custom calls of src/ir/parallel/collectives.h.

JAX takes them for pure, since every replica drops or keeps the same ones. `group` is the text of a
call's options, and `size` the number of replicas in the group.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from stoker._jax.primitives import array_type, device_primitive, kept, tensor_type
from stoker._jax.queues import device_call


def _collective(name: str, shape_of: Any) -> Any:
    def abstract(*tensors: Any, size: int, **_: Any) -> Any:
        return [x.update(shape=shape_of(x.shape, size)) for x in tensors], set()

    def lower(ctx: Any, *tensors: Any, reducer: str, group: str, size: int) -> Any:
        types = [tensor_type(aval.shape, aval.dtype) for aval in ctx.avals_out]
        return device_call(f"stoker.{name}", tensors, types, f"{reducer},{group}")

    return device_primitive(f"stoker_{name}", abstract, lower)


all_reduce = _collective("all_reduce", lambda shape, size: shape)
all_gather = _collective("all_gather", lambda shape, size: (size, *shape))
reduce_scatter = _collective("reduce_scatter", lambda shape, size: shape[1:])


def _define_derivative(primitive: Any, transposed: Any, reducer_of_transposed: str) -> None:
    """The derivative is that of the sum of all the replicas' losses."""

    def jvp(primals: Any, tangents: Any, **params: Any) -> Any:
        if params["reducer"] not in ("", "add"):
            raise NotImplementedError(f"{params['reducer']} over replicas has no derivative")
        results = primitive.bind(*primals, **params)
        zeros = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
        return results, _bind_nonzero(primitive, tangents, zeros, params)

    def transpose(cotangents: Any, *operands: Any, **params: Any) -> Any:
        params["reducer"] = reducer_of_transposed
        return _bind_nonzero(transposed, cotangents, [None] * len(operands), params)

    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transpose


def _bind_nonzero(primitive: Any, tensors: Any, zeros: list[Any], params: Any) -> list[Any]:
    live = [i for i, tensor in enumerate(tensors) if type(tensor) is not ad.Zero]
    results = primitive.bind(*(tensors[i] for i in live), **params) if live else []
    by_place = dict(zip(live, results, strict=True))
    return [by_place.get(i, zero) for i, zero in enumerate(zeros)]


def _define_batching(primitive: Any) -> None:
    """The mapped axis goes last, out of the way of the group's."""

    def batch(tensors: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
        pairs = zip(tensors, axes, strict=True)
        moved = [x if axis is None else jnp.moveaxis(x, axis, -1) for x, axis in pairs]
        results = primitive.bind(*moved, **params)
        pairs = zip(results, axes, strict=True)
        return results, [None if axis is None else x.ndim - 1 for x, axis in pairs]

    batching.primitive_batchers[primitive] = batch


_define_derivative(all_reduce, all_reduce, "add")
_define_derivative(all_gather, reduce_scatter, "add")
_define_derivative(reduce_scatter, all_gather, "")
for _primitive in (all_reduce, all_gather, reduce_scatter):
    _define_batching(_primitive)

member = device_primitive(
    "stoker_member",
    lambda options: ([array_type((), np.dtype(np.uint32))], set()),
    lambda ctx, options: device_call("stoker.member", [], [tensor_type((), np.uint32)], options),
)
require = device_primitive(
    "stoker_require",
    lambda condition, message: ([], kept()),
    lambda ctx, condition, message: device_call("stoker.require", [condition], [], message),
)
