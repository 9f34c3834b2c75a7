"""The FFT against NumPy's, on lengths that take each kind of pass."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity import assert_matches_cpu, assert_trees_close, run_on_stoker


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
        ((3, 5, 6), (1, 2)),
        ((2, 4, 37, 3), (1, 2, 3)),
    ],
)
def test_double_precision_matches_numpy(shape, axes):
    z = signal(*shape)
    with jax.enable_x64():
        got = run_on_stoker(lambda z: transforms(jnp.fft, z, axes), z)
    assert_trees_close(got, transforms(np.fft, z, axes), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 6, 10), (0, 4, 4)])
def test_single_precision_matches_the_cpu(shape):
    assert_matches_cpu(lambda z: transforms(jnp.fft, z, (1, 2)), np.complex64(signal(*shape)))
