"""Programs that are saved here, and run by the aarch64 command under qemu, agree with XLA:CPU."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity import assert_trees_close, run_on_cpu
from random_programs import make_program

import stoker

COMMAND = Path(__file__).resolve().parents[2] / "build/arm/bin/stoker"
QEMU = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]


def check_on_arm(program, inputs, folder, tiles, tolerance=0):
    """The program is one step, whose state is its inputs and its results. Returns the plan."""
    expected = run_on_cpu(program, *inputs)
    state = inputs, jax.tree.map(np.zeros_like, expected)

    def step(state, _):
        return (state[0], program(*state[0])), None

    with stoker.config.applied({"compiler.tiles": tiles}):
        stoker.save_step(folder / "step", step, state, stoker.data.Dataset.range(1))
    subprocess.run([*QEMU, COMMAND, "run", folder / "step", "-s", folder / "state"], check=True)
    _, results = stoker.load_state(folder / "state", state)
    assert_trees_close(results, expected, tolerance, tolerance)
    return subprocess.check_output([*QEMU, COMMAND, "explain", folder / "step"], text=True)


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed, tmp_path):
    check_on_arm(*make_program(seed), tmp_path, tiles=1 + seed % 3)


def test_a_wide_convolution_and_its_gradients(tmp_path):
    def convolve(x, weights):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, weights, (1, 1), "SAME", dimension_numbers=layout)

    def program(x, weights):
        y, backward = jax.vjp(convolve, x, weights)
        return y, backward(y / 64)

    rng = np.random.default_rng(0)
    inputs = [rng.normal(0, 0.2, size).astype("f") for size in [(8, 15, 16, 66), (3, 3, 66, 70)]]
    assert "winograd" in check_on_arm(program, inputs, tmp_path, tiles=2, tolerance=1e-4).lower()


@pytest.mark.parametrize("length", [64, 60, 37])
def test_fourier_transforms(length, tmp_path):
    def program(x):
        spectrum = jnp.fft.rfft(x) / length
        return spectrum, jnp.fft.irfft(spectrum, length), jnp.fft.ifft2(x)

    x = np.random.default_rng(length).standard_normal((21, length), "f")
    check_on_arm(program, [x], tmp_path, tiles=2, tolerance=1e-5)


@pytest.mark.parametrize("width", [1, 3, 8, 19])
def test_short_rows_are_gathered_and_scattered(width, tmp_path):
    rng = np.random.default_rng(width)
    inputs = [rng.integers(-9, 9, (50, width)).astype("f"), rng.integers(0, 50, 333, np.int32)]
    check_on_arm(lambda x, ids: (x[ids], x.at[ids].add(x[ids])), inputs, tmp_path, tiles=2)
