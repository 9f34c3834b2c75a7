"""Keras's numeric and image layers in a dataset's function. Keras writes them for any backend, so
their own code is traced with JAX's, and compiled like the rest of the function."""

import contextlib
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any

from stoker import dtypes, ops
from stoker._keras import grouping, private
from stoker.ops._tracing import recording
from stoker.ops._tracing.values import map_values


@functools.cache
def _generator_class() -> Any:
    import jax
    import keras

    class Keys(keras.random.SeedGenerator):  # type: ignore[misc]
        """Its state is the element's key, and no variable."""

        def __init__(self, key: Any) -> None:
            self._keys = (jax.random.fold_in(key, n) for n in itertools.count())

        def next(self, ordered: bool = True) -> Any:
            return next(self._keys)

    return Keys


def _shuffle(x: Any, axis: int = 0, seed: Any = None) -> Any:
    """JAX's own needs a fixed length."""
    import jax

    ranks = jax.random.bits(seed.next(), (x.shape[axis],))
    return jax.numpy.take(x, jax.numpy.argsort(ranks), axis)


def _crop(layer: Any, images: Any, starts: Any, interpolation: str = "bilinear") -> Any:
    """RandomCrop's own slices with traced bounds, which JAX cannot."""
    import jax

    axes, sizes = (layer.height_axis, layer.width_axis), (layer.height, layer.width)
    for axis, start, size in zip(axes, starts, sizes, strict=True):
        length = min(size, images.shape[axis])
        images = jax.lax.dynamic_slice_in_dim(images, start, length, axis % images.ndim)
    if tuple(images.shape[axis] for axis in axes) == sizes:
        return images
    return layer.backend.image.resize(images, sizes, interpolation, data_format=layer.data_format)


def _run(layer: Any, options: dict[str, Any], inputs: Any, key: Any) -> Any:
    backend, keys = private.DynamicBackend("jax"), _generator_class()(key)
    backend.set_backend = lambda _: None  # some layers would turn to TensorFlow's
    backend.random = types.SimpleNamespace(**vars(backend.random) | {"shuffle": _shuffle})
    with contextlib.ExitStack() as stack:
        for part in layer._flatten_layers():
            stack.enter_context(grouping.replaced(part, "backend", backend))
            stack.enter_context(grouping.replaced(part, "_get_seed_generator", lambda *_: keys))
            crop = functools.partial(_crop, part)
            stack.enter_context(grouping.replaced(part, "_random_crop", crop))
        return layer.call(inputs, **options)


def call(layer: Any, inputs: Any, **options: Any) -> Any:
    from stoker._jax import maps

    if "_get_seed_generator" in vars(layer):
        return layer.call(inputs, **options)  # a part of a layer that is being traced
    with recording.setting(recording.in_operation, True):
        inputs = map_values(lambda x: ops.cast(x, layer.compute_dtype), inputs)
        seed = getattr(layer, "seed", None)
        is_random = hasattr(layer, "generator")
        key = ops.random._layer_key(layer, seed) if is_random else ops.zeros([2], dtypes.uint32)
    if not layer.built:
        layer.build(map_values(lambda x: tuple(x.shape), inputs))
    if not private.takes_training(layer) or options.get("training") is None:
        options.pop("training", None)
    run = functools.partial(_run, layer, options)
    try:
        return maps.call(run, (inputs, key), shares_sizes=False, converts=True)
    except (TypeError, ValueError):
        return maps.call(run, (inputs, key), shares_sizes=True, converts=True)


def in_turn(container: Any, inputs: Any, training: bool | None = None) -> Any:
    """For a Sequential model or a Pipeline."""
    for layer in container.layers:
        takes = training is not None and private.takes_training(layer)
        inputs = layer(inputs, training=training) if takes else layer(inputs)
    return inputs


def divert(kind: Any, traced: Callable[..., Any]) -> None:
    """Has a class's objects call `traced` instead while a dataset's function is traced."""

    def either(self: Any, *args: Any, **kwargs: Any) -> Any:
        if recording.tracing():
            return traced(self, *args, **kwargs)
        return own(self, *args, **kwargs) if own else super(kind, self).__call__(*args, **kwargs)

    own = vars(kind).get("__call__")
    kind.__call__ = either
