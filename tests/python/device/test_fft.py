"""The FFT against NumPy's, on lengths that take each kind of pass."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity import (
    assert_matches_cpu,
    assert_trees_close,
    kernel_names,
    run_on_stoker,
    stoker_device,
)


def signal(*shape):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape))
    return real + 1j * imag


def transforms(fft, z, axes):
    lengths = [z.shape[axis] for axis in axes]
    forward = fft.fftn(z, axes=axes), fft.rfftn(z.real, axes=axes)
    return *forward, fft.ifftn(z, axes=axes), fft.irfftn(z, lengths, axes)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        *[((2, n), (1,)) for n in (1, 2, 3, 8, 30, 37, 74, 343, 512, 899, 1000, 10007)],
        *[((19, n), (1,)) for n in (16, 45, 74, 896, 1000)],
        *[((1, n), (1,)) for n in (8200, 16384, 37 * 41, 40009)],
        ((2, 70, 1), (1, 2)),
        ((3, 5, 6), (1, 2)),
        ((2, 4, 37, 3), (1, 2, 3)),
    ],
)
def test_double_precision_matches_numpy(shape, axes):
    z = signal(*shape)
    with jax.enable_x64():
        function = jax.jit(lambda z: transforms(jnp.fft, z, axes))
        for options in [{"reference": True}, *({"kernels": k, "tiles": 3} for k in kernel_names())]:
            got = run_on_stoker(function, z, **options)
            assert_trees_close(got, transforms(np.fft, z, axes), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 6, 10), (0, 4, 4)])
def test_single_precision_matches_the_cpu(shape):
    assert_matches_cpu(lambda z: transforms(jnp.fft, z, (1, 2)), np.complex64(signal(*shape)))


@pytest.mark.parametrize("shape", [(35, 400), (35, 101), (2, 10000), (3, 64, 48)])
def test_single_precision_loses_few_digits(shape):
    z, axes = np.complex64(signal(*shape)), range(1, len(shape))
    function = jax.jit(lambda z: transforms(jnp.fft, z, tuple(axes)))
    for kernels in kernel_names():
        got = run_on_stoker(function, z, kernels=kernels)
        for ours, exact in zip(got, transforms(np.fft, np.complex128(z), axes), strict=True):
            assert np.linalg.norm(np.asarray(ours) - exact) < 4e-7 * np.linalg.norm(exact)


def test_lines_keep_their_nans_to_themselves():
    x = np.float32(signal(20, 30).real)
    x[7, 3] = np.nan
    spectra = np.asarray(run_on_stoker(jnp.fft.rfft, x))
    assert np.flatnonzero(np.isnan(spectra).any(1)).tolist() == [7]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_arithmetic_on_spectra_needs_no_evaluator(dtype):
    def filtered(a, b):
        product = jnp.fft.fft(a) * jnp.conj(b) - b.real + -a
        return (
            abs(product),
            product.imag,
            abs(a * 1e30),
            abs(jax.lax.complex(b.real / 0, b.imag / 0 * 0)),
        )

    with jax.enable_x64():
        a, b = signal(2, 5, 67).astype(dtype)
        plan = jax.jit(filtered).lower(*jax.device_put((a, b), stoker_device())).compile().as_text()
        assert "evaluate" not in plan
        expected = run_on_stoker(filtered, a, b, reference=True)
        assert_trees_close(run_on_stoker(filtered, a, b), expected, atol=1e-4)
