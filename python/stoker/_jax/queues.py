"""The JAX primitives behind the queues. Each is a custom call of src/runtime/calls/queues.h.

The device keeps such calls in program order. JAX only has to keep them at all, for which there are
two ways: declare an effect, which costs its fast dispatch, or use the queue number that each call
gives back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching

from stoker._arrays import Layout
from stoker._jax import modules, private
from stoker._jax.primitives import (
    PLATFORM,
    array_type,
    custom_call,
    device_primitive,
    kept,
    tensor_type,
)


def device_call(
    target: str, operands: Sequence[Any], types: Sequence[Any], options: str = ""
) -> list[Any]:
    return list(custom_call(target, operands, types, options).results)


def _abstract_infeed(queue: Any, *, layout: Layout, declare: bool, options: str) -> Any:
    narrow = jax.dtypes.canonicalize_dtype
    tensors = [array_type(shape, narrow(dtype)) for dtype, shape in layout]
    return [queue, *tensors], kept() if declare else set()


def _lower_infeed(
    ctx: Any, queue: Any, *, layout: Layout, declare: bool, options: str
) -> list[Any]:
    """A 64-bit tensor crosses as it is, and the narrowing that JAX asks for fuses into its use."""
    sent = device_call(
        "stoker.infeed", [queue], [tensor_type(shape, dtype) for dtype, shape in layout], options
    )
    types = [tensor_type(aval.shape, aval.dtype) for aval in ctx.avals_out[1:]]
    pairs = zip(sent, types, strict=True)
    return [queue, *(x if x.type == to else stablehlo.convert(to, x) for x, to in pairs)]


_infeed = device_primitive("stoker_infeed", _abstract_infeed, _lower_infeed)
_continues = device_primitive(
    "stoker_infeed_continues",
    lambda queue, wanted, options: ([array_type((), np.dtype(bool))], set()),
    lambda ctx, queue, wanted, options: device_call(
        "stoker.infeed_continues", [queue, wanted], [wanted.type], options
    ),
)
_taken = device_primitive(
    "stoker_infeed_taken",
    lambda queue: ([array_type((), np.dtype(np.uint32))], set()),
    lambda ctx, queue: device_call("stoker.infeed_taken", [queue], [tensor_type((), np.uint32)]),
)
_outfeed = device_primitive(
    "stoker_outfeed",
    lambda queue, *tensors, options: ([], kept()),
    lambda ctx, *operands, options: device_call("stoker.outfeed", operands, [], options),
)


def _refuse_vmap(operands: Any, axes: Any, options: str) -> Any:
    raise ValueError("an outfeed queue cannot be used under vmap: enqueue the mapped result")


ad.primitive_jvps[_outfeed] = lambda primals, _, **params: (_outfeed.bind(*primals, **params), [])
batching.primitive_batchers[_outfeed] = _refuse_vmap


def dequeue(queue: Any, layout: Layout, options: str = "") -> list[Any]:
    """The tensors of the infeed's next element."""
    return list(_infeed.bind(queue, layout=layout, declare=True, options=options)[1:])


def dequeue_threaded(queue: Any, layout: Layout, options: str = "") -> tuple[Any, list[Any]]:
    """The same with no effect declared, so the caller must use the queue that comes back."""
    queue, *tensors = _infeed.bind(queue, layout=layout, declare=False, options=options)
    return queue, tensors


def taken(queue: Any) -> Any:
    """How many elements the infeed has given, as a uint32 that wraps."""
    return _taken.bind(queue)[0]


def continues(queue: Any, wanted: Any, options: str = "") -> Any:
    """Whether `wanted` holds and the next element is there, with the layout of the last. With the
    option to_end, whether anything but the end is next."""
    return _continues.bind(queue, wanted, options=options)[0]


def enqueue(queue: int, tensors: Sequence[Any], options: str = "") -> None:
    _outfeed.bind(np.int32(queue), *tensors, options=options)


def standalone_bytecode(traced: Any) -> bytes:
    """A traced function as the device would receive it, for a process that has no Python."""
    lowered = traced.lower(lowering_platforms=(PLATFORM,))
    if traced.jaxpr.effects or private.host_callbacks(lowered):
        raise ValueError(
            "a function that uses queues or callbacks, or a custom op that is not both stateless "
            "and hashable, cannot run without Python"
        )
    return bytecode_of(lowered)


def bytecode_of(lowered: Any) -> bytes:
    return modules.write(lowered.compiler_ir("stablehlo"))
