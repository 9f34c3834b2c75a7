"""Random numbers, with the names of tf.random.

docs/randomness.md says which draws are equal and which independent. The numbers are not
TensorFlow's.
"""

import contextvars
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker import _seeds
from stoker._seeds import set_seed
from stoker.ops import math
from stoker.ops._functions import shapes, slicing
from stoker.ops._functions.elementwise import cast, select
from stoker.ops._tensor import Traced
from stoker.ops._tracing import recording
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import fixed_value, operand, operation, required

__all__ = [
    "categorical",
    "experimental",
    "fold_in",
    "gamma",
    "normal",
    "set_seed",
    "shuffle",
    "split",
    "stateless_categorical",
    "stateless_gamma",
    "stateless_normal",
    "stateless_truncated_normal",
    "stateless_uniform",
    "truncated_normal",
    "uniform",
]

_UNIFORM, _NORMAL, _TRUNCATED_NORMAL, _NATURAL, _PERMUTATION = range(5)  # as in random.c


_FRACTION_BITS = {"float16": 10, "bfloat16": 7}  # of the types that are drawn as float32

# The trace of the latest cond or map_fn outside a dataset, and the settings of its draws.
_calls: contextvars.ContextVar[tuple[object, dict[int, dict[str, int]]]]
_calls = contextvars.ContextVar("calls")


def _seeding(seed: Any, kind: Hashable) -> dict[str, int]:
    """Code with an `if` is traced several times, and must get the same settings each time."""
    if function := _seeds.function.get():
        if seed is not None:
            return {"key": _seeds.mixed(seed), "seeded": True}
        position = recording.next_position()
        return {"key": position, "seeded": False, "_rank": function.rank(position)}
    trace, calls = _calls.get((None, {}))
    if trace is None or trace is not recording.tracing():
        _calls.set((recording.tracing(), calls := {}))
    position = recording.next_position()
    if position not in calls:
        calls[position] = _seeds.next_call(seed, kind) | {"seeded": True}
    return calls[position]


def _draw(
    distribution: int, shape: Any, dtype: dtypes.DType, seed: Any, of: Hashable = None
) -> Traced:
    """A seed is None, an integer, or for a stateless draw a tensor of two. Outside a dataset, each
    distribution and type has its own sequence, and so has each kind that the draw is `of`."""
    dims = shapes.integers(shape, "a shape")
    if distribution < _NATURAL and not dtype.is_floating:
        raise TypeError(f"this distribution gives floats, not {dtype}")
    drawn = dtypes.float32 if dtype.name in _FRACTION_BITS else dtype
    result = shapes.described(dims), drawn
    settings = {"distribution": distribution, "dtype": drawn._code}
    if isinstance(seed, Traced):
        return apply_one("stateless_random", [dims, seed], *result, **settings)
    seeding = _seeding(seed, (distribution, dtype.name, of))
    return apply_one("random", [dims], *result, **settings, **seeding)


def _layer_key(layer: object, seed: int | None) -> Any:
    """A key of JAX's for one call of a Keras layer. Such a layer draws afresh in each epoch, and
    two with the same seed draw alike in their first calls, their second, and so on."""
    function, words = _seeds.function.get(), ([2], 0, 2**32, dtypes.int64)
    if seed is None or function is None:
        return cast(uniform(*words, seed), dtypes.uint32)
    settings = {"key": 0, "seeded": False, "_rank": function.rank(_seeds.SEEDED_LAYERS)}
    settings |= {"distribution": _NATURAL, "dtype": dtypes.int64._code}
    common = apply_one("random", [operand([2])], [2], dtypes.int64, **settings)
    calls = function.calls[id(layer)]
    number = calls.setdefault(recording.next_position(), len(calls))
    own = common + np.array([_seeds.mixed(seed) // 2, number], np.int64)
    return cast(stateless_uniform([2], own, *words[1:]), dtypes.uint32)


def _pair(seed: Any) -> Traced:
    return shapes.checked_shape(shapes.integers(seed, "a seed"), [2])


@operation
def uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32, seed: Any = None
) -> Any:
    """From `minval` up to but without `maxval`, which for floats is 1 by default."""
    kind = dtypes.as_dtype(dtype)
    if kind.is_integer and maxval is None:
        raise ValueError("random integers need a maxval")
    low, high = operand(minval, kind), operand(1 if maxval is None else maxval, kind)
    if not kind.is_integer:
        unit = _draw(_UNIFORM, shape, kind, seed)
        if kind.name in _FRACTION_BITS:  # rounding must not reach 1
            unit = cast(unit - unit % 2.0 ** -_FRACTION_BITS[kind.name], kind)
        return unit * (high - low) + low
    span = cast(cast(high, dtypes.int64) - cast(low, dtypes.int64), dtypes.uint64)
    fixed = fixed_value(low < high)
    if fixed is None or not fixed.all():
        span = required(span, low < high, "uniform: minval must be below maxval")
    return low + cast(
        cast(_draw(_NATURAL, shape, dtypes.int64, seed, kind.name), dtypes.uint64) % span, kind
    )


def _scaled(distribution: int, shape: Any, mean: Any, stddev: Any, dtype: Any, seed: Any) -> Any:
    kind = dtypes.as_dtype(dtype)
    return cast(_draw(distribution, shape, kind, seed), kind) * stddev + mean


@operation
def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, seed: Any = None
) -> Any:
    return _scaled(_NORMAL, shape, mean, stddev, dtype, seed)


