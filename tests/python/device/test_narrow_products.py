"""Products of integers and of bfloat16, on every instruction set, against NumPy's wide ones."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import kernel_names, run_on_stoker, stoker_device

# Batch, rows, depth and columns. They take each form of product, and blocks with odd ends.
SHAPES = [
    (1, 53, 1701, 131),
    (1, 1, 1025, 130),
    (1, 33, 1104, 2),
    (3, 17, 66, 33),
    (1, 400, 37, 80),
]
SHAPES += [(1, 12, 4099, 24), (1, 5, 1200, 700)]
LAYOUTS = ["bik,bkj", "bki,bkj", "bik,bjk", "bki,bjk"]


def all_kernels():
    return kernel_names(("avx512_bf16", "avx512_vnni", "avx2_vnni"))


def operands(make):
    sizes = [dict(zip("bikj", shape, strict=True)) for shape in SHAPES]
    return [
        [make(side, [size[axis] for axis in axes]) for side, axes in enumerate(layout.split(","))]
        for size, layout in itertools.product(sizes, LAYOUTS)
    ]


def products(einsum, pairs):
    return [einsum(f"{way}->bij", *pair) for way, pair in zip(itertools.cycle(LAYOUTS), pairs)]


def exact(pairs):
    wide = [[x.astype("f8") for x in pair] for pair in pairs]
    return products(lambda *args: np.einsum(*args, optimize=True), wide)


@pytest.mark.parametrize(
    "dtypes", ["i1 i1 i4", "u1 u1 u4", "i1 u1 i4", "i2 i2 i4", "i1 i1 i1", "u2 u2 i4", "? i1 i4"]
)
def test_products_of_integers_are_exact(dtypes):
    *inputs, out = dtypes.split()
    rng = np.random.default_rng(0)

    def make(side, shape):
        x = rng.integers(0, 1 << 16, shape).astype(inputs[side])
        x.flat[:: 2 + side] = (
            0 if x.dtype == bool else np.iinfo(x.dtype).min or np.iinfo(x.dtype).max
        )
        return x

    def einsum(way, a, b):
        if a.dtype != b.dtype:
            a, b = a.astype(out), b.astype(out)
        return jnp.einsum(way, a, b, preferred_element_type=out)

    pairs = operands(make)
    expected = exact(pairs)
    for kernels, tiles in zip(all_kernels(), itertools.cycle([2, 5])):
        got = run_on_stoker(lambda x: products(einsum, x), pairs, kernels=kernels, tiles=tiles)
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs.astype("i8").astype(out), kernels)


@pytest.mark.parametrize("stored", ["bfloat16 bfloat16", "bfloat16 float32", "float32 float32"])
def test_products_of_bfloat16_round_their_operands_and_nothing_else(stored):
    rng = np.random.default_rng(0)
    pairs = operands(lambda side, shape: rng.standard_normal(shape).astype(stored.split()[side]))
    pairs[0][0][0, 3, 7], pairs[0][1][0, 9, 5], pairs[1][1][0, -1, -1] = np.inf, np.nan, -np.inf

    def einsum(way, *pair):
        return jnp.einsum(way, *(x.astype("bfloat16") for x in pair), preferred_element_type="f4")

    with np.errstate(invalid="ignore"):
        expected = exact([[x.astype("bfloat16") for x in pair] for pair in pairs])
    for kernels, tiles in zip(all_kernels(), itertools.cycle([2, 5])):
        got = run_on_stoker(lambda x: products(einsum, x), pairs, kernels=kernels, tiles=tiles)
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-5, 3e-4, err_msg=kernels)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
@pytest.mark.parametrize(("channels", "size", "stride"), [(16, 3, 2), (48, 1, 1), (3, 3, 1)])
def test_convolutions_and_their_gradients(dtype, channels, size, stride):
    rng = np.random.default_rng(0)
    x = rng.integers(-2, 3, (3, 9, 11, channels)).astype(dtype)
    w = rng.integers(-1, 2, (size, size, channels, 32)).astype(dtype)

    def convolve(x, w, out=None):
        numbers = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, w, (stride, 1), "SAME", dimension_numbers=numbers, preferred_element_type=out
        )

    def all_three(x, w):
        if dtype == "int8":
            return [convolve(x, w, "i4")]
        y, back = jax.vjp(convolve, x, w)
        return y, *back(jnp.sign(y))

    expected = run_on_stoker(all_three, x, w, reference=True)
    for kernels in all_kernels():
        got = run_on_stoker(all_three, x, w, kernels=kernels, tiles=2)
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, kernels)


@pytest.mark.parametrize(("dtype", "out"), [("bfloat16", "f4"), ("int8", "i4")])
def test_weights_that_a_loop_packs_once(dtype, out):
    rng = np.random.default_rng(0)
    xs, w = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(3, 20, 803), (803, 150)])

    def each(xs, w):
        return lax.map(lambda x: lax.dot(x, w, preferred_element_type=out), xs)

    for kernels in all_kernels():
        got = run_on_stoker(each, xs, w, kernels=kernels, tiles=2)
        np.testing.assert_array_equal(got, xs.astype("f8") @ w.astype("f8"), kernels)


def test_master_weights_are_never_copied_to_bfloat16():
    x, w = jax.device_put((np.ones((64, 96), "bfloat16"), np.ones((96, 80), "f4")), stoker_device())
    product = jax.jit(lambda x, w: lax.dot(x, w.astype(x.dtype), preferred_element_type="f4"))
    assert "| argument1 argument2 -> result" in product.lower(x, w).compile().as_text()
