"""Traps, stochastic rounding and float16's overflow."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import stoker

pytestmark = pytest.mark.usefixtures("device")
TRAPS = {"inv": "invalid operation", "div0": "division by zero", "oflo": "overflow"}


def jit(function, reference=False, **behaviour):
    options = {f"stoker_floating_point_behaviour.{k}": v for k, v in behaviour.items()}
    return jax.jit(function, compiler_options={**options, "stoker_reference": reference})


def ending_with(value, dtype="f"):
    """The fault is in the tail that does not fill a vector."""
    return np.array([*[1] * 36, value], dtype)


@pytest.mark.parametrize(
    ("trap", "op", "function", "x"),
    [
        ("inv", "sqrt", lambda x: lax.sqrt(x), ending_with(-1)),
        ("inv", "subtract", lambda x: x - x[::-1].max(), ending_with(np.inf)),
        ("inv", "divide", lambda x: x / (x + x), ending_with(0)),
        ("inv", "dot_general", lambda x: x @ np.zeros((37, 2), "f"), ending_with(np.inf)),
        ("div0", "divide", lambda x: 1 / x, ending_with(0)),
        ("div0", "log", lambda x: jnp.where(x < 1, lax.log(x), 0) > 3, ending_with(0)),
        ("div0", "log", lambda x: lax.log(x), ending_with(0)),
        ("div0", "log_plus_one", lambda x: lax.log1p(x), ending_with(-1)),
        ("div0", "rsqrt", lambda x: lax.rsqrt(x), ending_with(0, "e")),
        ("oflo", "exponential", lambda x: lax.exp(x), ending_with(100)),
        ("oflo", "divide", lambda x: 1e30 / x, ending_with(1e-30)),
        ("oflo", "convert", lambda x: x.astype("e"), ending_with(1e5)),
        ("oflo", "reduce", lambda x: x.sum(), np.full(37, 1e38, "f")),
        ("oflo", "multiply", lambda x: x * x, ending_with(1e30, "F")),
        ("oflo", "multiply", lambda x: lax.fori_loop(0, 9, lambda _, y: y * y, x), ending_with(2)),
    ],
)
def test_a_trap_names_the_op_and_line_and_no_other_fires(trap, op, function, x):
    place = f"test_float_behaviour.py:{inspect.getsourcelines(function)[1]}"
    for reference in (False, True):
        with pytest.raises(
            jax.errors.JaxRuntimeError, match=f"{TRAPS[trap]} in {op} at .*{place}:"
        ):
            jit(function, reference, **{trap: True})(x)
    others = {name: True for name in TRAPS if name != trap}
    np.testing.assert_allclose(jit(function, **others)(x), jax.jit(function)(x), rtol=1e-6)


def test_traps_pass_over_what_is_no_fault():
    def function(x, odd):
        lax.log(-x)  # unused
        masked = jnp.where(x > 1, lax.log(x - 1), jax.nn.gelu(x - 1, approximate=False))
        masked += jax.nn.softmax(jnp.where(x > 1, x, -jnp.inf))
        branch = lax.cond(x[0] > 0, lambda: 1 / x, lambda: x / 0)
        return masked, branch, odd * 2 + 1, odd @ odd, x[:0].sum(), x[:0] * 2, x.astype(int) // 0

    args = ending_with(2), np.array([np.nan, np.inf], "f")
    trapped = jit(function, **dict.fromkeys(TRAPS, True))(*args)
    for got, expected in zip(trapped, jax.jit(function)(*args), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_set_all_traps_and_the_device_goes_on():
    stoker.Config({"floating_point_behaviour.set_all": True}).apply()
    for value, message in ((-1, "invalid"), (0, "division by zero"), (1e-9, "overflow")):
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"INTERNAL.*{message}"):
            jax.jit(lambda x: lax.exp(lax.rsqrt(x)))(ending_with(value))
    assert len(np.unique(jnp.full(99, 1.0005).astype("e"))) == 2


@pytest.mark.parametrize(
    ("behaviour", "result"), [({}, np.inf), ({"nanoo": True}, np.nan), ({"nanoo": False}, 65504)]
)
def test_overflow_of_float16(behaviour, result):
    x = np.array([300, -300, 2, np.inf], "e")
    product, narrowed = jit(lambda x: (x * 300, (x.astype("f") * 300).astype("e")), **behaviour)(x)
    np.testing.assert_array_equal(product, [result, -result, 600, np.inf])
    np.testing.assert_array_equal(narrowed, product)
    assert str(float(jit(lambda x: x @ x, **behaviour)(x[:3]))) == str(float(result))


@pytest.mark.parametrize(
    ("dtype", "low", "gap"),
    [(jnp.float16, 1, 2**-10), (jnp.float16, -3 * 2**-24, -(2**-24)), (jnp.bfloat16, -2, -(2**-6))],
)
def test_rounding_is_unbiased_between_neighbours(dtype, low, gap):
    shares = np.array([0, 0.125, 0.5, 0.875])
    x = np.repeat(low + gap * shares[:, None], 20000, 1).astype("f")
    stoker.seed_rounding(1)
    steps = (np.asarray(jit(lambda x: x.astype(dtype), esr=True)(x), float) - low) / gap
    assert set(np.unique(steps)) == {0, 1}
    np.testing.assert_allclose(steps.mean(1), shares, atol=0.015)
    assert abs(np.corrcoef(steps[2, 1:], steps[2, :-1])[0, 1]) < 0.03


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_rounding_keeps_special_values(dtype):
    x = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1.5], "f")
    got = np.asarray(jit(lambda x: x.astype(dtype), esr=True)(x), "f")
    np.testing.assert_array_equal(got, x)
    assert np.signbit(got[4])


def test_small_updates_add_up_and_a_seed_repeats_them():
    def train(w):
        return lax.fori_loop(0, 1000, lambda _, w: w + 2.0**-13, w)

    def run(seed, reference=False):
        stoker.seed_rounding(seed)
        return np.asarray(jit(train, reference, esr=True)(w), float)

    w = np.ones(500, "e")
    assert (jax.jit(train)(w) == 1).all()
    first = run(7)
    assert first.mean() == pytest.approx(1 + 1000 * 2**-13, abs=0.002)
    assert first.std() < 0.015  # each iteration has its own noise
    np.testing.assert_array_equal(run(7, reference=True), first)
    assert (run(8) != first).any()
