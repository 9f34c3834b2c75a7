"""Each op against XLA:CPU, on the reference evaluator and on the compiled path.

Small whole numbers make sums exact in any order, so most cases compare without a tolerance.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import run_on_cpu, run_on_stoker

SIGNED = ["int4", "int8", "int16", "int32", "int64"]
UNSIGNED = ["uint4", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
ALL = ["bool", *SIGNED, *UNSIGNED, *FLOATS, *COMPLEX]
ONE_OF_EACH_SIZE = ["uint8", "bfloat16", "float32", "int64", "complex128"]
COMPARISONS = "eq ne lt le gt ge"


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def run_on_each_path(function, *args):
    yield "reference", run_on_stoker(function, *args, reference=True)
    yield "compiled", run_on_stoker(function, *args)


def assert_same(got, expected, ulps, label):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
    if not jnp.issubdtype(got.dtype, jnp.inexact):
        np.testing.assert_array_equal(got, expected, label)
        return
    tolerance = ulps * float(jnp.finfo(got.dtype).eps)
    is_complex = jnp.issubdtype(got.dtype, jnp.complexfloating)
    got, expected = (x.astype(complex if is_complex else float) for x in (got, expected))
    np.testing.assert_allclose(got, expected, rtol=tolerance, err_msg=label)
    if not is_complex:
        zero = expected == 0
        np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(expected[zero]), label)


def check(functions, *args, ulps=0, signed_zeros=True):
    """Runs a dict of named functions of the same arguments as one program, and compares."""

    def program(*args):
        return {name: function(*args) for name, function in functions.items()}

    expected = run_on_cpu(program, *args)
    for path, results in run_on_each_path(program, *args):
        for name in functions:
            leaves = jax.tree.leaves(results[name]), jax.tree.leaves(expected[name])
            for got, wanted in zip(*leaves, strict=True):
                got, wanted = np.asarray(got), np.asarray(wanted)
                if not signed_zeros:
                    got, wanted = (np.where(x == 0, np.zeros_like(x), x) for x in (got, wanted))
                assert_same(got, wanted, ulps, f"{name}, {path}")


def ops(names):
    return {name: getattr(lax, name) for name in names.split()}


def whole_numbers(shape, dtype="float32", seed=0, limit=4):
    rng = np.random.default_rng(seed)
    values = rng.integers(0 if dtype == "bool" else -limit, limit + 1, shape)
    if dtype in COMPLEX:
        values = values + 1j * rng.integers(-limit, limit + 1, shape)
    return np.asarray(values).astype(dtype)


def edge_values(dtype):
    """Without subnormals, which XLA:CPU flushes to zero."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype in COMPLEX:
        return np.array([0, 1, -2.5, 0.5j, 1 + 2j, 1 - 2j, -0.75 + 3j, 1e-4 - 2e-4j], dtype)
    if dtype in FLOATS:
        ordinary = [0.0, 0.01, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 7.7, np.inf]
        return np.array([*ordinary, *np.negative(ordinary), np.nan]).astype(dtype)
    info = jnp.iinfo(dtype)
    values = {0, 1, 2, 3, 5, -1, -2, -7, info.bits - 1, info.bits, info.bits + 1}
    values |= {info.min, info.min + 1, info.max, info.max // 2 + 1, info.max // 3}
    inside = sorted(value for value in values if info.min <= value <= info.max)
    return np.array(inside, "uint64" if dtype in UNSIGNED else "int64").astype(dtype)


def all_pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(edge_values(dtype), edge_values(dtype))]


def unary(functions):
    return {name: lambda x, _, f=f: f(x) for name, f in functions.items()}


