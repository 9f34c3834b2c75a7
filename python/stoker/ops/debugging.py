"""Checks that make an element fail, with the names of tf.debugging."""

from collections.abc import Callable
from typing import Any

from stoker import _dtypes as dtypes
from stoker.ops import math
from stoker.ops._tracing.effects import add_check, add_effect
from stoker.ops._tracing.values import operand, operation, required

__all__ = [
    "Assert",
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_less",
    "assert_less_equal",
    "assert_none_equal",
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
