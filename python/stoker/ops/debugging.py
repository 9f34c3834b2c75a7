"""Checks that make an element fail, with the names of tf.debugging."""

from collections.abc import Callable, Sequence
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops import math
from stoker.ops._functions import shapes
from stoker.ops._tracing.effects import add_check, add_effect
from stoker.ops._tracing.values import operand, operation, required

__all__ = [
    "Assert",
    "assert_all_finite",
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_less",
    "assert_less_equal",
    "assert_non_negative",
    "assert_none_equal",
    "assert_positive",
    "assert_rank",
    "assert_shapes",
    "assert_type",
    "check_numerics",
]


@operation
def Assert(condition: Any, data: Any = (), summarize: int | None = None) -> None:
    """The strings among `data` make the message. It shows no values, whatever `summarize` is."""
    words = " ".join(item for item in data if isinstance(item, str))
    add_check(operand(condition, dtypes.bool), f"assertion failed: {words}")


def _assertion(sign: str, holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def check(x: Any, y: Any, message: str | None = None, summarize: int | None = None) -> None:
        add_check(holds(x, y), f"{message or 'assertion failed'}: x {sign} y does not hold")

    return operation(check)


assert_equal = _assertion("==", math.equal)
_assert_none_equal = _assertion("!=", math.not_equal)
assert_less = _assertion("<", math.less)
assert_less_equal = _assertion("<=", math.less_equal)
assert_greater = _assertion(">", math.greater)
assert_greater_equal = _assertion(">=", math.greater_equal)


@operation
def assert_none_equal(
    x: Any, y: Any, summarize: int | None = None, message: str | None = None
) -> None:
    """TensorFlow orders the arguments of this one differently."""
    _assert_none_equal(x, y, message)


@operation
def check_numerics(tensor: Any, message: str) -> Any:
    x = operand(tensor)
    checked = required(x, math.is_finite(x), f"{message}: a value is NaN or infinite")
    add_effect(checked)
    return checked


@operation
def assert_all_finite(x: Any, message: str) -> Any:
    return check_numerics(x, message)


@operation
def assert_positive(x: Any, message: str | None = None, summarize: int | None = None) -> None:
    assert_greater(operand(x), 0, message)


@operation
def assert_non_negative(x: Any, message: str | None = None, summarize: int | None = None) -> None:
    assert_greater_equal(operand(x), 0, message)


@operation
def assert_rank(x: Any, rank: Any, message: str | None = None) -> None:
    add_check(shapes.rank(x) == rank, f"{message or 'assertion failed'}: the rank is not {rank}")


@operation
def assert_type(tensor: Any, tf_type: Any, message: str | None = None) -> None:
    if (x := operand(tensor)).dtype != tf_type:
        raise TypeError(f"{message or 'assertion failed'}: {x} is not of {tf_type}")


_shape_of, _rank_of = shapes.shape, shapes.rank


@operation
def assert_shapes(
    shapes: Sequence[tuple[Any, Any]],
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
) -> None:
    """Sizes with the same name must agree. None is any size, and a first `...` or "*" any axes."""
    named: dict[Any, Any] = {}
    for value, wanted in shapes:
        if wanted is None:
            continue
        sizes, text = list(wanted), f"{message or 'assertion failed'}: the shape is not {wanted}"
        is_open = bool(sizes) and (sizes[0] is ... or sizes[0] == "*")
        sizes, x = sizes[is_open:], operand(value)
        x = x if x.shape.rank != 0 or not sizes else x[None]
        add_check(_rank_of(x) >= len(sizes) if is_open else _rank_of(x) == len(sizes), text)
        for axis, size in enumerate(sizes, -len(sizes)):
            if size is not None and size != ".":
                found = _shape_of(x)[axis]
                add_check(
                    found == (int(size) if str(size).isdigit() else named.setdefault(size, found)),
                    text,
                )
