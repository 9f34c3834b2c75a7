"""Sums of products, as matrix products."""

import math
import string
from collections.abc import Iterator, Sequence
from typing import Any

from stoker.ops._functions import reductions, shapes
from stoker.ops._functions.elementwise import FLOATS, NUMBERS, pointwise, typed
from stoker.ops._tensor import Traced
from stoker.ops._tracing.values import operand, operation, resolve_axis


def _summed(x: Traced, axes: str, kept: str) -> tuple[Traced, str]:
    gone = [i for i, axis in enumerate(axes) if axis not in kept]
    return reductions.reduce_sum(x, gone) if gone else x, "".join(a for a in axes if a in kept)


def _contract(x: Traced, left: str, y: Traced, right: str, kept: str) -> tuple[Traced, str]:
    (x, left), (y, right) = _summed(x, left, kept + right), _summed(y, right, kept + left)
    batch = [a for a in left if a in right and a in kept]
    depth = [a for a in left if a in right and a not in kept]
    rows, columns = [a for a in left if a not in right], [a for a in right if a not in left]

    def sizes(z: Traced, axes: str, some: Sequence[str]) -> list[Any]:
        return [shapes.shape(z)[axes.index(a)] for a in some]

    def matrices(z: Traced, axes: str, down: Sequence[str], across: Sequence[str]) -> Any:
        dims = sizes(z, axes, batch) + [math.prod(sizes(z, axes, part)) for part in (down, across)]
        return shapes.reshape(
            shapes.transpose(z, [axes.index(a) for a in (*batch, *down, *across)]), dims
        )

    product = reductions.matmul(matrices(x, left, rows, depth), matrices(y, right, depth, columns))
    dims = [*shapes.shape(product)[:-2], *sizes(x, left, rows), *sizes(y, right, columns)]
    return shapes.reshape(product, dims), "".join(batch + rows + columns)


@operation
def einsum(equation: str, *inputs: Any) -> Any:
    """Contracts from left to right. No operand may name an axis twice."""
    tensors = typed("einsum", NUMBERS, *inputs)
    given, arrow, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    terms, most = [], 0
    for axes, x in zip(given.split(","), tensors, strict=True):
        unnamed = max(len(x.shape) - len(axes) + 3, 0) if "..." in axes else 0
        terms.append(axes.replace("...", spare[:unnamed][::-1]))
        most = max(most, unnamed)
        if not len(x.shape) == len(terms[-1]) == len(set(terms[-1])):
            raise ValueError(f"einsum: {axes!r} must name each axis of {x} once")
    if not arrow:
        result = "..." + "".join(a for a in sorted(given) if a.isalpha() and given.count(a) == 1)
    result = result.replace("...", spare[:most][::-1])
    total, axes = tensors[0], terms[0]
    for i in range(1, len(terms)):
        total, axes = _contract(total, axes, tensors[i], terms[i], result + "".join(terms[i + 1 :]))
    total, axes = _summed(total, axes, result)
    return shapes.transpose(total, [axes.index(a) for a in result])


@operation
def tensordot(a: Any, b: Any, axes: Any) -> Any:
    x, y = typed("tensordot", NUMBERS, a, b)
    if isinstance(axes, int):
        axes = range(-axes, 0), range(axes)
    left, right = (
        list(string.ascii_lowercase[: len(x.shape)]),
        list(string.ascii_uppercase[: len(y.shape)]),
    )
    for i, j in zip(*(shapes.fixed_integers(side, "axes") for side in axes), strict=True):
        right[resolve_axis(j, len(right))] = left[resolve_axis(i, len(left))]
    kept = "".join(axis for axis in left + right if (left + right).count(axis) == 1)
    return _contract(x, "".join(left), y, "".join(right), kept)[0]


def _pair(value: Any, name: str) -> list[int]:
    given = shapes.fixed_integers(1 if value is None else value, name)
    if len(given) == 4 and given[0] == given[3] == 1:
        given = given[1:3]
    if len(given) not in (1, 2) or min(given) < 1:
        raise ValueError(f"{name} must be one or two positive integers, or [1, y, x, 1]")
    return (given * 2)[:2]


def _taps(x: Traced, sizes: Any, strides: Any, rates: Any, padding: Any) -> Iterator[Traced]:
    """For each place in a window, what all the windows over a batch of images have there."""
    x = shapes.checked_shape(x, [None] * 4)
    window, steps, gaps = (
        _pair(sizes, "sizes"),
        _pair(strides, "strides"),
        _pair(rates, "dilations"),
    )
    spans = [(size - 1) * gap for size, gap in zip(window, gaps, strict=True)]
    if padding == "SAME":
        extra = [
            pointwise("maximum", span - (length - 1) % step, operand(0))
            for span, length, step in zip(spans, shapes.shape(x)[1:3], steps, strict=True)
        ]
        x = shapes.pad(x, [[0, 0], *([n // 2, n - n // 2] for n in extra), [0, 0]])
    elif isinstance(padding, list | tuple):
        x = shapes.pad(x, padding)
    elif padding != "VALID":
        raise ValueError(f"padding must be SAME, VALID or a list, not {padding!r}")
    for top in range(0, spans[0] + 1, gaps[0]):
        for left in range(0, spans[1] + 1, gaps[1]):
            yield x[
                :,
                top : top - spans[0] or None : steps[0],
                left : left - spans[1] or None : steps[1],
            ]


@operation
def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str) -> Any:
    return shapes.concat(list(_taps(operand(images), sizes, strides, rates, padding)), -1)


def _convolution_operands(input: Any, filters: Any, data_format: str | None) -> list[Traced]:
    if data_format not in (None, "NHWC"):
        raise ValueError(f"channels must come last, as on TensorFlow's CPU, unlike {data_format}")
    x, weights = typed("a convolution", FLOATS, input, filters)
    return [x, shapes.checked_shape(weights, [None] * 4)]


@operation
def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
) -> Any:
    x, weights = _convolution_operands(input, filters, data_format)
    patches = extract_patches(x, weights.shape[:2], strides, dilations, padding)
    return tensordot(patches, shapes.reshape(weights, [-1, shapes.shape(weights)[-1]]), 1)


@operation
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
) -> Any:
    x, weights = _convolution_operands(input, filter, data_format)
    if weights.shape[3] != 1:
        x = shapes.reshape(
            shapes.tile(x[..., None], [1, 1, 1, 1, shapes.shape(weights)[3]]),
            [*shapes.shape(x)[:3], -1],
        )
    rows = shapes.reshape(weights, [weights.shape[:2].num_elements(), -1])
    taps = _taps(x, weights.shape[:2], strides, dilations, padding)
    return sum(tap * rows[i] for i, tap in enumerate(taps))
