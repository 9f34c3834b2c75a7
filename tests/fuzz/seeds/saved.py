"""Seeds for parsers/iterator_files.c and parsers/saved_files.c."""

import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import plans
import records

import stoker
from stoker import _core, _jax_queues


def train_and_stop(*options):
    built = sorted(
        Path(stoker.__file__).parents[2].glob("build/*/bin/stoker"), key=os.path.getmtime
    )
    subprocess.run([built[-1], "run", "step", "--steps=2", *options], check=True)


def write_step():
    def step(weights, element):
        return weights + element, {"sum": weights.sum()}

    dataset = stoker.data.Dataset.from_tensor_slices(np.ones((5, 2), "f")).shuffle(3, seed=1)
    stoker.save_step("step", step, np.zeros(2, "f"), dataset)
    return Path("step").read_bytes()


def seeds():
    for name in plans.FILES:
        records.write_examples(name)
    for number, dataset in enumerate(plans.stages()):
        iterator = iter(dataset)
        for _ in range(3 if number != 6 else 14):
            next(iterator)
        yield f"state-{number}", b"s" + bytes([number]) + iterator.get_state()
    for stale in Path().glob("*.stoker-cache"):
        stale.unlink()
    list(plans.cached())
    yield "cache", b"c" + next(Path().glob("*.stoker-cache")).read_bytes()

    yield "step", b"t" + write_step()
    train_and_stop("--state=checkpoint")
    yield "checkpoint", b"k" + Path("checkpoint").read_bytes()

    stoker.Config({"compiler.tiles": 2, "scheduling.algorithm": "look_ahead"}).apply()
    program = _jax_queues.standalone_bytecode(jax.jit(lambda x: x @ x).trace(np.eye(2, dtype="f")))
    _core.save_executable(b"executable", program, {})
    yield "executable", b"x" + Path("executable").read_bytes()