def test_bool_elementwise():
    binary = ops(f"bitwise_and bitwise_or bitwise_xor max min {COMPARISONS}")
    check(binary | unary(ops("bitwise_not")), *all_pairs("bool"))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integer_elementwise(dtype):
    binary = ops(
        "add sub mul div rem max min bitwise_and bitwise_or bitwise_xor "
        f"shift_left shift_right_logical shift_right_arithmetic {COMPARISONS}"
    )
    binary["clamp"] = lambda x, y: lax.clamp(y, x, y[::-1])
    binary["select"] = lambda x, y: lax.select(x < y[::-1], x, y)
    names = "neg sign bitwise_not"
    if jnp.iinfo(dtype).bits > 4:
        names += " population_count clz" + (" abs" if dtype in SIGNED else "")
    check(binary | unary(ops(names)), *all_pairs(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_elementwise_exact(dtype):
    functions = ops(f"add sub mul div rem max min {COMPARISONS}")
    functions |= unary(ops("neg abs sign floor ceil is_finite sqrt"))
    for method in lax.RoundingMethod:
        functions[method.name] = lambda x, _, method=method: lax.round(x, method)
    functions["clamp"] = lambda x, y: lax.clamp(y, x, y[::-1])
    check(functions, *all_pairs(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_transcendentals(dtype):
    functions = unary(ops("exp expm1 log log1p logistic sin cos tan tanh rsqrt cbrt erf"))
    ulps = 2 if jnp.finfo(dtype).bits == 16 else 8
    check(functions | ops("pow atan2"), *all_pairs(dtype), ulps=ulps)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_elementwise(dtype):
    functions = unary(ops("neg abs sign real imag conj exp expm1 log1p sin cos tan tanh sqrt"))
    check(functions | ops("add sub mul eq ne"), *all_pairs(dtype), ulps=16)
    x, y = all_pairs(dtype)
    check(ops("div pow") | unary(ops("log rsqrt")), x + 0.125j, y + 0.125j, ulps=256)


def test_complex_functions_at_infinity():
    def parts(function):
        return lambda z: (function(z).real, function(z).imag)

    values = [0, 1, -2, np.inf, -np.inf, np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(values, values)])
    functions = ops("exp expm1 log log1p sin cos tan tanh sqrt")
    functions["pow"] = lambda z: lax.pow(z[:, None], z[None, :])
    check({name: parts(f) for name, f in functions.items()}, z, ulps=64, signed_zeros=False)


@pytest.mark.parametrize("dtype", ["bool", *SIGNED, *UNSIGNED, *FLOATS])
def test_convert(dtype):
    x = edge_values(dtype)
    if dtype in FLOATS:
        bounds = [
            sign * 2.0**bits for bits in (3, 4, 7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)
        ]
        with np.errstate(over="ignore"):
            x = np.concatenate([x, np.array([*bounds, 127.9, -128.9, 65519, 65520]).astype(dtype)])
    if dtype == "int64":  # just above a tie of float32, and a tie once rounded to float64
        x = np.append(x, 2**60 + 2**36 + 1)
    check({to: functools.partial(lax.convert_element_type, new_dtype=to) for to in ALL}, x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reduce_precision(dtype):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(200) * 2.0 ** rng.integers(-8, 12, 200)).astype(dtype)
    formats = [(5, 10), (8, 7), (4, 3), (2, 1), (3, 30), (11, 2)]
    functions = {f"{f}": lambda x, f=f: lax.reduce_precision(x, *f) for f in formats}
    check(functions, np.concatenate([x, edge_values(dtype)]))


def test_bitcast():
    cast = lax.bitcast_convert_type
    functions = {
        "same width": lambda x: cast(x, "int32"),
        "float": lambda x: cast(cast(x, "float32"), "int32"),
        "narrower": lambda x: cast(x, "uint8"),
        "wider": lambda x: cast(x, "uint64"),
        "to 4 bits": lambda x: cast(x, "int4"),
        "from 4 bits": lambda x: cast(x.astype("uint4"), "uint8"),
    }
    check(functions, np.random.default_rng(0).integers(0, 2**30, (3, 2), "uint32"))


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_movement(dtype):
    one = np.ones((), dtype)
    functions = {
        "transpose": lambda x: [x.transpose(p) for p in itertools.permutations(range(3))],
        "reverse": lambda x: [lax.rev(x, axes) for axes in [(0,), (2,), (0, 1, 2)]],
        "slice": lambda x: [x[1:, ::2, 1:6:4], x[2:, 4:, 6:], x[:, 3:3]],
        "broadcast": lambda x: lax.broadcast_in_dim(x[:, :1], (2, 3, 4, 2, 7), (1, 2, 4)),
        "reshape": lambda x: lax.reshape(x, (7, 15), (2, 0, 1)),
        "concatenate": lambda x: lax.concatenate([x[:, :2], x[:, :0], x, x[:, 4:]], 1),
        "pad": lambda x: lax.pad(x, one, [(1, 2, 0), (0, 0, 2), (3, 1, 1)]),
        "negative pad": lambda x: lax.pad(x, one, [(-1, 0, 0), (-2, -3, 2), (2, -4, 1)]),
        "pad leaves nothing": lambda x: lax.pad(x, one, [(-4, 3, 0), (0, 0, 0), (0, 0, 0)]),
        "pad of nothing": lambda x: lax.pad(x[:0], one, [(1, 1, 3), (0, 0, 0), (0, 0, 0)]),
        "iota": lambda x: [lax.broadcasted_iota(dtype, x.shape, axis) for axis in range(3)],
        "constant": lambda x: [x + whole_numbers(x.shape, dtype, 1), jnp.full((2, 3), 7, dtype)],
        "barrier": lambda x: lax.optimization_barrier((x, x[0])),
    }
    check(functions, whole_numbers((3, 5, 7), dtype, limit=50))


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "uint64"])
def test_dynamic_slices_clamp_their_starts(dtype):
    def read(x, starts):
        return lax.dynamic_slice(x, starts, (2, 3), allow_negative_indices=False)

    def write(x, starts):
        return lax.dynamic_update_slice(x, -x[:2, :3], starts, allow_negative_indices=False)

    starts = np.stack(all_pairs(dtype), 1)
    functions = {
        "read": lambda x, starts: lax.map(lambda s: read(x, s), starts),
        "write": lambda x, starts: lax.map(lambda s: write(x, s), starts),
    }
    check(functions, whole_numbers((6, 7), "int32", limit=99), starts)


# The shape of the indices, the window's sizes, and lax's dimension numbers; operand (4, 5, 6).
INDEXINGS = {
    "rows": ((7, 1), (1, 5, 6), ((1, 2), (0,), (0,))),
    "elements": ((2, 9, 3), (1, 1, 1), ((), (0, 1, 2), (2, 0, 1))),
    "windows": ((9, 2), (2, 3, 2), ((0, 2, 3), (), (1, 2))),
    "window between batch axes": ((3, 4, 1), (1, 1, 4), ((1,), (0, 1), (1,))),
    "batched": ((3, 4, 1), (1, 2, 1), ((2,), (2,), (1,), (0,), (1,))),
    "twice batched": ((6, 2, 4, 1), (1, 1, 1), ((), (1,), (1,), (0, 2), (2, 0))),
    "no indices": ((0, 1), (1, 5, 6), ((1, 2), (0,), (0,))),
}


@pytest.mark.parametrize("name", INDEXINGS)
def test_gather_and_scatter_with_indices_out_of_range(name):
    index_shape, sizes, numbers = INDEXINGS[name]

    def gather(x, indices):
        numbered = lax.GatherDimensionNumbers(*numbers)
        return lax.gather(x, indices, numbered, sizes, mode="promise_in_bounds")

    def scatter(combine, x, indices):
        numbered = lax.ScatterDimensionNumbers(*numbers)
        return combine(x, indices, gather(x[::-1], indices) + 1, numbered, mode="drop")

    functions = {"gather": gather}
    for combine in (lax.scatter_add, lax.scatter_sub, lax.scatter_max):
        functions[combine.__name__] = functools.partial(scatter, combine)
    indices = np.random.default_rng(0).integers(-1, 6, index_shape, "int32")
    check(functions, whole_numbers((4, 5, 6), limit=50), indices, signed_zeros=False)


def test_scatter_replaces_and_applies():
    functions = {
        "set": lambda x, i: x.at[i].set(x[:3] * 2),
        "apply": lambda x, i: x.at[i].apply(jnp.square),
    }
    check(functions, whole_numbers((6, 2), "int16"), np.array([4, 200, 1], "uint8"))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", *FLOATS, *COMPLEX])
def test_dot(dtype):
    functions = {
        "matrices": lambda x, y: x[0, 0] @ y[0, 0].T,
        "vectors": lambda x, y: x[0, 0, 0] @ y[1, 1, 1],
        "outer": lambda x, y: lax.dot_general(x[0, 0], y[0, 0, 0], (((), ()), ((), ()))),
        "batched": lambda x, y: lax.dot_general(x, y, (((3, 0), (3, 0)), ((2,), (2,)))),
        "crossed": lambda x, y: lax.dot_general(x, y.T, (((1,), (2,)), ((3, 0), (0, 3)))),
        "nothing to sum": lambda x, y: x[0, 0, :, :0] @ y[0, 0, :0],
    }
    x, y = (whole_numbers((2, 3, 5, 7), dtype, seed, limit=2) for seed in (1, 2))
    check(functions, x, y, signed_zeros=False)


@pytest.mark.parametrize(("narrow", "wide"), [("int8", "int32"), ("bfloat16", "float32")])
def test_dot_with_a_wider_result(narrow, wide):
    x = whole_numbers((9, 40), narrow, limit=120)
    check({"dot": lambda x: jnp.matmul(x, x.T, preferred_element_type=wide)}, x)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_accumulate_widely(dtype):
    def sums(x):
        image = x.reshape(1, 1, -1)
        return lax.reduce_sum(x, (0,)), x @ x, lax.conv(image, image, (1,), "VALID")[0, 0, 0]

    for path, totals in run_on_each_path(sums, np.ones(4096, dtype)):
        assert [float(total) for total in totals] == [4096] * 3, path


def random_convolution(rng, dtype):
    rank = rng.integers(0, 4)
    groups = rng.permutation([1, rng.integers(1, 4)]).tolist()
    batch, features, outputs = rng.integers(1, 4, 3)
    shapes = [
        [batch * groups[1], features * groups[0], *rng.integers(3, 7, rank)],
        [outputs * max(groups), features, *rng.integers(1, 4, rank)],
    ]
    layouts = [tuple(rng.permutation(rank + 2).tolist()) for _ in range(3)]
    operands = [
        whole_numbers(shape, dtype, rng.integers(1000), limit=2).transpose(np.argsort(layout))
        for shape, layout in zip(shapes, layouts, strict=False)
    ]
    convolve = functools.partial(
        lax.conv_general_dilated,
        window_strides=rng.integers(1, 4, rank).tolist(),
        padding=rng.integers(-1, 5, (rank, 2)).tolist(),
        lhs_dilation=rng.integers(1, 4, rank).tolist(),
        rhs_dilation=rng.integers(1, 3, rank).tolist(),
        dimension_numbers=lax.ConvDimensionNumbers(*layouts),
        feature_group_count=groups[0],
        batch_group_count=groups[1],
    )
    return convolve, operands


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "complex64"])
def test_convolution(dtype):
    rng = np.random.default_rng(ALL.index(dtype))
    cases = [random_convolution(rng, dtype) for _ in range(24 if dtype == "float32" else 4)]
    functions = {
        f"{i} {f.keywords}": lambda operands, i=i, f=f: f(*operands[i])
        for i, (f, _) in enumerate(cases)
    }
    check(functions, [operands for _, operands in cases], signed_zeros=False)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16", "float32", "complex64"])
