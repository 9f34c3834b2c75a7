"""While loops that run as one function of machine code, against the same plan on kernels.

For a longer run, set STOKER_TEST_SEEDS to a range such as 100:2000.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import assert_matches_cpu, assert_trees_close, kernel_names, stoker_device
from random_loops import make_loop

SEEDS = range(*map(int, os.environ.get("STOKER_TEST_SEEDS", "0:12").split(":")))

pytestmark = pytest.mark.skipif("avx2" not in kernel_names(), reason="there is no machine code")


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def lowered(function, *args):
    return jax.jit(function).lower(*jax.device_put(args, stoker_device()))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loop(seed):
    function, state = make_loop(seed)
    program = lowered(function, *state)
    expected = program.compile({"stoker_machine_code": False})(*state)
    for kernels in set(kernel_names()) - {"portable"}:
        assert_trees_close(program.compile({"stoker_kernels": kernels})(*state), expected, 0, 0)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_division_by_constants(dtype):
    info = np.iinfo(dtype)
    divisors = np.array([2, 3, 10, 641, 2**30, 2**30 + 1, info.max // 2 + 1, info.max], dtype)
    edges = np.concatenate(
        [info.max // divisors * divisors, divisors, -divisors, [info.min]],
        dtype=dtype,
        casting="unsafe",
    )
    x = np.concatenate([edges - 1, edges, edges + 1])

    def divisions(x):
        return [
            op(y, d) for op in (lax.div, lax.rem) for y in (x, x & info.max >> 1) for d in divisors
        ]

    assert_matches_cpu(lambda x: lax.map(divisions, x), x)


def test_a_counter_that_wraps_has_no_bounds():
    def trip(count, _):
        return count + 50, (count < 0, count // 4)

    assert_matches_cpu(lambda: lax.scan(trip, jnp.int8(0), length=9))


def test_invariant_work_waits_for_the_first_trip():
    def run(limit, stride):
        def trip(count):
            endless = lax.while_loop(lambda x: x < 5, lambda x: x + stride, 0)
            return count + endless

        return lax.fori_loop(0, 3, lambda _, n: lax.while_loop(lambda n: n < limit, trip, n), 7)

    assert lowered(run, 0, 0).compile()(0, 0) == 7


def test_long_slices_are_used_in_place():
    def trip(total, row):
        return total + row[3] + row.max(), row * total

    def run(rows):
        return lax.scan(trip, rows[0, 0], rows)

    rows = np.random.default_rng(0).integers(-3, 4, (20, 300)).astype("f")
    text = lowered(run, rows).compile().as_text()
    assert "lend" in text
    assert "while of 20 trips, machine code" in text
    assert_matches_cpu(run, rows)


def test_loops_branches_and_vector_steps_make_one_function():
    def newton(mean):
        def improve(state):
            change = (state[0] - 0.7 * jnp.sin(state[0]) - mean) / (1 - 0.7 * jnp.cos(state[0]))
            return state[0] - change, change

        return lax.while_loop(lambda state: abs(state[1]) > 1e-4, improve, (mean, mean + 1))[0]

    def trip(hidden, x):
        hidden = jnp.tanh(hidden @ weights + lax.cond(x > 1, newton, jnp.exp, x))
        return hidden, hidden[0]

    def run(xs):
        return lax.scan(trip, jnp.ones((4, 32), "f"), xs)

    weights = np.random.default_rng(0).normal(0, 0.1, (32, 32)).astype("f")
    xs = np.linspace(0, 6, 3000, dtype="f")
    assert "while of 3000 trips, machine code" in lowered(run, xs).compile().as_text()
    assert_matches_cpu(run, xs, atol=1e-4)
