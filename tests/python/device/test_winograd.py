"""3x3 convolutions by Winograd's method, against XLA:CPU and the direct method."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from parity import stoker_device

rng = np.random.default_rng(0)
CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


def operands(layout, images, height, width, inputs, outputs):
    sizes = {"N": images, "H": height, "W": width, "C": inputs}
    taps = {"H": 3, "W": 3, "I": inputs, "O": outputs}
    return (
        rng.standard_normal([sizes[axis] for axis in layout[0]], "f"),
        rng.standard_normal([taps[axis] for axis in layout[1]], "f") / np.float32(3 * inputs**0.5),
    )


def convolve(x, kernel, padding="SAME", layout=CHANNELS_LAST):
    return lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)


def on_stoker(function, *args, **options):
    options = {f"stoker_{name}": value for name, value in options.items()}
    compiled = jax.jit(function, compiler_options=options)
    return np.asarray(compiled(*jax.device_put(args, stoker_device())))


@pytest.mark.parametrize(
    ("sizes", "padding", "layout", "options"),
    [
        ((12, 9, 11, 17, 35), "SAME", CHANNELS_LAST, {"tiles": 3}),
        ((1, 37, 29, 33, 130), "VALID", CHANNELS_LAST, {"tiles": 2}),
        ((3, 30, 31, 70, 16), [(-2, 4), (3, -1)], CHANNELS_LAST, {"tiles": 8}),
        ((70, 6, 5, 131, 19), "SAME", ("NCHW", "OIHW", "NCHW"), {"tiles": 1}),
        ((64, 16, 14, 32, 32), "SAME", ("HWNC", "IOWH", "CNWH"), {"tiles": 64}),
        ((6, 13, 8, 23, 41), [(2, 2), (0, 1)], CHANNELS_LAST, {"kernels": "portable"}),
        ((6, 13, 8, 41, 23), "SAME", CHANNELS_LAST, {"allow_recompute": True}),
    ],
)
def test_values_and_gradients(plan, sizes, padding, layout, options):
    def program(x, kernel):
        y, pull = jax.vjp(lambda x, k: convolve(jnp.tanh(x), k, padding, layout), x, kernel)
        to_x, to_kernel = pull(jnp.sin(y))
        return y, to_x, to_kernel / (y.size / sizes[-1]) ** 0.5

    text = plan(program, *operands(layout, *sizes), options=options)
    assert (text.count("winograd"), text.count("winograd gradient")) == (3, 1)


def test_the_option_gives_the_direct_method(plan):
    arguments = convolve, *operands(CHANNELS_LAST, 8, 8, 8, 32, 32)
    assert "winograd" in plan(*arguments)
    assert "winograd" not in plan(*arguments, options={"optimizations.winograd": False})


def test_it_is_as_accurate_as_the_direct_method():
    x, kernel = operands(CHANNELS_LAST, 4, 12, 12, 128, 32)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), (1, 2))
    exact = np.einsum("nhwcyx,yxco->nhwo", windows, kernel.astype(float), optimize=True)

    def error(enabled):
        options = {"tiles": 1, "optimizations.winograd": enabled}
        return np.std(on_stoker(lambda *a: convolve(*a, "VALID"), x, kernel, **options) - exact)

    assert error(True) < 1.5 * error(False)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x, kernel = operands(CHANNELS_LAST, 4, 12, 12, 32, 32)
    x[1, 4, 7, 3] = x[2, 0, 11, 0] = np.nan
    expected = np.zeros((4, 12, 12, 32), bool)
    expected[1, 3:6, 6:9] = expected[2, :2, 10:] = True
    np.testing.assert_array_equal(np.isnan(on_stoker(convolve, x, kernel, tiles=2)), expected)