def test_reduce(dtype):
    names = "reduce_and reduce_or reduce_xor" if dtype == "bool" else "reduce_sum"
    if dtype not in ["bool", *COMPLEX]:
        names += " reduce_max reduce_min"
    functions = {
        f"{name} {axes}": lambda x, f=f, axes=axes: f(x, axes)
        for name, f in ops(names).items()
        for axes in [(0,), (2,), (0, 2), (0, 1, 2)]
    }
    functions |= {
        f"{name} of nothing": lambda x, f=f: f(x[:0], (0,)) for name, f in ops(names).items()
    }
    if dtype != "bool":
        functions["product"] = lambda x: lax.reduce_prod(x, (0,))
    check(functions, whole_numbers((3, 5, 7), dtype, limit=2), signed_zeros=False)


def test_reduce_with_nan_and_several_operands():
    x = whole_numbers((6, 9))
    x[1, 4] = x[1, 7] = x[3, 0] = np.nan
    x[2] = -np.inf
    functions = {
        f"{f.__name__} {axis}": functools.partial(f, axis=axis)
        for f in (jnp.argmax, jnp.argmin, jnp.max, jnp.min)
        for axis in (0, 1)
    }
    check(functions, x)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_reduce_window(dtype):
    rng = np.random.default_rng(ALL.index(dtype))
    functions = {}
    for _ in range(6):
        window, strides, base, dilation = rng.integers(1, 4, (4, 3)).tolist()
        window = (window, strides, rng.integers(0, 4, (3, 2)).tolist(), base, dilation)
        functions[f"sum {window}"] = lambda x, w=window: lax.reduce_window(
            x, np.zeros((), dtype), lax.add, *w
        )
        functions[f"max {window}"] = lambda x, w=window: lax.reduce_window(
            x, np.array(-99, dtype), lambda a, b: jnp.where(a > b, a, b), *w
        )
    check(functions, whole_numbers((5, 6, 7), dtype), signed_zeros=False)


