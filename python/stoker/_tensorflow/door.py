"""JAX functions inside TensorFlow's graphs: queues, collectives, pipelines and `stoker.nn`.

Each is lowered by JAX at once, and travels through TensorFlow's lowering as the options of a custom
call, which `fill_in` then replaces. TensorFlow orders ops only by their data, so a function with
effects also passes one variable through.
"""

from __future__ import annotations

import base64
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import tensorflow as tf

from stoker import errors
from stoker._device import foreign, running
from stoker._jax import modules
from stoker._jax.primitives import PLATFORM
from stoker._tensorflow.graphs import hidden_variable, keep
from stoker._tensorflow.private import gen_xla_ops, record

TARGET = "stoker.jax"
VERSION = modules.VERSION
DRAWS = "draws"  # in the options of a call that takes numbers from the device's stream
_WIDE = (tf.int64, tf.uint64, tf.float64, tf.complex128)


@functools.cache
def order() -> Any:
    return hidden_variable(0.0)


def fill_in(bytecode: bytes) -> bytes:
    return modules.fill_in(bytecode, TARGET, lambda text: base64.b64decode(text.split()[-1]))


def array_spec(tensor: Any) -> Any:
    if not tensor.shape.is_fully_defined():
        raise errors.UnimplementedError(
            f"Stoker's ops need shapes that are known while tracing, not {tensor.shape}: give the "
            "tensor one with tf.ensure_shape"
        )
    return jax.ShapeDtypeStruct(tuple(tensor.shape), tensor.dtype.as_numpy_dtype)  # type: ignore[no-untyped-call]


def _trace(function: Callable[..., Any], tensors: Sequence[Any], wide: bool) -> tuple[Any, bool]:
    """Of a function from arrays to a list of them: the lowering, and whether it has effects."""
    with foreign.opened(None), jax.enable_x64(True) if wide else contextlib.nullcontext():
        traced = jax.jit(function, keep_unused=True).trace(*map(array_spec, tensors))
        return traced.lower(lowering_platforms=(PLATFORM,)), bool(traced.jaxpr.effects)


def _record(lowered: Any, acts: bool, tensors: Sequence[Any]) -> list[Any]:
    keep(lowered)  # which holds callbacks and the libraries of custom ops
    types = [(x.shape, tf.as_dtype(x.dtype)) for x in lowered.out_info]
    if acts:
        tensors, types = [*tensors, order()], [*types, ((), tf.float32)]
    if not types:
        return []
    bytecode = modules.write(lowered.compiler_ir("stablehlo"))
    note = DRAWS if b"stoker.fresh_seed" in bytecode else ""
    text = base64.b64encode(bytecode).decode()
    shapes, dtypes = zip(*types, strict=True)
    operands = [tf.stop_gradient(tensor) for tensor in tensors] or [tf.zeros(())]
    if not tensors:  # the op needs an operand, which then passes through
        shapes, dtypes = (*shapes, ()), (*dtypes, tf.float32)
    results = gen_xla_ops.xla_custom_call_v2(
        operands, TARGET, f"{note} {text}", acts, list(dtypes), list(shapes)
    )
    if acts:
        order().assign(results[-1])
    return list(results[: len(lowered.out_info)])


def _is_float(dtype: Any) -> bool:
    return bool(jax.numpy.issubdtype(dtype, np.inexact))


def _record_with_gradient(flat: Callable[..., Any], tensors: list[Any], wide: bool) -> list[Any]:
    """The forward call also gives what the backward call needs, so nothing is done twice."""
    varied = [i for i, x in enumerate(tensors) if _is_float(x.dtype.as_numpy_dtype)]
    found: dict[str, Any] = {}

    def forward(*arrays: Any) -> list[Any]:
        def floats_and_all(values: list[Any]) -> Any:
            given = dict(zip(varied, values, strict=True))
            results = flat(*(given.get(i, x) for i, x in enumerate(arrays)))
            found["floats"] = [i for i, x in enumerate(results) if _is_float(x.dtype)]
            return [results[i] for i in found["floats"]], results

        _, pull_back, results = jax.vjp(floats_and_all, [arrays[i] for i in varied], has_aux=True)
        saved, found["structure"] = jax.tree.flatten(pull_back)
        found["count"] = len(results)
        return [*results, *saved]

    def backward(*arrays: Any) -> Any:
        count = len(found["floats"])
        return found["structure"].unflatten(arrays[count:])(list(arrays[:count]))[0]

    try:
        lowered, acts = _trace(forward, tensors, wide)
    except NotImplementedError as error:  # it has no derivative
        results = _record(*_trace(flat, tensors, wide), tensors)
        return [_without_gradient(x, [tensors[i] for i in varied], str(error)) for x in results]

    def call(*inputs: Any) -> Any:
        outputs = _record(lowered, acts, inputs)
        results, saved = outputs[: found["count"]], outputs[found["count"] :]

        def gradient(*given: Any) -> list[Any]:
            operands = [
                tf.zeros_like(results[i])
                if given[i] is None
                else tf.ensure_shape(tf.convert_to_tensor(given[i]), results[i].shape)
                for i in found["floats"]
            ] + saved
            gradients = _record(*_trace(backward, operands, wide), operands)
            return list(map(dict(zip(varied, gradients, strict=True)).get, range(len(inputs))))

        return results, gradient

    return list(tf.custom_gradient(call)(*tensors))


def _without_gradient(result: Any, inputs: list[Any], reason: str) -> Any:
    def refuse(*_: Any) -> Any:
        raise LookupError(reason)

    return tf.custom_gradient(lambda *_: (result, refuse))(*inputs)


def call(function: Callable[..., Any], *args: Any, exact: bool = False, acts: bool = False) -> Any:
    """See `foreign.Door`. `acts` declares an effect that JAX does not know of."""
    leaves = tf.nest.flatten(args)
    places = [i for i, leaf in enumerate(leaves) if tf.is_tensor(leaf)]
    tensors = [tf.convert_to_tensor(leaves[i]) for i in places]
    structures: list[Any] = []

    def flat(*arrays: Any) -> list[Any]:
        given = dict(zip(places, arrays, strict=True))
        filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
        results, structure = jax.tree.flatten(function(*tf.nest.pack_sequence_as(args, filled)))
        structures.append(structure)
        return list(map(jax.numpy.asarray, results))

    wide = exact or any(x.dtype in _WIDE for x in tensors)
    if exact or not any(_is_float(x.dtype.as_numpy_dtype) for x in tensors):
        lowered, has_effects = _trace(flat, tensors, wide)
        results = _record(lowered, acts or has_effects, tensors)
    else:
        results = _record_with_gradient(flat, tensors, wide)
    return structures[-1].unflatten(results)


def while_loop(
    condition: Callable[..., Any], body: Callable[..., Any], start: Sequence[Any]
) -> Sequence[Any]:
    return tf.while_loop(condition, body, start)  # type: ignore[no-any-return]


def with_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx())  # type: ignore[no-any-return]


def call_eagerly(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """For a layer that is called outside any function."""
    if record.could_possibly_record():
        foreign.refuse("the gradient of Stoker's layers")
    args, kwargs = tf.nest.map_structure(
        lambda x: np.asarray(x) if tf.is_tensor(x) else x, (args, kwargs)
    )
    with running.on_device():
        return jax.tree.map(lambda x: tf.constant(np.asarray(x)), function(*args, **kwargs))
