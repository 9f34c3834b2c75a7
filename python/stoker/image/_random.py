"""Random augmentations. The stateless forms depend only on their seed, which is two integers."""

import functools
from collections.abc import Callable
from typing import Any

from stoker import dtypes
from stoker.image import _codecs, _colour, _geometry
from stoker.ops import random
from stoker.ops._functions import control, shapes, slicing
from stoker.ops._functions.elementwise import cast
from stoker.ops._tracing.values import operand, operation, required


def _maybe(flip: Callable[[Any], Any], image: Any, seed: Any) -> Any:
    """Each image of a batch has its own draw."""
    x = _geometry.as_images(image)

    def choose(one: Any, draw: Any) -> Any:
        return control.cond(draw < 0.5, lambda: flip(one), lambda: one)

    draws = random.uniform(shapes.shape(x)[:-3], seed=seed)
    return (
        choose(x, draws)
        if x.shape.rank == 3
        else control.map_fn(lambda pair: choose(*pair), (x, draws))
    )


@operation
def random_flip_left_right(image: Any, seed: Any = None) -> Any:
    return _maybe(_geometry.flip_left_right, image, seed)


@operation
def random_flip_up_down(image: Any, seed: Any = None) -> Any:
    return _maybe(_geometry.flip_up_down, image, seed)


@operation
def random_crop(value: Any, size: Any, seed: Any = None) -> Any:
    """A part of `size`, which has an entry for every axis."""
    x, dims = operand(value), shapes.integers(size, "size")
    slack = shapes.shape(x, dtypes.int64) - cast(dims, dtypes.int64)
    slack = required(slack, slack >= 0, "random_crop: the size is larger than the tensor")
    draws = random.uniform(shapes.shape(dims), 0, 2**62, dtypes.int64, seed)
    return slicing.slice(x, draws % (slack + 1), dims)


def _between(lower: float, upper: float, seed: Any, least: float = 0) -> Any:
    if not least <= lower <= upper:
        raise ValueError(f"[{lower}, {upper}] is not a range of factors")
    return random.uniform((), lower, upper, seed=seed)


@operation
def random_brightness(image: Any, max_delta: float, seed: Any = None) -> Any:
    return _colour.adjust_brightness(image, _between(-max_delta, max_delta, seed, -max_delta))


@operation
def random_contrast(image: Any, lower: float, upper: float, seed: Any = None) -> Any:
    return _colour.adjust_contrast(image, _between(lower, upper, seed))


@operation
def random_saturation(image: Any, lower: float, upper: float, seed: Any = None) -> Any:
    return _colour.adjust_saturation(image, _between(lower, upper, seed))


@operation
def random_hue(image: Any, max_delta: float, seed: Any = None) -> Any:
    return _colour.adjust_hue(image, _between(-max_delta, max_delta, seed, -0.5))


@operation
def random_jpeg_quality(
    image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: Any = None
) -> Any:
    quality = random.uniform((), min_jpeg_quality, max_jpeg_quality, dtypes.int32, seed)
    return _codecs.adjust_jpeg_quality(image, quality)


def _stateless(augment: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(augment)
    def run(*args: Any, seed: Any = None, **kwargs: Any) -> Any:
        if seed is None:
            args, seed = args[:-1], args[-1]
        return augment(*args, **kwargs, seed=random._pair(seed))

    return operation(run)


stateless_random_flip_left_right = _stateless(random_flip_left_right)
stateless_random_flip_up_down = _stateless(random_flip_up_down)
stateless_random_crop = _stateless(random_crop)
stateless_random_brightness = _stateless(random_brightness)
stateless_random_contrast = _stateless(random_contrast)
stateless_random_saturation = _stateless(random_saturation)
stateless_random_hue = _stateless(random_hue)
stateless_random_jpeg_quality = _stateless(random_jpeg_quality)
