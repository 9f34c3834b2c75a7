"""The input of Keras's fit, in a job of two processes."""

import os
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, stoker
from stoker import replicas
strategy = stoker.Strategy()
import keras

rank, x = replicas.process_index(), np.arange(16, dtype="f").reshape(16, 1) / 16
rows = stoker.data.Dataset.from_tensor_slices((x, x))
inputs = [
    [rows.batch(4)],
    [x, x],
    [replicas.shard(rows.shuffle(16, seed=rank).batch(4))],
    [replicas.shard(rows.shuffle(16).batch(4))],
    [x[rank::2], x[rank::2]],
]
with strategy.scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for data in inputs:
        try:
            model.fit(*data, shuffle=False, verbose=0)
            outcome = model.optimizer.iterations.numpy()
        except ValueError as error:
            outcome = error
        if rank == 0:
            print(outcome)
"""


@pytest.mark.skipif(not os.environ.get("ALL_MPI"), reason="make test-mpi")
def test_processes_must_have_their_own_batches():
    on_loopback = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    command = [shutil.which("mpirun.openmpi"), "--oversubscribe", "-n", "2", sys.executable]
    printed = subprocess.check_output(
        [*command, "-c", SCRIPT], env=os.environ | on_loopback, text=True, timeout=120
    )
    whole, arrays, seeded, *steps = printed.splitlines()
    assert "same batch" in whole
    assert "same batch" in arrays
    assert "different orders" in seeded
    assert steps == ["2", "3"]
