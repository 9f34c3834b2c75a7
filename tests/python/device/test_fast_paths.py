"""Common ops stay away from the evaluator, and their fast paths give its results."""

import importlib.util
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import assert_trees_close, kernel_names, run_on_cpu, run_on_stoker, stoker_device

SWEEP = Path(__file__).parents[3] / "bench/workloads/sweep_jax.py"
NAMED_IN_THE_DOCS = {"power/complex64"}


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64(True), jax.default_device(stoker_device()):
        yield


def evaluates(function, *args):
    return " evaluate " in jax.jit(function).lower(*args).compile().as_text()


def assert_fast_and_right(function, *args, tolerance=0.0, kernels=(None,)):
    assert not evaluates(function, *args)
    expected = run_on_stoker(function, *args, reference=True)
    for name in kernels:
        got = run_on_stoker(function, *args, tiles=2, kernels=name)
        assert_trees_close(got, expected, tolerance, tolerance)


def normal(*shape, dtype="f4", seed=0):
    x = np.random.default_rng(seed).standard_normal((2, *shape))
    return (x[0] + 1j * x[1] if np.dtype(dtype).kind == "c" else x[0]).astype(dtype)


def any_bits(dtype, *shape, seed=0):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape)


def test_no_common_op_falls_to_the_evaluator():
    spec = importlib.util.spec_from_file_location("sweep", SWEEP)
    sweep = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sweep)
    slow = set()
    for dtype in sweep.NUMBERS:
        x = jax.ShapeDtypeStruct((40, 48), dtype)
        ops = {f"{op}/{dtype}": f for op, (f, dtypes) in sweep.OPS.items() if dtype in dtypes}
        together = [f for name, f in ops.items() if name not in NAMED_IN_THE_DOCS]
        if evaluates(lambda x, y, together=together: [f(x, y) for f in together], x, x):
            slow |= {name for name, f in ops.items() if evaluates(f, x, x)}
    assert not slow


EDGES = [0, 1, 2, 3, 0.5, 0.75, 2.5, 1e-30, 1e30, 2.0**24 + 2, np.inf, np.nan]
EDGES = np.array(EDGES + [-x for x in EDGES])


def samples(dtype, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(40_000) * 10 ** rng.uniform(-4, 3, 40_000)
    turns = np.arange(1, 600_000, 301) * (np.pi / 2)
    return np.concatenate([x, rng.uniform(-2, 2, 40_000), turns, -turns * 9]).astype(dtype)


def assert_within_units(got, exact, units):
    got, tiny = np.asarray(got), np.finfo(got.dtype).tiny
    rounded = exact.astype(got.dtype)
    plain = np.isfinite(rounded) & (abs(rounded) > 2 * tiny)
    assert (abs(got - exact)[plain] / np.spacing(abs(rounded[plain]))).max() <= units
    np.testing.assert_allclose(got[~plain], rounded[~plain], 0, 2 * tiny)
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("kernels", kernel_names())
@np.errstate(all="ignore")
def test_float64_transcendentals_are_within_two_units(kernels):
    names = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]
    x = np.concatenate([samples("f8"), EDGES, [709.7, -708.3, 1e300, 1e-300]])
    got = run_on_stoker(lambda x: [getattr(lax, name)(x) for name in names], x, kernels=kernels)
    units = 2 if np.finfo(np.longdouble).nmant > 52 else 3
    for name, ours in zip(names, got, strict=True):
        assert_within_units(ours, getattr(np, name)(x.astype(np.longdouble)), units)


@pytest.mark.parametrize("kernels", kernel_names())
@np.errstate(all="ignore")
def test_float32_functions_by_way_of_float64(kernels):
    edges = np.array(list(itertools.product(EDGES, EDGES)), "f4").T
    x, y = np.concatenate([[samples("f4"), samples("f4", 1)], edges], 1)
    got = run_on_stoker(
        lambda x, y: [x**y, abs(x) ** y, lax.atan2(x, y), lax.tan(x), lax.cbrt(x), lax.rem(x, y)],
        *(x, y),
        kernels=kernels,
    )
    x, y = x.astype("f8"), y.astype("f8")
    exact = [x**y, abs(x) ** y, np.arctan2(x, y), np.tan(x), np.cbrt(x), np.fmod(x, y)]
    for ours, theirs, units in zip(got, exact, [0.6] * 5 + [0], strict=True):
        assert_within_units(ours, theirs, units)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4"])
