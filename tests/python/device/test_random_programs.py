"""The optimised path, the reference evaluator and XLA:CPU agree on random programs.

For a longer run, set STOKER_TEST_SEEDS to a range such as 100:2000.
"""

import os

import jax
import jax.numpy as jnp
import pytest
from parity import assert_trees_close, kernel_names, run_on_cpu, run_on_stoker, stoker_device
from random_programs import make_program

SEEDS = range(*map(int, os.environ.get("STOKER_TEST_SEEDS", "0:60").split(":")))


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    program, inputs = make_program(seed)
    program = jax.jit(program)  # traced once for all the runs
    expected = run_on_cpu(program, *inputs)
    if seed % 10 == 0:
        assert_trees_close(run_on_stoker(program, *inputs, reference=True), expected, 0, 0)
    kernels = kernel_names()
    for run, tiles in enumerate([1, 2, 3, 8, 64]):
        options = {"stoker_tiles": tiles, "stoker_kernels": kernels[(seed + run) % len(kernels)]}
        donating = jax.jit(program, donate_argnums=(0, 1)[: run % 3], compiler_options=options)
        with jax.default_device(stoker_device()):
            assert_trees_close(donating(*map(jnp.array, inputs)), expected, 0, 0)
