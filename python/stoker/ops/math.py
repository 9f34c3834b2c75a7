"""Arithmetic, with the names of tf.math. Operands broadcast, and must have one type."""

import builtins
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._functions import shapes
from stoker.ops._functions.elementwise import (
    FLOATS,
    INEXACT,
    NUMBERS,
    REALS,
    cast,
    compare,
    conjugated,
    pointwise,
    select,
    strings_equal,
    typed,
)
from stoker.ops._functions.reductions import (
    argmax,
    argmin,
    argsort,
    count_nonzero,
    cumprod,
    cumsum,
    l2_normalize,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_std,
    reduce_sum,
    reduce_variance,
    softmax,
    sort,
    top_k,
)
from stoker.ops._functions.segments import (
    bincount,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from stoker.ops._tensor import Tensor, Traced
from stoker.ops._tracing.values import alike, fixed_value, operand, operation, required
from stoker.ops.strings import join as _join

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "add_n",
    "angle",
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bincount",
    "ceil",
    "clip_by_value",
    "conj",
    "cos",
    "cosh",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "divide",
    "divide_no_nan",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floordiv",
    "floormod",
    "greater",
    "greater_equal",
    "imag",
    "invert_permutation",
    "is_finite",
    "is_inf",
    "is_nan",
    "l2_normalize",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log_sigmoid",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "multiply_no_nan",
    "negative",
    "not_equal",
    "polyval",
    "pow",
    "real",
    "reciprocal",
    "reciprocal_no_nan",
    "reduce_all",
    "reduce_any",
    "reduce_euclidean_norm",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_std",
    "reduce_sum",
    "reduce_variance",
    "relu",
    "rint",
    "round",
    "rsqrt",
    "scalar_mul",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "softsign",
    "sqrt",
    "square",
    "squared_difference",
    "subtract",
    "tan",
    "tanh",
    "top_k",
    "truediv",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
    "xdivy",
    "xlog1py",
    "xlogy",
    "zero_fraction",
]


def _unary(name: str, term: str, kinds: str, exact_on_integers: bool = False) -> Callable[..., Any]:
    def run(x: Any) -> Traced:
        (tensor,) = typed(name, kinds, x)
        return tensor if exact_on_integers and tensor.dtype.is_integer else pointwise(term, tensor)

    run.__name__ = name
    return operation(run)


def _binary(name: str, term: str, kinds: str) -> Callable[..., Any]:
    def run(x: Any, y: Any) -> Traced:
        return pointwise(term, *typed(name, kinds, x, y))

    run.__name__ = name
    return operation(run)


def _wrapped(value: Any, other: Any) -> Any:
    """RandAugment compares uint8 pixels with 256, which TensorFlow takes for 0."""
    if type(value) is not int or not isinstance(other, Tensor):
        return value
    dtype = dtypes.as_dtype(other.dtype)
    if dtype is not dtypes.uint8 or not 256 <= value < 2**31:
        return value
    warnings.warn(f"{value} does not fit uint8; as in TensorFlow it is {value % 256}", stacklevel=2)
    return value % 256


def _ordering(name: str, direction: str) -> Callable[..., Any]:
    def run(x: Any, y: Any) -> Traced:
        return compare(direction, *typed(name, REALS, _wrapped(x, y), _wrapped(y, x)))

    run.__name__ = name
    return operation(run)


