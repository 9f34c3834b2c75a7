"""Seeds for parsers/iterator_files.c and parsers/saved_files.c."""

import os
import struct
import subprocess
from pathlib import Path

import jax
import numpy as np
import plans
import records

import stoker
from stoker import _core
from stoker._jax import queues as jax_queues
from stoker.io._messages import varint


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


def words(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def with_most_passes():
    """Before its first element a state ends with a position of two zeros, and the checksum."""
    head = iter(plans.stages()[7]).get_state()[:-6]
    return head + bytes([0, 1, 0, 1, 0]) + varint(2**63 - 1) + bytes(4)


def with_empty_elements(cache):
    head = cache[: 16 + struct.unpack_from("<q", cache)[0]]
    block = words(2**26, 1, 0, 2) + words(1, 0, 1) + words(2**26 - 1, 0, 2)
    return head + words(len(block)) + bytes(4) + block + bytes(4)


def with_most_steps(checkpoint):
    assert words(1, 2, 0, 2) in checkpoint
    return checkpoint.replace(words(1, 2, 0, 2), words(1, 2**63 - 1, 0, 2))


def seeds():
    for name in plans.FILES:
        records.write_examples(name)
    for number, dataset in enumerate(plans.stages()):
        iterator = iter(dataset)
        for _ in range(3 if number != 6 else 14):
            next(iterator)
        yield f"state-{number}", b"s" + bytes([number]) + iterator.get_state()
    shuffled = stoker.data.TFRecordDataset(plans.FILES).global_shuffle(1, index_dir="indexes")
    first, second = (iter(shuffled.shard(2, index)).get_state() for index in range(2))
    yield "states-to-join", b"j" + bytes([len(first)]) + first + second
    for stale in Path().glob("*.stoker-cache"):
        stale.unlink()
    list(plans.cached())
    cache = next(Path().glob("*.stoker-cache")).read_bytes()
    yield "cache", b"c" + cache
    yield "fault-empty-elements", b"c" + with_empty_elements(cache)
    yield "fault-pass-count", b"s\7" + with_most_passes()

    yield "step", b"t" + write_step()
    train_and_stop("--state=checkpoint")
    yield "checkpoint", b"k" + Path("checkpoint").read_bytes()
    yield "fault-step-count", b"k" + with_most_steps(Path("checkpoint").read_bytes())

    stoker.Config({"compiler.tiles": 2, "scheduling.algorithm": "look_ahead"}).apply()
    program = jax_queues.standalone_bytecode(jax.jit(lambda x: x @ x).trace(np.eye(2, dtype="f")))
    _core.save_executable(b"executable", program, {})
    yield "executable", b"x" + Path("executable").read_bytes()
