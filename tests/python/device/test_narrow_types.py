"""The floats below 16 bits and the 2-bit integers, against ml_dtypes and XLA:CPU."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from parity import assert_matches_cpu, run_on_stoker

FLOATS = [name for name in dir(jnp) if name.startswith(("float4_", "float8_"))]


def every_value(name):
    return np.arange(2 ** ml_dtypes.finfo(name).bits, dtype=np.uint8).view(name)


def widened(x):
    return np.asarray(x).astype(np.float64)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FLOATS)
def test_conversions_round_as_ml_dtypes_does(name):
    values = every_value(name)
    with jax.enable_x64():
        np.testing.assert_array_equal(run_on_stoker(jnp.float64, values), widened(values))
    steps = np.unique(widened(values))
    ties = np.float32((steps[1:] + steps[:-1]) / 2)
    beyond = np.nanmax(steps[np.isfinite(steps)]) * np.float32([1.03, 1.07, 1.2, 1.6, 9])
    edges = [np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf), beyond, -beyond]
    x = np.concatenate([*edges, [0, -0.0, np.inf, -np.inf, np.nan]], dtype=np.float32)
    x = x[(x == 0) | ~(abs(x) < np.finfo("f").tiny)]  # the device flushes subnormals
    got = run_on_stoker(lambda x: x.astype(name), x)
    np.testing.assert_array_equal(widened(got), widened(x.astype(name)))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2fnuz", "int2", "uint2"])
def test_ops_match_the_cpu(name):
    def program(x, y):
        low = jnp.array(-2, name) if name != "uint2" else jnp.array(0, name)
        pooled = lax.reduce_window(x, low, lax.max, (2, 2), (1, 2), "SAME")
        wide = lax.dot(x, y.T, preferred_element_type="float32") if "float" in name else None
        moved = jnp.concatenate([x.T, y.T[::-1]])
        return x + y, x * y, x < y, lax.max(x, y), x.max(1), pooled, wide, moved, lax.iota(name, 2)

    x, y = np.random.default_rng(0).integers(-2, 2, (2, 5, 6)).astype(name)
    assert_matches_cpu(program, x, y, rtol=0, atol=0)
