"""What the methods and operators of a traced tensor call, by the names that they ask for."""

from collections.abc import Callable
from typing import Any

from stoker.ops import bitwise, math
from stoker.ops._functions import reductions, shapes, slicing
from stoker.ops._tracing import paths

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": math.abs,
    "add": math.add,
    "bitwise_and": bitwise.bitwise_and,
    "bitwise_or": bitwise.bitwise_or,
    "bitwise_xor": bitwise.bitwise_xor,
    "checked_shape": shapes.checked_shape,
    "decide": paths.decide,
    "divide": math.divide,
    "equal": math.equal,
    "floordiv": math.floordiv,
    "floormod": math.floormod,
    "index": slicing.index,
    "invert": bitwise.invert,
    "left_shift": bitwise.left_shift,
    "less": math.less,
    "less_equal": math.less_equal,
    "matmul": reductions.matmul,
    "multiply": math.multiply,
    "negative": math.negative,
    "not_equal": math.not_equal,
    "pow": math.pow,
    "right_shift": bitwise.right_shift,
    "subtract": math.subtract,
}