def test_cumulative_ops():
    functions = {
        f"{name} {axis} {reverse}": functools.partial(f, axis=axis, reverse=reverse)
        for name, f in ops("cumsum cumprod cummax").items()
        for axis in (0, 1)
        for reverse in (False, True)
    }
    check(functions, whole_numbers((5, 9), "int32"))


def test_a_long_cumulative_sum_is_not_quadratic():
    check({"cumsum": jnp.cumsum}, whole_numbers(1_000_000, "int32"))


@pytest.mark.parametrize(
    "window",
    [((2, 2), (2, 2), "VALID"), ((3, 3), (2, 1), "SAME"), ((1, 4), (3, 2), [(0, 0), (2, 3)])],
)
def test_pooling_gradients_pick_the_first_of_equals(window):
    def gradient(start, op):
        return jax.grad(lambda x: (lax.reduce_window(x, start, op, *window) ** 2).sum())

    functions = {"max": gradient(-np.inf, lax.max), "min": gradient(np.inf, lax.min)}
    check(functions, whole_numbers((7, 8), limit=2), signed_zeros=False)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float16", "float32", "complex64"])
def test_sort_is_stable(dtype):
    x = np.random.default_rng(0).choice(edge_values(dtype), (3, 37))
    functions = {
        "rows": lambda x: (jnp.sort(x), jnp.argsort(x)),
        "columns": lambda x: jnp.argsort(x, 0, descending=True),
        "two keys": lambda x: lax.sort((x[0], x[1], jnp.arange(37)), num_keys=2),
    }
    if dtype not in ["bool", *COMPLEX]:
        functions["top_k"] = lambda x: lax.top_k(x, 5)
    check(functions, x)


