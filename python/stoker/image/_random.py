"""Random augmentations. The stateless forms depend only on their seed, which is two integers."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stoker import dtypes
from stoker.image import _codecs, _colour, _geometry
from stoker.ops import random
from stoker.ops._functions import control, shapes, slicing
from stoker.ops._functions.elementwise import cast
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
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


class Crop(NamedTuple):
    begin: Any
    size: Any
    bboxes: Any


@operation
def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
) -> Crop:
    """A crop for `slice` that covers enough of one of the boxes; or if no attempt does, the whole
    image. A seed of 0 is none."""
    attempts = 100 if max_attempts is None else operator.index(max_attempts)
    if not 1 <= attempts <= 1 << 20:
        raise ValueError(f"max_attempts must be from 1 to 2**20, not {attempts}")
    size = shapes.checked_shape(shapes.integers(image_size, "image_size"), [3])
    ranges = [
        shapes.checked_shape(cast(usual if given is None else given, dtypes.float32), [2])
        for given, usual in ((aspect_ratio_range, (0.75, 1.33)), (area_range, (0.05, 1.0)))
    ]
    limits = shapes.concat([[cast(min_object_covered, dtypes.float32)], *ranges], 0)
    key = random.uniform(
        (), 0, 2**62, dtypes.int64, seed if isinstance(seed, Traced) or seed else None
    )
    operands = [size, operand(bounding_boxes, dtypes.float32), limits, key]
    settings = {"attempts": attempts, "whole_if_none": bool(use_image_if_no_bounding_boxes)}
    window = cast(apply_one("sample_box", operands, [4], dtypes.int64, **settings), size.dtype)
    start, extent = window[:2], window[2:]
    corners = cast([start, start + extent], dtypes.float32) / cast(size[:2], dtypes.float32)
    return Crop(
        shapes.concat([start, [0]], 0),
        shapes.concat([extent, [-1]], 0),
        shapes.reshape(corners, [1, 1, 4]),
    )


@operation
def stateless_sample_distorted_bounding_box(
    image_size: Any, bounding_boxes: Any, seed: Any, *more: Any, **options: Any
) -> Any:
    return sample_distorted_bounding_box(
        image_size, bounding_boxes, random._pair(seed), *more, **options
    )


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