def test_integer_division(dtype):
    info = np.iinfo(dtype)
    edges = np.array([0, 1, 2, 3, -1, info.min, info.min + 1, info.max, info.max - 1]).astype(dtype)
    a, b = any_bits(dtype, 2, 50_000).copy()
    b >>= any_bits("u1", 50_000, seed=1) % info.bits
    a[::3] -= a[::3] % np.maximum(b[::3], 1)
    a[:81], b[:81] = np.repeat(edges, 9), np.tile(edges, 9)

    def divide(a, b):
        return [f(a, b).astype("i4") for f in (lax.div, lax.rem, jnp.floor_divide)]

    assert_fast_and_right(divide, a, b, kernels=kernel_names())


@pytest.mark.parametrize("dtype", ["i1", "c8"])
@pytest.mark.parametrize("dilation", [1, 2])
def test_convolutions_of_bytes_and_complex_numbers(dtype, dilation):
    def convolve(x, w):
        return lax.conv_general_dilated(
            *(x, w, (1, 1), [(1, 2)] * 2, (dilation, 1), None, ("NHWC", "HWIO", "NHWC")),
            preferred_element_type="i4" if dtype == "i1" else None,
        )

    make = any_bits if dtype == "i1" else lambda dtype, *shape: normal(*shape, dtype=dtype)
    x, w = make(dtype, 2, 5, 6, 130), make(dtype, 3, 3, 130, 17)
    assert_fast_and_right(convolve, x, w, tolerance=1e-3)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_numbers(dtype):
    def mixed(a, b):
        pair = lax.complex(a.imag, b.real)
        chosen = jnp.where(a.real > 0, a, pair)
        folded = [a.sum(0), (a / abs(a)).prod(1), a.cumsum(1), a @ b.T, (pair * b - a).sum()]
        return a / b, jnp.sign(a), chosen == a, chosen != a, -pair, a.astype("c8"), folded

    a, b = normal(9, 77, dtype=dtype), normal(9, 77, dtype=dtype, seed=1)
    assert_fast_and_right(mixed, a, b, tolerance=1e-4 if dtype == "c8" else 1e-12)
    parts = [0, 1, -1e30, 1e-30, np.inf, np.nan]
    edges = np.array(list(itertools.product(parts, repeat=4)), a.real.dtype).view(dtype)
    assert_fast_and_right(lax.div, *edges.T, tolerance=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "int16"])
@pytest.mark.parametrize("shape", [(50,), (50, 3), (50, 700), (9, 50), (3, 5, 50, 2)])
def test_scatters_and_gathers_along_any_axis(dtype, shape):
    at = (slice(None),) * shape.index(50) + (any_bits("u1", 120).astype("i4") % 60 - 5,)

    def index(x):
        methods = ["add", "subtract", "multiply", "max", "min", "set"]
        updates = x.at[at].get(mode="clip")[::-1]
        return updates, [getattr(x.at[at], method)(updates) for method in methods]

    assert_fast_and_right(index, (3 * normal(*shape)).astype(dtype))


def affine(first, second):
    """Associative, but not commutative."""
    return first[0] * second[0], first[1] * second[0] + second[1]


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (1, 2), (0, 1, 2), ()])
def test_reductions_with_any_body_keep_their_order(axes):
    def reduce(a, b):
        bitwise = [
            lax.reduce(b, np.uint32(5), op, axes) for op in (lax.bitwise_xor, jnp.bitwise_or)
        ]
        every = lax.reduce(b | 0xFF0, np.uint32(0xFFFF), lax.bitwise_and, axes)
        return lax.reduce((a | 1, b), (np.uint32(3), np.uint32(7)), affine, axes), bitwise, every

    assert_fast_and_right(reduce, *any_bits("u4", 2, 37, 3, 75))


