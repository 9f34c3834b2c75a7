"""Changing the values of pixels. Channels are the last axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import dtypes
from stoker.ops import math
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.elementwise import FLOATS, cast, saturate_cast, select, typed
from stoker.ops._tensor import Traced
from stoker.ops._tracing.values import checked, operand, operation


@operation
def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False) -> Any:
    """Rescales: floats run from 0 to 1, and integers from 0 to their largest value. A float
    outside that range always saturates."""
    x, target = operand(image), dtypes.as_dtype(dtype)
    convert = saturate_cast if saturate else cast
    if x.dtype.is_floating:
        return cast(x if target.is_floating else x * (target.max + 0.5), target)
    if target.is_floating:
        return cast(x, target) * (1 / x.dtype.max)
    if x.dtype.max > target.max:
        return convert(x // ((x.dtype.max + 1) // (target.max + 1)), target)
    return x if x.dtype is target else convert(x, target) * ((target.max + 1) // (x.dtype.max + 1))


def _in_floats(image: Any, change: Callable[[Traced], Any]) -> Any:
    x = operand(image)
    floats = x if x.dtype.is_floating else convert_image_dtype(x, dtypes.float32)
    return convert_image_dtype(change(floats), x.dtype, saturate=True)


def _scalar(value: Any, dtype: dtypes.DType) -> Traced:
    return shapes.checked_shape(cast(value, dtype), ())


@operation
def adjust_brightness(image: Any, delta: Any) -> Any:
    return _in_floats(image, lambda x: x + cast(delta, x.dtype))


@operation
def adjust_contrast(images: Any, contrast_factor: Any) -> Any:
    """Scales each channel's distance from its mean over the image."""

    def change(x: Traced) -> Any:
        mean = math.reduce_mean(x, [-3, -2], True)
        return (x - mean) * _scalar(contrast_factor, x.dtype) + mean

    return _in_floats(images, change)


@operation
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Any:
    def change(x: Traced) -> Any:
        power = _scalar(gamma, x.dtype)
        return cast(gain, x.dtype) * x ** checked(power, power >= 0, "gamma cannot be negative")

    return _in_floats(image, change)


def _to_hsv(x: Traced) -> tuple[Any, Any, Any]:
    red, green, blue = slicing.unstack(x, 3, -1)
    value = math.maximum(math.maximum(red, green), blue)
    spread = value - math.minimum(math.minimum(red, green), blue)
    offset = select(
        red == value,
        green - blue,
        select(green == value, blue - red + 2 * spread, red - green + 4 * spread),
    )
    hue = select(spread > 0, offset / (6 * spread), 0)
    return hue + cast(hue < 0, x.dtype), select(value > 0, spread / value, 0), value


def _to_rgb(hue: Any, saturation: Any, value: Any) -> Any:
    sixths = 6 * hue
    levels = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    return shapes.stack(
        [(1 - saturation + saturation * math.clip_by_value(x, 0, 1)) * value for x in levels], -1
    )


@operation
def rgb_to_hsv(images: Any) -> Any:
    return shapes.stack(_to_hsv(operand(images)), -1)


@operation
def hsv_to_rgb(images: Any) -> Any:
    return _to_rgb(*slicing.unstack(*typed("hsv_to_rgb", FLOATS, images), 3, -1))


@operation
def adjust_saturation(image: Any, saturation_factor: Any) -> Any:
    def change(x: Traced) -> Any:
        hue, saturation, value = _to_hsv(x)
        return _to_rgb(
            hue, math.clip_by_value(saturation * cast(saturation_factor, x.dtype), 0, 1), value
        )

    return _in_floats(image, change)


@operation
def adjust_hue(image: Any, delta: Any) -> Any:
    """Turns the hue by `delta` of a full circle."""

    def change(x: Traced) -> Any:
        # Lifted to a least channel of 0, so that negative values keep their range too.
        red, green, blue = slicing.unstack(x, 3, -1)
        least = shapes.expand_dims(math.minimum(math.minimum(red, green), blue), -1)
        hue, saturation, value = _to_hsv(x - least)
        return _to_rgb((hue + cast(delta, x.dtype)) % 1, saturation, value) + least

    return _in_floats(image, change)


@operation
def rgb_to_grayscale(images: Any) -> Any:
    def change(x: Traced) -> Any:
        red, green, blue = slicing.unstack(x, 3, -1)
        return shapes.expand_dims(red * 0.2989 + green * 0.587 + blue * 0.114, -1)

    return _in_floats(images, change)


@operation
def grayscale_to_rgb(images: Any) -> Any:
    x = operand(images)
    return shapes.concat([shapes.checked_shape(x, x.shape[:-1] + [1])] * 3, -1)


@operation
def per_image_standardization(image: Any) -> Any:
    """float32 with mean 0 and variance 1 in each image."""
    x, axes = cast(image, dtypes.float32), np.array([-3, -2, -1])
    least = math.rsqrt(cast(math.reduce_prod(shapes.shape(x)[-3:]), dtypes.float32))
    return (x - math.reduce_mean(x, axes, True)) / math.maximum(
        math.reduce_std(x, axes, True), least
    )


# The rows of each give one channel from red, green and blue.
_YIQ = [
    [0.299, 0.587, 0.114],
    [0.59590059, -0.27455667, -0.32134392],
    [0.2115, -0.52273617, 0.31119955],
]
_FROM_YIQ = [
    [1, 0.95598634, 0.6208248],
    [1, -0.27201283, -0.64720424],
    [1, -1.10674021, 1.70423049],
]
_YUV = [
    [0.299, 0.587, 0.114],
    [-0.14714119, -0.28886916, 0.43601035],
    [0.61497538, -0.51496512, -0.10001026],
]


def _mixing(rows: Any) -> Callable[..., Any]:
    def mix(images: Any) -> Any:
        (x,) = typed("a change of colour space", FLOATS, images)
        x = shapes.checked_shape(x, x.shape[:-1] + [3])
        return math.reduce_sum(x[..., None, :] * np.asarray(rows, x.dtype.dtype), -1)

    return operation(mix)


rgb_to_yiq, yiq_to_rgb = _mixing(_YIQ), _mixing(_FROM_YIQ)
rgb_to_yuv, yuv_to_rgb = _mixing(_YUV), _mixing(np.linalg.inv(_YUV))
