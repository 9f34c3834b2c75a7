"""Sorting by keys, top-k and running totals, whose fast paths need long axes to be taken."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import assert_matches_cpu, assert_trees_close, run_on_stoker


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def with_ties(dtype, *shape):
    chance = np.random.default_rng(0)
    if not jnp.issubdtype(dtype, jnp.floating):
        pool = chance.integers(-(2**63), 2**63, 90) >> chance.integers(0, 64, 90)
    else:
        pool = [*chance.normal(size=80), 0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]
    return chance.choice(pool, shape).astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint32", "int64", "bfloat16", "float32", "float64"]
)
def test_sorts_are_stable_and_order_special_values(dtype):
    def program(x):
        order = lax.broadcasted_iota("int32", x.shape, 1)
        by_two_keys = lax.sort((x, x[::-1], order), num_keys=2)
        tops = [lax.top_k(x, k) for k in (0, 1, 7, 100, x.shape[1])]
        return jnp.argsort(x), jnp.argsort(x, 0, descending=True), by_two_keys, tops

    assert_matches_cpu(program, with_ties(dtype, 3, 301), rtol=0, atol=0)


def test_complex_numbers_sort_by_their_parts():
    real, imag = np.random.default_rng(0).integers(0, 5, (2, 100))
    assert_matches_cpu(jnp.argsort, real + 1j * imag)


@pytest.mark.parametrize("pick", [lax.approx_max_k, lax.approx_min_k])
def test_approximate_top_k_is_exact(pick):
    x = np.random.default_rng(0).normal(size=(200, 3)).astype("f")
    assert_matches_cpu(lambda x: pick(x, 5, reduction_dimension=0), x, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("axis", [1, 2])
def test_running_totals(dtype, axis):
    scans = {
        lax.cumsum: np.add,
        lax.cumprod: np.multiply,
        lax.cummax: np.maximum,
        lax.cummin: np.minimum,
    }
    x = np.random.default_rng(0).choice([-1, 1, 2], (2, 40, 259), p=[0.45, 0.5, 0.05]).astype(dtype)
    if "float" in dtype:
        x[1, 20, 100] = np.nan
    for scan, op in scans.items():
        got = run_on_stoker(lambda x, scan=scan: (scan(x, axis), scan(x, axis, reverse=True)), x)
        backward = np.flip(op.accumulate(np.flip(x, axis), axis, dtype), axis)
        assert_trees_close(got, (op.accumulate(x, axis, dtype), backward), rtol=0, atol=0)


def test_the_evaluator_updates_loop_state_in_place_only_when_it_is_dead():
    @jax.jit
    def put(row, i):
        return lax.dynamic_update_index_in_dim(row, row[i - 1] + 1, i, 0)

    def body(state, i):
        a, b, c = state
        kept = put(c, i)
        swapped = jax.jit(lambda x, y: (put(y, i), x))(a, b)
        inner = lax.fori_loop(0, 2, lambda j, s: (put(s[1], j), s[0]), (kept, kept))
        return (*swapped, inner[0] + inner[1] - c), kept

    rows = tuple(np.arange(27.0).reshape(3, 9))
    assert_matches_cpu(lambda rows: lax.scan(body, rows, jnp.arange(9)), rows, reference=True)