@pytest.mark.parametrize("length", [5, 33, 100])
def test_windows_with_any_body(length):
    def windows(x, bits):
        def pool(x):
            return lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 2), "SAME")

        totals = [lax.cumlogsumexp(x, 1, reverse) for reverse in (False, True)]
        exact = [lax.cumsum(bits, 1), lax.cummax(bits, 1), bits.astype("i1").argmax(1)]
        return (
            totals,
            exact,
            jax.jvp(pool, (x,), (x[::-1],)),
            lax.associative_scan(jnp.add, x, axis=1),
        )

    assert_fast_and_right(windows, normal(7, length), any_bits("u4", 7, length), tolerance=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_ops_on_bits(dtype):
    def recast(x):
        formats = [(5, 2), (4, 10), (8, 7), (2, 0)]
        rounded = [lax.reduce_precision(x, *bits) for bits in formats]
        narrow = lax.bitcast_convert_type(x, "u1")
        return rounded, narrow, lax.bitcast_convert_type(narrow.reshape(-1, 8), "i8")

    assert_fast_and_right(recast, any_bits(jnp.dtype(dtype), 4096))


@pytest.mark.parametrize(("dtype", "bits"), [("float16", 11), ("bfloat16", 8)])
def test_float64_is_narrowed_by_way_of_float32(dtype, bits):
    x = np.concatenate([1 + 2.0**-bits + np.array([-1e-12, 0, 1e-12]), EDGES, [1e300, 1e-300]])
    assert_fast_and_right(lambda x: x.astype(dtype), x)


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_random_bits_are_those_of_xla(dtype):
    def draw(key):
        return lax.rng_bit_generator(key, (33, 31), dtype)

    key = np.array([1, 2, 2**32 - 9, 2**32 - 1], "u4")
    assert not evaluates(draw, key)
    assert_trees_close(run_on_stoker(draw, key), run_on_cpu(draw, key))


@pytest.mark.parametrize(("batch", "n"), [((), 3), ((37,), 1), ((3, 7), 4), ((5,), 16)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_matrices(batch, n, dtype):
    def factorise(a, b):
        positive = a @ a.mT + jnp.eye(n, dtype=dtype)
        solves = [
            lax.linalg.triangular_solve(
                *(positive / n, b if left else b.mT),
                left_side=left,
                lower=lower,
                transpose_a=turned,
                unit_diagonal=unit,
            )
            for left, lower, turned, unit in itertools.product([False, True], repeat=4)
        ]
        singular = a.at[..., 0].set(0)
        factors = [lax.linalg.lu(a), lax.linalg.lu(singular), lax.linalg.cholesky(positive)]
        return solves, factors, lax.linalg.cholesky(positive - 1.5 * jnp.eye(n, dtype=dtype))

    a, b = normal(*batch, n, n, dtype=dtype), normal(*batch, n, 5, dtype=dtype, seed=1)
    tolerance = 1e-3 if dtype == "f4" else 1e-10
    assert_fast_and_right(factorise, a, b, tolerance=tolerance, kernels=kernel_names())


def test_many_tiny_transposes_and_products():
    def tiny(a, b):
        return a.mT, a @ b.mT, a.mT @ b, (a.mT * b.reshape(a.mT.shape)).sum(0)

    assert_fast_and_right(tiny, normal(701, 3, 4), normal(701, 3, 4, seed=1), tolerance=1e-4)


def has_only_machine_code(function, *args):
    lines = jax.jit(function).lower(*args).compile().as_text().splitlines()
    return all("machine code" in line for line in lines if line.startswith("  loop "))


NARROW = ["bool", "int8", "uint8", "int16", "int32", "uint32", "bfloat16", "float16", "float32"]


@pytest.mark.parametrize("wide", ["int64", "uint64", "float64"])
@pytest.mark.parametrize("shape", [(4099,), (301, 21)])
def test_64_bits_mix_with_other_types(wide, shape):
    def mix(x, y, narrow):
        sums = [jnp.where(x < y, x, z.astype(wide) + y[..., :1]) for z in narrow[: 6 + 3 * signed]]
        place = lax.broadcasted_iota("int64", shape, len(shape) - 1)
        first = jnp.where(narrow[0], place, 9999).min(-1)
        return sums, [x.astype(dtype) for dtype in NARROW], first, jnp.maximum(x * y, -x) <= y

    signed = wide != "uint64"
    x, y = any_bits("i8", 2, *shape) >> any_bits("u1", 2, *shape, seed=1) % 64
    x, y = (x * 1.5 if wide == "float64" else x).astype(wide), y.astype(wide)
    if wide == "float64":
        x.flat[: len(EDGES)] = EDGES
    narrow = [(300 * normal(*shape)).astype("i4").astype(jnp.dtype(dtype)) for dtype in NARROW]
    x, y = (v if wide == "float64" else v >> 11 << (v & 7) for v in (x, y))  # exact as doubles
    assert_fast_and_right(mix, x, y, narrow, kernels=kernel_names())
    assert has_only_machine_code(mix, x, y, narrow) or "avx512" not in kernel_names()


def test_wide_loops_keep_their_masks_across_a_rare_sine():
    x = normal(3003) * np.where(np.arange(3003) % 7, 1, 1e9).astype("f4")
    assert_fast_and_right(lambda x: (lax.sin(x).astype("f8") * 3).astype("f4"), x, tolerance=1e-6)


@pytest.mark.parametrize("problems", [32, 77])
def test_loops_under_vmap_keep_a_problem_in_each_lane(problems):
    def solve(weights, own, start, ys):
        def stage(i, ks):
            y = start + 0.1 * jnp.tensordot(weights[i], ks, 1) + own @ ks[i - 1]
            ks = ks.at[i].set(jnp.stack([y[0] * y[1], jnp.sin(y[2]), y.sum()]) / 4)
            return lax.dynamic_update_slice(ks, jnp.pad(ks[i, :1], (0, 1))[None], (i + 1, i))

        def step(y, seen):
            ks = lax.fori_loop(0, 5, stage, jnp.zeros((5, 3), "f4") + y)
            return ks.at[9].add(1).mean(0) + seen, ks[:, 0]

        last, all_ks = lax.scan(step, start, ys)
        return all_ks, lax.while_loop(lambda y: abs(y).sum() < 9, lambda y: 1.5 * y[::-1], last)

    args = (
        normal(5, 5),
        normal(problems, 3, 3) / 3,
        normal(problems, 3),
        normal(problems, 40, 3) / 9,
    )
    assert_fast_and_right(jax.vmap(solve, (None, 0, 0, 0)), *args, tolerance=1e-3)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_transposes_of_any_sides(dtype):
    shapes = [(2, 99), (3, 70), (4, 1000), (5, 17), (16, 16), (37, 50), (130, 3), (2, 33, 41)]
    arrays = [any_bits(dtype, *shape) for shape in shapes]
    assert_fast_and_right(lambda *xs: [x.mT for x in xs], *arrays, kernels=kernel_names())


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "f2", jnp.bfloat16, "f4", "f8"])
def test_short_rows_are_scattered_with_any_combiner(dtype):
    rng = np.random.default_rng(0)
    values = EDGES[abs(EDGES) != 1e-30] if jnp.issubdtype(dtype, np.floating) else range(-128, 128)
    with np.errstate(over="ignore"):
        tables = [rng.choice(values, (2, 61, width)).astype(dtype) for width in (1, 3, 19)]

    def scatter(ids, *tables):
        ways = ("max", "min", "add", "subtract")
        return [getattr(x.at[ids], way)(y) for x, y in tables for way in ways]

    assert_fast_and_right(scatter, rng.permutation(70)[:61], *tables, kernels=kernel_names())


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_tanh(dtype):
    z = normal(5000, dtype=dtype) * 10 ** np.linspace(-4, 1.5, 5000).astype(dtype)
    z[:5] = 0, np.inf, -200 + 1j, complex(-np.inf, np.inf), np.pi / 2 * 1j
    found, exact = np.asarray(jax.jit(jnp.tanh)(z)), np.tanh(z.astype("G"))
    assert (abs(found - exact) <= 12 * np.finfo(dtype).eps * abs(exact)).all()


@pytest.mark.parametrize("problems", [5, 67])
def test_small_problems_pass_through_branches_and_tables(problems):
    """The branch is the same for all problems, as a solver's checkpoints are."""

    def step(i, state):
        x, table, kept = state
        x = jnp.tanh(x + table[:, i // 2] + x[:, ::-1] / 2)

        def store(x, table):
            return x, lax.dynamic_update_index_in_dim(table, x, i, 1), kept + table[:, i]

        return lax.cond(i % 3 > 0, store, lambda x, table: (2 * x, table, kept), x, table)

    def solve(x, table):
        return lax.fori_loop(0, 40, step, (x, table, x)), table

    assert_fast_and_right(solve, normal(problems, 3), normal(problems, 40, 3), tolerance=1e-4)
