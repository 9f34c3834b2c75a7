"""Edges of images, and how much two differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker import dtypes, ops
from stoker.image._colour import convert_image_dtype
from stoker.ops._tracing.values import operand, operation, required

_IMAGE_AXES = [-3, -2, -1]


@operation
def image_gradients(image: Any) -> Any:
    """Down and across. The last row and the last column are zero."""
    x = ops.ensure_shape(operand(image), [None] * 4)
    return (
        ops.pad(x[:, 1:] - x[:, :-1], [[0, 0], [0, 1], [0, 0], [0, 0]]),
        ops.pad(x[:, :, 1:] - x[:, :, :-1], [[0, 0], [0, 0], [0, 1], [0, 0]]),
    )


@operation
def sobel_edges(image: Any) -> Any:
    x = ops.pad(operand(image), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return ops.stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


@operation
def total_variation(images: Any) -> Any:
    x = operand(images)
    if len(x.shape) not in (3, 4):
        raise ValueError(f"expected an image or a batch of them, found {x}")
    steps = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
    return ops.add_n([ops.reduce_sum(ops.abs(step), _IMAGE_AXES) for step in steps])


@operation
def _in_floats(a: Any, b: Any, max_val: Any) -> Any:
    x, y = operand(a), operand(b)
    x.shape.with_rank_at_least(3)[-3:].merge_with(y.shape.with_rank_at_least(3)[-3:])
    return [convert_image_dtype(z, dtypes.float32) for z in (x, y, ops.cast(max_val, x.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Any:
    x, y, peak = _in_floats(a, b, max_val)
    error = ops.reduce_mean(ops.square(x - y), _IMAGE_AXES)
    return (2 * ops.math.log(peak) - ops.math.log(error)) * float(10 / np.log(10))


def _similarities(x: Any, y: Any, peak: Any, size: int, sigma: float, ks: Sequence[float]) -> Any:
    """At each place and channel: that of brightness, and that of contrast and structure."""
    weights = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * sigma**2))
    weights = (weights / weights.sum()).tolist()
    fits = ops.reduce_all(ops.shape(x)[-3:-1] >= size)
    x = required(operand(x), operand(fits), f"the images must be {size} pixels high and wide")

    def blurred(z: Any) -> Any:
        z = sum(w * z[..., i : i + 1 - size or None, :, :] for i, w in enumerate(weights))
        return sum(w * z[..., i : i + 1 - size or None, :] for i, w in enumerate(weights))

    first, second = ((k * peak) ** 2 for k in ks)
    a, b = blurred(x), blurred(y)
    products, squares = 2 * a * b, a * a + b * b
    spread = blurred(x * x + y * y) - squares + second
    return (products + first) / (squares + first), (2 * blurred(x * y) - products + second) / spread


@operation
def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Any:
    x, y, peak = _in_floats(img1, img2, max_val)
    brightness, structure = _similarities(x, y, peak, filter_size, filter_sigma, (k1, k2))
    return ops.reduce_mean(brightness * structure, -1 if return_index_map else _IMAGE_AXES)


def _halved(x: Any) -> Any:
    """An odd side has its last pixels twice."""
    for axis in (-3, -2):
        length = ops.shape(x)[axis]
        even = ops.range(0, length, 2)
        odd = ops.minimum(even + 1, length - 1)
        x = (ops.gather(x, even, axis=axis) + ops.gather(x, odd, axis=axis)) / 2
    return x


@operation
def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Any:
    x, y, peak = _in_floats(img1, img2, max_val)
    product = 1.0
    for scale, power in enumerate(power_factors, 1):
        brightness, found = _similarities(x, y, peak, filter_size, filter_sigma, (k1, k2))
        found = found * brightness if scale == len(power_factors) else found
        product *= ops.nn.relu(ops.reduce_mean(found, [-3, -2])) ** float(power)
        x, y = _halved(x), _halved(y)
    return ops.reduce_mean(product, -1)