negative = _unary("negative", "negate", NUMBERS)
sign = _unary("sign", "sign", NUMBERS)
floor = _unary("floor", "floor", FLOATS)
ceil = _unary("ceil", "ceil", FLOATS)
round = rint = _unary("round", "round_nearest_even", REALS, exact_on_integers=True)
sqrt = _unary("sqrt", "sqrt", INEXACT)
rsqrt = _unary("rsqrt", "rsqrt", INEXACT)
exp = _unary("exp", "exponential", INEXACT)
expm1 = _unary("expm1", "exponential_minus_one", INEXACT)
log = _unary("log", "log", INEXACT)
log1p = _unary("log1p", "log_plus_one", INEXACT)
sin = _unary("sin", "sine", INEXACT)
cos = _unary("cos", "cosine", INEXACT)
tan = _unary("tan", "tan", INEXACT)
tanh = _unary("tanh", "tanh", INEXACT)
sigmoid = _unary("sigmoid", "logistic", INEXACT)
erf = _unary("erf", "erf", FLOATS)
logical_not = _unary("logical_not", "not", "b")
subtract = _binary("subtract", "subtract", NUMBERS)
maximum = _binary("maximum", "maximum", REALS)
minimum = _binary("minimum", "minimum", REALS)
logical_and = _binary("logical_and", "and", "b")
logical_or = _binary("logical_or", "or", "b")
logical_xor = _binary("logical_xor", "xor", "b")
less = _ordering("less", "<")
less_equal = _ordering("less_equal", "<=")
greater = _ordering("greater", ">")
greater_equal = _ordering("greater_equal", ">=")


@operation
def add(x: Any, y: Any) -> Any:
    """Also joins strings."""
    x, y = typed("add", NUMBERS + "O", x, y)
    return _join([x, y]) if x.dtype is dtypes.string else pointwise("add", x, y)


@operation
def add_n(inputs: Sequence[Any]) -> Any:
    first, *rest = alike(inputs)
    return functools.reduce(add, (shapes.shaped_like(x, first, "add_n") for x in rest), first)


@operation
def multiply(x: Any, y: Any) -> Any:
    x, y = typed("multiply", NUMBERS + "b", x, y)
    return pointwise("and" if x.dtype.is_bool else "multiply", x, y)


@operation
def equal(x: Any, y: Any) -> Any:
    x, y = alike([x, y])
    return strings_equal(x, y) if x.dtype is dtypes.string else compare("==", x, y)


@operation
def not_equal(x: Any, y: Any) -> Any:
    return logical_not(equal(x, y))


@operation
def abs(x: Any) -> Any:
    (x,) = typed("abs", NUMBERS, x)
    return x if x.dtype.is_unsigned else pointwise("abs", x, dtype=x.dtype.real_dtype)


@operation
def square(x: Any) -> Any:
    (x,) = typed("square", NUMBERS, x)
    return x * x


@operation
def squared_difference(x: Any, y: Any) -> Any:
    difference = subtract(x, y)
    return difference * conjugated(difference)


@operation
def reciprocal(x: Any) -> Any:
    return 1 / typed("reciprocal", INEXACT, x)[0]


@operation
def pow(x: Any, y: Any) -> Any:
    x, y = typed("pow", NUMBERS, x, y)
    if y.shape.rank == 0 and fixed_value(y) == 2:
        return x * x
    if x.dtype._kind == "i":
        y = _checked(y, y >= 0, "integers to negative powers are not allowed")
    return pointwise("power", x, y)


@operation
def divide(x: Any, y: Any) -> Any:
    """Integers give float32 if they have up to 16 bits, and else float64."""
    x, y = typed("divide", NUMBERS, x, y)
    if x.dtype.is_integer:
        x, y = (cast(z, dtypes.float32 if z.dtype.size <= 2 else dtypes.float64) for z in (x, y))
    return pointwise("divide", x, y)


truediv = divide


@operation
def divide_no_nan(x: Any, y: Any) -> Any:
    x, y = alike([x, y])
    return select(y == 0, 0, x / y)


def _checked(value: Traced, condition: Traced, message: str) -> Traced:
    holds = fixed_value(condition)
    return value if holds is not None and np.all(holds) else required(value, condition, message)


