"""Operations on bits, with the names of tf.bitwise."""

from typing import Any

import numpy as np

from stoker.ops._functions.elementwise import INTEGERS, pointwise, typed
from stoker.ops._tensor import Traced
from stoker.ops._tracing.values import fixed_value, operand, operation

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]


@operation
def bitwise_and(x: Any, y: Any) -> Any:
    return pointwise("and", *typed("bitwise_and", INTEGERS + "b", x, y))


@operation
def bitwise_or(x: Any, y: Any) -> Any:
    return pointwise("or", *typed("bitwise_or", INTEGERS + "b", x, y))


@operation
def bitwise_xor(x: Any, y: Any) -> Any:
    return pointwise("xor", *typed("bitwise_xor", INTEGERS + "b", x, y))


@operation
def invert(x: Any) -> Any:
    return pointwise("not", *typed("invert", INTEGERS + "b", x))


def _within_width(places: Traced) -> Traced:
    """TensorFlow's kernels move a shift that is out of range to the nearest that is not."""
    most, fixed = 8 * places.dtype.size - 1, fixed_value(places)
    if fixed is not None and np.all((fixed >= 0) & (fixed <= most)):
        return places
    places = pointwise("maximum", places, operand(0, places.dtype))
    return pointwise("minimum", places, operand(most, places.dtype))


@operation
def left_shift(x: Any, y: Any) -> Any:
    x, y = typed("left_shift", INTEGERS, x, y)
    return pointwise("shift_left", x, _within_width(y))


@operation
def right_shift(x: Any, y: Any) -> Any:
    """Keeps the sign of a signed type."""
    x, y = typed("right_shift", INTEGERS, x, y)
    name = "shift_right_logical" if x.dtype.is_unsigned else "shift_right_arithmetic"
    return pointwise(name, x, _within_width(y))
