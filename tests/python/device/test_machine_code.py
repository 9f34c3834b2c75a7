"""Machine code against the reference evaluator, on every op and on awkward values."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import assert_trees_close, kernel_names, run_on_stoker, stoker_device

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
BITWISE = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lambda x, _: ~x]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
ARITHMETIC = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min]
ROUNDINGS = [lax.floor, lax.ceil, jnp.rint, lax.is_finite, lax.sqrt]
APPROXIMATED = [lax.exp, lax.expm1, lax.log, lax.log1p, lax.tanh, lax.erf, lax.rsqrt]
APPROXIMATED += [lax.sin, lax.cos]

pytestmark = pytest.mark.skipif("avx2" not in kernel_names(), reason="there is no machine code")


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def awkward_pairs(dtype):
    if dtype == "bool":
        values = np.array([False, True] * 8)
    elif dtype in INTEGERS:
        info = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, 8, 15, 31, 32, 63, 100, -1, -2, -77]).astype(dtype)
        values = np.append(small, np.array([info.min, info.max], dtype))
    else:
        finite = [0.0, -0.0, 1, -1, 0.5, -2.5, 3.7, 0.01, 200, -300, 40000, 3e9, -3e9]
        with np.errstate(over="ignore"):
            values = np.array([*finite, np.inf, -np.inf, np.nan]).astype(jnp.dtype(dtype))
    return np.repeat(values, len(values)), np.tile(values, len(values))


def exact_ops(dtype):
    ops = [*COMPARISONS, lambda x, y: lax.select(x < y, x, y)]
    ops += [lambda x, _, to=to: x.astype(to) for to in ["bool", *INTEGERS, *FLOATS[2:]]]
    if dtype == "bool":
        return ops + BITWISE
    ops += [*ARITHMETIC, lambda x, _: -x, lambda x, _: abs(x), lambda x, _: lax.sign(x)]
    if dtype in FLOATS:
        ops += [lambda x, _, op=op: op(x) for op in ROUNDINGS]
        ops += [lambda x, _, to=to: x.astype(to) for to in FLOATS[:2] if dtype != "float64"]
        by_constant = itertools.product([lax.max, lax.min], [0.0, -0.0, 1])
    else:
        ops += BITWISE + SHIFTS
        by_constant = itertools.product([lax.div, lax.rem, *SHIFTS], [4, 7])
    return ops + [lambda x, _, op=op, c=c: op(x, x.dtype.type(c)) for op, c in by_constant]


def in_a_loop_of_its_own(op, x, y):
    """A one-trip loop keeps the op apart from the others, and earns it machine code. The float
    state makes vector code worthwhile whatever the op's type."""
    lane = "d" if x.dtype == "float64" else "f"

    def trip(state):
        result = op(*state[1:3])
        return False, state[2], state[1], result, state[4] + result.astype(lane)

    start = True, x, y, jnp.zeros_like(op(x, y)), jnp.zeros(x.shape, lane)
    return lax.while_loop(lambda state: state[0], trip, start)[3:]


def assert_same_as_reference(function, *args, **tolerance):
    function = jax.jit(function)
    expected = run_on_stoker(function, *args, reference=True)
    for kernels in set(kernel_names()) - {"portable"}:
        got = run_on_stoker(function, *args, kernels=kernels)
        assert_trees_close(got, expected, **tolerance)
        for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
            ours, theirs = np.asarray(ours).astype(float), np.asarray(theirs).astype(float)
            np.testing.assert_array_equal(*(np.signbit(a[theirs == 0]) for a in (ours, theirs)))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_exact_ops(dtype):
    ops = exact_ops(dtype)

    def everything(x, y):
        vectors = [in_a_loop_of_its_own(op, x[:-8], y[:-8]) for op in ops]
        scalars = [lax.map(lambda pair, op=op: op(*pair), (x, y)) for op in ops]
        return vectors, scalars

    assert_same_as_reference(everything, *awkward_pairs(dtype), rtol=0, atol=0)


def test_transcendentals():
    sweep = np.concatenate([np.linspace(-90, 90, 20001), np.geomspace(1e-30, 1e30, 999)])
    x = np.concatenate([awkward_pairs("float32")[0], sweep, -sweep]).astype("f")
    for op in APPROXIMATED:

        def in_vectors_and_scalars(x, op=op):
            return op(x), lax.map(op, x)

        assert_same_as_reference(in_vectors_and_scalars, x, rtol=4e-7, atol=2e-38)


def test_sine_near_its_zeros_and_beside_large_angles():
    x = (np.arange(1, 50_000) * np.pi / 2).astype("f")  # the last sixth are left to the C library

    def waves(x):
        return (
            jnp.sin(x),
            jnp.cos(x),
            (abs(jnp.sin(x)) > 0.5).sum(dtype="i"),
            abs(jnp.sin(x)) * x + x,
        )

    assert_same_as_reference(lambda x: (waves(x), lax.map(waves, x)), x, rtol=4e-7, atol=0)


@pytest.mark.parametrize("cols", [1, 2, 3, 4, 5, 8, 9, 16, 21, 128, 333, 20000])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_folds_keep_nan_and_skip_spare_lanes(dtype, cols):
    x = np.random.default_rng(cols).integers(1, 4, (40000 // cols + 3, cols)).astype(dtype)
    x[1, -1] = np.nan

    def folds(x):
        terms = [x, -x, x.astype("i")] if dtype == "float32" else [x, -x]
        reducers = itertools.product([lax.reduce_sum, lax.reduce_max, lax.reduce_min], terms)
        return [f(y, axes) for f, y in reducers for axes in [(0,), (1,), (0, 1)]]

    assert_same_as_reference(folds, x, rtol=0, atol=0)


def test_more_values_and_pointers_than_registers():
    def many(*xs):
        products = [a * b for a, b in itertools.pairwise(xs)]
        return [sum(products) - product for product in products]

    xs = np.random.default_rng(0).integers(-3, 4, (20, 7, 99)).astype("f")
    assert_same_as_reference(many, *xs, rtol=0, atol=0)


def plan_of(function, x, capfd, **options):
    options = {"stoker_print_plan": True} | {f"stoker_{k}": v for k, v in options.items()}
    jax.jit(function, compiler_options=options)(jax.device_put(x, stoker_device()))
    return capfd.readouterr().err


def test_machine_code_can_be_switched_off(capfd):
    x = np.ones(10_000, "f")
    assert "machine code" in plan_of(jnp.tanh, x, capfd)
    assert "machine code" not in plan_of(jnp.tanh, x, capfd, machine_code=False)


def test_short_dense_rows_are_left_to_the_kernels(capfd):
    def shifted(x):
        return jnp.tanh(x + x[0])

    x = np.random.default_rng(0).standard_normal((1001, 3), "f")
    assert "machine code" not in plan_of(shifted, x, capfd)
    assert "machine code" in plan_of(shifted, x.T, capfd)
    assert_same_as_reference(shifted, x)


def test_memory_analysis_counts_the_code():
    lowered = jax.jit(jnp.tanh).lower(jax.device_put(np.ones(999, "f"), stoker_device()))
    on, off = (lowered.compile({"stoker_machine_code": x}).memory_analysis() for x in (True, False))
    assert on.generated_code_size_in_bytes > off.generated_code_size_in_bytes == 0