@pytest.mark.parametrize("algorithm", lax.RandomAlgorithm, ids=lambda algorithm: algorithm.name)
def test_random_bits(algorithm):
    shapes = {"uint8": [(9,)], "uint16": [(2, 3)], "uint64": [(), (3, 3)]}
    shapes["uint32"] = [(), (7,), (3, 4, 2), (3, 5, 3)]
    functions = {
        f"{dtype} {shape}": functools.partial(
            lax.rng_bit_generator, shape=shape, dtype=dtype, algorithm=algorithm
        )
        for dtype in shapes
        for shape in shapes[dtype]
    }
    check(functions, np.array([0x0123456789ABCDEF, 2**64 - 2], "uint64"))


def test_control_flow():
    def rotate(x, _):
        return lax.fori_loop(0, x[0] + 5, lambda _, s: (s[1], s[2], s[0]), (x, x + 1, x * 2))

    def nested(x, _):
        def row(total, item):
            return lax.while_loop(
                lambda t: t < 50, lambda t: t * 2 + x[1] ** 2 + 1, abs(item)
            ), total

        return lax.scan(row, x[0], x, reverse=True)

    functions = {
        "rotate": rotate,
        "nested": nested,
        "no trips": lambda x, _: lax.while_loop(lambda s: s[0] > 99, lambda s: s + 1, x),
        "switch": lambda x, picks: lax.map(
            lambda i: lax.switch(i, [lambda: x, lambda: -x, lambda: x[::-1]]), picks
        ),
        "cond": lambda x, picks: lax.cond(picks[0] < 0, jnp.cumsum, jnp.sort, x),
    }
    check(functions, whole_numbers(9, "int32"), np.arange(-1, 5, dtype="int32"))


def test_empty_arrays():
    functions = {
        "elementwise": lambda x: jnp.exp(x) + x,
        "sort": lambda x: jnp.sort(x, 0),
        "dot": lambda x: (x.T @ x, x @ x.T),
        "sum": lambda x: (x.sum(0), x.sum(1), x.cumsum(0)),
        "update": lambda x: lax.dynamic_update_slice(jnp.ones((2, 3), "f"), x, (1, 0)),
        "loop": lambda x: lax.fori_loop(0, 3, lambda i, s: (s[0] * 2, s[1] + i), (x, 0)),
    }
    check(functions, np.zeros((0, 3), "f"))
