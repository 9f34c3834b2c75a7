"""Gathers and scatters of many short rows, against the reference evaluator and XLA:CPU."""

import jax
import numpy as np
import pytest
from jax import lax
from parity import assert_trees_close, kernel_names, run_on_cpu, run_on_stoker

TAKING = lax.GatherDimensionNumbers((1,), (0,), (0,))
PUTTING = lax.ScatterDimensionNumbers((1,), (0,), (0,))


@pytest.mark.parametrize(
    ("dtype", "index_dtype"),
    [("float32", "int32"), ("int32", "uint32"), ("float64", "int64"), ("uint8", "int8")],
)
def test_rows_of_every_width(dtype, index_dtype):
    chance = np.random.default_rng(0)
    far = [2**31 - 1, 2**31, 2**32 + 1, -(2**32) + 1]
    indices = np.append(chance.integers(-2, 13, 70), far).astype(index_dtype)[:, None]
    tables, rows = (
        [chance.integers(0, 9, (count, cols)).astype(dtype) for cols in (1, 2, 3, 4, 8, 16, 37)]
        for count in (11, len(indices))
    )

    @jax.jit
    def moves(tables, rows, indices):
        scatters = [lax.scatter, lax.scatter_add, lax.scatter_max, lax.scatter_min]
        taken = [lax.gather(t, indices, TAKING, (1, t.shape[1]), mode="clip") for t in tables]
        pairs = list(zip(tables, rows, strict=True))
        return taken, [put(t, indices, r, PUTTING) for put in scatters for t, r in pairs]

    with jax.enable_x64():
        expected = run_on_stoker(moves, tables, rows, indices, reference=True)
        if index_dtype == "int32":
            assert_trees_close(run_on_cpu(moves, tables, rows, indices), expected, 0, 0)
        for kernels in kernel_names():
            got = run_on_stoker(moves, tables, rows, indices, kernels=kernels)
            assert_trees_close(got, expected, 0, 0)
