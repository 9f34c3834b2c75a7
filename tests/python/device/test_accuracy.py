"""Fast paths are as accurate as plain ones, and give the same bits on every run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import kernel_names, run_on_cpu, run_on_stoker, stoker_device

EPSILON = np.finfo("f").eps


def run_with(options, function, *args):
    options = {f"stoker_{name}": value for name, value in options.items()}
    return jax.jit(function, compiler_options=options)(*jax.device_put(args, stoker_device()))


def global_pool(x):
    return lax.reduce_window(x, 0.0, lax.add, (1, *x.shape[1:3], 1), (1,) * 4, "VALID")


LONG_SUMS = {
    "pixels": ((1, 1200, 1500, 3), lambda x: x.sum((1, 2))),
    "all": ((3_000_017,), lambda x: x.sum()),
    "rows": ((3, 500_009), lambda x: x.sum(1)),
    "columns": ((30_011, 130), lambda x: x.sum(0)),
    "ends": ((997, 5, 1009), lambda x: x.sum((0, 2))),
    "transposed": ((40, 60_000), lambda x: x.T.sum(0)),
    "dot": ((2_000_000,), lambda x: x @ (x * 0 + 1)),
    "pool": ((1, 700, 900, 2), global_pool),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_stay_near_float64(name):
    shape, total = LONG_SUMS[name]
    paths = [{"kernels": kernels} for kernels in kernel_names()] + [{"machine_code": False}]
    for x in np.full(shape, 0.1, "f"), np.random.default_rng(0).uniform(1, 2, shape).astype("f"):
        wide = x.astype("d")
        exact = wide.sum((1, 2), keepdims=True) if name == "pool" else total(wide)
        for options in paths:
            error = np.abs(np.asarray(run_with(options, total, x)) / exact - 1).max()
            assert error < 32 * EPSILON, options


def convolve(x, w, precision=None):
    names = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", (1, 1), (1, 1), names, 1, 1, precision)


def with_gradients(x, w, dy):
    y, back = jax.vjp(convolve, x, w)
    return y, *back(dy)


@pytest.fixture
def images():
    normal = np.random.default_rng(0).standard_normal
    return [normal(shape, "f") for shape in [(4, 21, 19, 40), (3, 3, 40, 72), (4, 21, 19, 72)]]


@pytest.mark.parametrize(("precision", "expected"), [(None, True), ("highest", False)])
def test_the_highest_precision_means_the_direct_sum(images, precision, expected):
    args = jax.device_put(images[:2], stoker_device())
    text = jax.jit(convolve, static_argnums=2).lower(*args, precision).compile().as_text()
    assert ("winograd" in text) == expected


@pytest.mark.parametrize("kernels", kernel_names())
def test_nothing_leaks_through_a_masked_kernel(images, kernels):
    x, w, dy = images
    w[2], w[1, 1:] = 0, 0
    future = np.arange(21)[:, None, None] >= 11
    first = run_on_stoker(with_gradients, x, w, dy, kernels=kernels)
    second = run_on_stoker(with_gradients, x + future * 100, w, dy + ~future * 100, kernels=kernels)
    np.testing.assert_array_equal(first[0][:, :11], second[0][:, :11])
    np.testing.assert_array_equal(first[1][:, 11:], second[1][:, 11:])
    for ours, theirs in zip(first, run_on_cpu(with_gradients, x, w, dy), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-3)


@pytest.mark.parametrize(
    ("operand", "place"), [(0, (2, 0, 18, 3)), (1, (1, 1, 5, 7)), (2, (3, 9, 4, 70))]
)
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_values_that_are_not_finite_reach_only_their_own_results(images, operand, place, value):
    images[operand][place] = value
    expected = run_on_stoker(with_gradients, *images, reference=True)
    for ours, theirs in zip(run_on_stoker(with_gradients, *images), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-3)


@pytest.mark.parametrize("tiles", [2, 7])
def test_every_run_gives_the_same_bits(images, tiles):
    ids = np.random.default_rng(1).integers(0, 50, 4 * 21 * 19)

    def loss(w, table, x):
        y = jnp.tanh(convolve(x + table[ids].reshape(x.shape), w))
        y = (y - y.mean((0, 1, 2))) * lax.rsqrt(y.var((0, 1, 2)))
        return jnp.square(jax.nn.softmax(y.reshape(-1, 72) @ w[0, 0].T)).sum()

    step = jax.jit(jax.value_and_grad(loss, (0, 1)), compiler_options={"stoker_tiles": tiles})
    args = jax.device_put((images[1], images[0].reshape(-1, 40)[:50], images[0]), stoker_device())
    runs = {
        b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(step(*args))) for _ in range(30)
    }
    assert len(runs) == 1