def _truncated_remainder(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    """And where that has the wrong sign for a division that rounds down."""
    if x.dtype.is_integer:
        y = _checked(y, y != 0, "integer division by zero")
    rest = pointwise("remainder", x, y)
    return rest, (rest != 0) & ((rest < 0) != (y < 0))


def _power_of_two(y: Traced) -> int | None:
    """The exponent of a constant 1, 2, 4 and so on, by which division is exact and quick."""
    value = fixed_value(y) if y.shape.rank == 0 else None
    if value is None or not 1 <= float(value) < 2**53:
        return None
    mantissa, exponent = np.frexp(float(value))
    return builtins.int(exponent) - 1 if mantissa == 0.5 else None


@operation
def floordiv(x: Any, y: Any) -> Any:
    x, y = typed("floordiv", REALS, x, y)
    if x.dtype.is_floating:
        return floor(x / y)
    if (bits := _power_of_two(y)) is not None:
        return x >> bits
    _, wrong = _truncated_remainder(x, y)
    return pointwise("divide", x, y) - cast(wrong, x.dtype)


@operation
def floormod(x: Any, y: Any) -> Any:
    """The remainder that has the sign of `y`."""
    x, y = typed("floormod", REALS, x, y)
    bits = _power_of_two(y)
    if bits is not None and (x.dtype.is_integer or x.dtype.size > 2):
        return x & (2**bits - 1) if x.dtype.is_integer else x - floor(x * 0.5**bits) * y
    rest, wrong = _truncated_remainder(x, y)
    return select(wrong, rest + y, rest)


mod = floormod


@operation
def atan2(y: Any, x: Any) -> Any:
    return pointwise("atan2", *typed("atan2", FLOATS, y, x))


@operation
def atan(x: Any) -> Any:
    x = operand(x)
    if x.dtype.is_complex:
        turned = cast(x, dtypes.complex128) * 1j
        return cast((log1p(-turned) - log1p(turned)) * 0.5j, x.dtype)
    return atan2(x, 1)


def _complex_asin(x: Traced) -> Any:
    z = cast(x, dtypes.complex128)
    # The function is odd, and on one side of the real axis its two terms do not cancel.
    side = cast(select(pointwise("imag", z, dtype=dtypes.float64) > 0, -1.0, 1.0), z.dtype)
    return log(z * side * 1j + sqrt(1 - z * z)) * side * -1j


@operation
def asin(x: Any) -> Any:
    x = operand(x)
    if x.dtype.is_complex:
        return cast(_complex_asin(x), x.dtype)
    return atan2(x, sqrt((1 - x) * (1 + x)))


@operation
def acos(x: Any) -> Any:
    x = operand(x)
    if x.dtype.is_complex:
        return cast(np.pi / 2 - _complex_asin(x), x.dtype)
    return atan2(sqrt((1 - x) * (1 + x)), x)


@operation
def relu(features: Any) -> Any:
    return maximum(operand(features), 0)


@operation
def softplus(features: Any) -> Any:
    x = operand(features)
    return maximum(x, 0) + log1p(exp(-abs(x)))


@operation
def is_finite(x: Any) -> Any:
    return pointwise("is_finite", *typed("is_finite", FLOATS, x), dtype=dtypes.bool)


@operation
def is_nan(x: Any) -> Any:
    (x,) = typed("is_nan", FLOATS, x)
    return x != x


@operation
def is_inf(x: Any) -> Any:
    return abs(*typed("is_inf", FLOATS, x)) == np.inf


@operation
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> Any:
    x = operand(t)
    low, high = (operand(limit, x.dtype) for limit in (clip_value_min, clip_value_max))
    clipped = maximum(minimum(x, high), low)
    scalars = low.shape.rank == high.shape.rank == 0
    return clipped if scalars else shapes.shaped_like(clipped, x, "clip_by_value")


@operation
def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    (x,) = typed("reduce_logsumexp", FLOATS, input_tensor)
    top = reduce_max(x, axis, True)
    top = select(is_finite(top), top, 0)
    return log(reduce_sum(exp(x - top), axis, keepdims)) + reduce_sum(top, axis, keepdims)


@operation
def log_softmax(logits: Any, axis: int | None = None) -> Any:
    (x,), along = typed("log_softmax", FLOATS, logits), -1 if axis is None else axis
    x -= reduce_max(x, along, True)
    return x - log(reduce_sum(exp(x), along, True))


@operation
def real(input: Any) -> Any:
    x = operand(input)
    return pointwise("real", x, dtype=x.dtype.real_dtype) if x.dtype.is_complex else x


@operation
def imag(input: Any) -> Any:
    x = operand(input)
    return (
        pointwise("imag", x, dtype=x.dtype.real_dtype)
        if x.dtype.is_complex
        else shapes.zeros_like(x)
    )


@operation
def conj(x: Any) -> Any:
    return conjugated(*typed("conj", NUMBERS, x))


@operation
def angle(input: Any) -> Any:
    (x,) = typed("angle", INEXACT, input)
    return atan2(imag(x), real(x)) if x.dtype.is_complex else cast(x < 0, x.dtype) * np.pi


@operation
def multiply_no_nan(x: Any, y: Any) -> Any:
    x, y = typed("multiply_no_nan", INEXACT, x, y)
    return select(y == 0, 0, x * y)


@operation
def xlogy(x: Any, y: Any) -> Any:
    x, y = typed("xlogy", INEXACT, x, y)
    return select(x == 0, 0, x * log(y))


@operation
def sinh(x: Any) -> Any:
    (x,) = typed("sinh", INEXACT, x)
    return (expm1(x) - expm1(-x)) / 2


@operation
def cosh(x: Any) -> Any:
    (x,) = typed("cosh", INEXACT, x)
    return (exp(x) + exp(-x)) / 2


@operation
def asinh(x: Any) -> Any:
    (x,) = typed("asinh", FLOATS, x)
    size = abs(x)
    near = log1p(size + size * (size / (1 + sqrt(1 + size * size))))
    return sign(x) * select(size > 100, log(size) + float(np.log(2)) + 0.25 / size / size, near)


@operation
def acosh(x: Any) -> Any:
    (x,) = typed("acosh", FLOATS, x)
    far = log(x) + log1p(sqrt(1 - 1 / x / x))
    return select(x > 2, far, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


@operation
def atanh(x: Any) -> Any:
    (x,) = typed("atanh", FLOATS, x)
    return (log1p(x) - log1p(-x)) / 2


@operation
def log_sigmoid(x: Any) -> Any:
    return -softplus(-operand(x))


@operation
def softsign(features: Any) -> Any:
    (x,) = typed("softsign", FLOATS, features)
    return x / (1 + abs(x))


@operation
def reciprocal_no_nan(x: Any) -> Any:
    return divide_no_nan(shapes.ones_like(x), x)


@operation
def scalar_mul(scalar: Any, x: Any) -> Any:
    factor, values = alike([scalar, x])
    return shapes.checked_shape(factor, ()) * values


@operation
def xdivy(x: Any, y: Any) -> Any:
    x, y = typed("xdivy", INEXACT, x, y)
    return select(x == 0, shapes.zeros_like(x), x / y)


@operation
def xlog1py(x: Any, y: Any) -> Any:
    x, y = typed("xlog1py", INEXACT, x, y)
    return select(x == 0, shapes.zeros_like(x), x * log1p(y))


@operation
def polyval(coeffs: Sequence[Any], x: Any) -> Any:
    at, *factors = alike([x, *coeffs])
    return functools.reduce(lambda total, c: total * at + c, factors or [shapes.zeros_like(at)])


@operation
def reduce_euclidean_norm(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return sqrt(reduce_sum(input_tensor * conj(input_tensor), axis, keepdims))


@operation
def zero_fraction(value: Any) -> Any:
    return reduce_mean(cast(equal(value, shapes.zeros_like(value)), dtypes.float32))


@operation
def invert_permutation(x: Any) -> Any:
    order = shapes.checked_shape(shapes.integers(x, "a permutation"), [None])
    inverse = cast(argsort(order), order.dtype)
    is_whole = sort(order) == shapes.range(shapes.size(order, order.dtype))
    return required(operand(inverse), operand(is_whole), "invert_permutation: it is none")
