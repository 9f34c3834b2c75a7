"""Every common op, by type, shape and transformation, beside XLA:CPU.

Usage: sweep_jax.py [PATTERN ...], where a pattern such as 'cum*/int8/*/alone' picks cases by
op/type/shape/form. Prints a line a case, worst first: XLA:CPU's time over ours, both times, and
whether the reference evaluator ran. Exits with 1 if a result differs from XLA:CPU's.
"""

import fnmatch
import itertools
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

REALS = ["float32", "float64", "bfloat16", "float16"]
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64"]
ORDERED = REALS + INTEGERS
INEXACT = [*REALS, "complex64"]
NUMBERS = [*ORDERED, "complex64"]
SHAPES = {"long": (4, 1 << 16), "short_rows": (1 << 16, 4), "square": (512, 512)}


def spread(x):
    """Scattered positions along the last axis."""
    return jnp.arange(x.shape[-1], dtype="int32") * 7 // 3 % x.shape[-1]


def unary(function):
    return lambda x, y: function(x)


def along_rows(function):
    return lambda x, y: function(x, axis=-1)


def scatter(method):
    return lambda x, y: getattr(x.at[..., spread(x)], method)(y)


def random_bits(x, y):
    key = jax.random.key(x.ravel()[0].astype("int32"), impl="rbg")
    return jax.random.bits(key, x.shape, "uint32")


# Each is a function of two arrays of one shape and type, with values from 1 to 9.
OPS = {
    "arithmetic": (lambda x, y: (x + y) * x - y, NUMBERS),
    "divide": (lax.div, NUMBERS),
    "remainder": (lax.rem, ORDERED),
    "power": (lax.pow, INEXACT),
    "atan2": (lax.atan2, REALS),
    "maximum": (lax.max, ORDERED),
    "where": (lambda x, y: jnp.where(x == y, x, -y), NUMBERS),
    "shifts": (lambda x, y: (x << 2) ^ (y >> 1), INTEGERS),
    "popcount": (unary(lax.population_count), INTEGERS),
    "to_float32": (lambda x, y: x.astype("float32") * 2, ORDERED),
    "to_bfloat16": (lambda x, y: x.astype("bfloat16"), ORDERED),
    "to_complex": (lambda x, y: x.astype("complex64"), ORDERED),
    "reduce_precision": (lambda x, y: lax.reduce_precision(x, 5, 2), REALS),
    **{name: (unary(getattr(lax, name)), NUMBERS) for name in ["neg", "sign"]},
    **{
        name: (unary(getattr(lax, name)), INEXACT)
        for name in ["abs", "exp", "log", "sqrt", "sin", "cos", "tanh"]
    },
    **{
        name: (unary(getattr(lax, name)), REALS)
        for name in ["expm1", "log1p", "logistic", "erf", "tan", "cbrt", "rsqrt", "round", "floor"]
    },
    **{name: (along_rows(getattr(jnp, name)), NUMBERS) for name in ["sum", "cumsum"]},
    **{name: (along_rows(getattr(jnp, name)), ORDERED) for name in ["max", "argmax", "sort"]},
    "column_sum": (lambda x, y: x.sum(0), NUMBERS),
    "column_cumsum": (lambda x, y: x.cumsum(0), NUMBERS),
    "prod": (lambda x, y: jnp.where(x == 9, -1, 1).astype(x.dtype).prod(-1), NUMBERS),
    "xor_reduce": (lambda x, y: jnp.bitwise_xor.reduce(x, axis=-1), INTEGERS),
    "cummax": (lambda x, y: lax.cummax(x, x.ndim - 1), ORDERED),
    "cumlogsumexp": (lambda x, y: lax.cumlogsumexp(x, x.ndim - 1), REALS),
    "softmax": (along_rows(jax.nn.softmax), REALS),
    "top_k": (lambda x, y: lax.top_k(x, 2)[0], ORDERED),
    "reverse": (lambda x, y: x[..., ::-1] + y, NUMBERS),
    "roll": (lambda x, y: jnp.roll(x, 1, -1) + y, NUMBERS),
    "transpose": (lambda x, y: x.T, NUMBERS),
    "gather": (lambda x, y: x[..., spread(x)], NUMBERS),
    "scatter_add": (scatter("add"), NUMBERS),
    "scatter_subtract": (scatter("subtract"), NUMBERS),
    "scatter_max": (scatter("max"), ORDERED),
    "product": (lambda x, y: x @ y.T if x.shape[0] <= x.shape[-1] else x.T @ y, NUMBERS),
    "random_bits": (random_bits, ["int32"]),
}


def under_scan(function):
    def scanned(x, y):
        pieces = [a.reshape(4, -1, a.shape[-1]) for a in (x, y)]
        return lax.scan(lambda _, pair: (None, function(*pair)), None, pieces)[1]

    return scanned


def under_vmap(function):
    """Many tiny problems."""
    return lambda x, y: jax.vmap(function)(x.reshape(-1, 2, 4), y.reshape(-1, 2, 4))


def under_grad(function):
    return jax.grad(lambda x, y: (function(x, y).real.astype("float32") ** 2).sum())


FORMS = {"alone": lambda f: f, "grad": under_grad, "vmap": under_vmap, "scan": under_scan}


def cases():
    """Yields a name, a function and the type of its two arguments."""
    for (op, (function, dtypes)), shape, form in itertools.product(OPS.items(), SHAPES, FORMS):
        if form != "alone" and shape != "square":
            continue
        for dtype in dtypes:
            if form != "grad" or (dtype in REALS and op != "argmax"):
                argument = jax.ShapeDtypeStruct(SHAPES[shape], dtype)
                yield f"{op}/{dtype}/{shape}/{form}", FORMS[form](function), argument


def measure(function, arguments, device):
    """The best time, the result and the compiled program's text."""
    arguments, times = jax.device_put(arguments, device), []
    with jax.default_device(device):
        compiled = jax.jit(function).lower(*arguments).compile()
    while len(times) < 3 or (len(times) < 20 and sum(times) < 0.02):
        start = time.perf_counter()
        result = jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - start)
    return min(times), np.asarray(result).astype("complex128"), compiled.as_text()


def differs(result, expected, dtype):
    finite = np.isfinite(expected)
    if dtype.name == "float16":  # its sums overflow, a little sooner or later
        finite &= ~np.isinf(result)
    tolerance = 0.1 if "float16" in dtype.name else 1e-3
    largest = abs(expected[finite]).max(initial=0)
    return not np.allclose(result[finite], expected[finite], 0, tolerance * largest)


def main(patterns):
    jax.config.update("jax_enable_x64", True)
    rng, rows = np.random.default_rng(0), []
    for name, function, like in cases():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        arguments = [rng.integers(1, 10, like.shape).astype(like.dtype) for _ in range(2)]
        peer_s, expected, _ = measure(function, arguments, jax.devices("cpu")[0])
        our_s, result, plan = measure(function, arguments, jax.devices("stoker")[0])
        notes = ["evaluator"] * (" evaluate " in plan)
        notes += ["DIFFERS"] * differs(result, expected, like.dtype)
        rows.append((peer_s / our_s, name, our_s, peer_s, notes))
    for ratio, name, our_s, peer_s, notes in sorted(rows):
        print(f"{ratio:6.2f}  {name:44} {our_s * 1e3:8.3f} ms, XLA {peer_s * 1e3:8.3f}", *notes)
    return any("DIFFERS" in row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["*"]))