@operation
def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, seed: Any = None
) -> Any:
    """Within two standard deviations of the mean."""
    return _scaled(_TRUNCATED_NORMAL, shape, mean, stddev, dtype, seed)


@operation
def gamma(
    shape: Any, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32, seed: Any = None
) -> Any:
    """The result has `shape` and then the shape of the parameters. `beta` is the inverse scale."""
    tries = 8  # of Marsaglia and Tsang's method, each of which succeeds 19 times in 20 or more
    kind = dtypes.as_dtype(dtype)
    a, b = (cast(operand(x, kind), dtypes.float64) for x in (alpha, 1 if beta is None else beta))
    sizes = cast(shapes.reshape(shapes.integers(shape, "a shape"), [-1]), dtypes.int32)
    dims = shapes.concat([[3 * tries + 1], sizes, shapes.shape(a + b)], 0)
    units = iter(1 - uniform(dims, dtype=dtypes.float64, seed=seed))
    value = d = select(a < 1, a + 1, a) - 1 / 3
    for _ in range(tries):
        x = math.sqrt(-2 * math.log(next(units))) * math.cos(2 * np.pi * next(units))
        root = 1 + x * math.rsqrt(9 * d)
        v = root * root * root
        value = select(math.log(next(units)) < x * x / 2 + d * (1 - v + math.log(v)), d * v, value)
    value *= select(a < 1, next(units) ** (1 / a), 1) / b
    return math.maximum(
        cast(value, kind), np.finfo("float32" if kind.name == "bfloat16" else kind.name).tiny
    )


@operation
def shuffle(value: Any, seed: Any = None) -> Any:
    """Along the first axis."""
    x = operand(value)
    return slicing.gather(
        x, _draw(_PERMUTATION, shapes.shape(x)[:1], dtypes.int64, seed, x.dtype.name)
    )


@operation
def categorical(logits: Any, num_samples: Any, dtype: Any = dtypes.int64, seed: Any = None) -> Any:
    """For each row of unnormalised log-probabilities, `num_samples` classes."""
    x = shapes.checked_shape(cast(logits, dtypes.float64), [None, None])
    rows, classes = shapes.shape(x)
    noise = math.log(-math.log(uniform([rows, num_samples, classes], 1e-300, 1, x.dtype, seed)))
    return math.argmax(x[:, None] - noise, -1, dtype)


@operation
def stateless_uniform(
    shape: Any, seed: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32
) -> Any:
    """The stateless forms depend only on `seed`, which is two integers."""
    return uniform(shape, minval, maxval, dtype, _pair(seed))


@operation
def stateless_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32
) -> Any:
    return normal(shape, mean, stddev, dtype, _pair(seed))


@operation
def stateless_truncated_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32
) -> Any:
    return truncated_normal(shape, mean, stddev, dtype, _pair(seed))


@operation
def split(seed: Any, num: int = 2) -> Any:
    """`num` new seeds."""
    pair = _pair(seed)
    return cast(_draw(_NATURAL, [num, 2], dtypes.int64, pair), operand(seed).dtype)


@operation
def fold_in(seed: Any, data: Any) -> Any:
    """A new seed, which is another for each integer `data`."""
    first = _draw(_NATURAL, [], dtypes.int64, _pair(seed))
    mixed = split([first, cast(shapes.integers(data, "data"), dtypes.int64)], 1)[0]
    return cast(mixed, operand(seed).dtype)


@operation
def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64
) -> Any:
    return categorical(logits, num_samples, dtype, _pair(seed))


@operation
def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32
) -> Any:
    """Unlike for `gamma`, the shape includes that of the parameters."""
    a = shapes.broadcast_to(operand(alpha, dtypes.as_dtype(dtype)), shape)
    return gamma([], a, beta, dtype, _pair(seed))


@operation
def _stateless_shuffle(tensor: Any, seed: Any) -> Any:
    return shuffle(tensor, _pair(seed))


experimental = types.SimpleNamespace(
    stateless_fold_in=fold_in, stateless_shuffle=_stateless_shuffle, stateless_split=split
)
