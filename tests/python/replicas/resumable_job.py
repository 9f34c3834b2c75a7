"""A job that saves its weights and each process's place in its records, and resumes from them.

Usage: resumable_job.py RECORDS FOLDER [STEP]. The second process is killed during that step.
"""

import os
import pickle
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import stoker
import stoker.tf as tf
from stoker import replicas

STEPS, STEPS_A_RUN, BATCH = 40, 5, 8
FEATURES = {"id": tf.io.FixedLenFeature([], tf.int64), "x": tf.io.FixedLenFeature([4], tf.float32)}


def latest_checkpoint(folder):
    """The last one that all processes finished."""
    finished = [int(path.name.removeprefix("done-")) for path in folder.glob("done-*")]
    return max(finished, default=0)


def main(records, folder, fatal_step=-1):
    rank = replicas.process_index()
    files = tf.data.Dataset.from_tensor_slices(sorted(map(str, records.iterdir())))
    dataset = tf.data.TFRecordDataset(replicas.shard(files)).shuffle(50, seed=1)
    batches = dataset.batch(BATCH, drop_remainder=True)
    infeed = stoker.InfeedQueue(batches.map(lambda rows: tf.io.parse_example(rows, FEATURES)))
    outfeed = stoker.OutfeedQueue()
    optimizer = replicas.averaging(optax.adam(0.01))

    def die_at(count):
        if rank == 1 and count == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def step(weights, moments, id, x):
        jax.debug.callback(die_at, moments[0].count)
        outfeed.enqueue(id)
        gradient = jax.grad(lambda w: jnp.mean((x @ w - x.sum(1)) ** 2))(weights)
        updates, moments = optimizer.update(gradient, moments)
        return optax.apply_updates(weights, updates), moments

    weights = replicas.broadcast(np.random.default_rng(rank).normal(size=4).astype("f"))
    state, seen = [weights, optimizer.init(weights)], []
    if first := latest_checkpoint(folder):
        state, seen, place = pickle.loads((folder / f"{first}-{rank}").read_bytes())
        infeed.set_state(place)
    run = jax.jit(lambda state: stoker.loops.repeat(STEPS_A_RUN, step, state, infeed))
    for done in range(first + STEPS_A_RUN, STEPS + 1, STEPS_A_RUN):
        state = run(state)
        seen += outfeed.dequeue().ravel().tolist()
        saved = jax.device_get(state), seen, infeed.get_state()
        (folder / f"{done}-{rank}").write_bytes(pickle.dumps(saved))
        replicas.barrier()
        (folder / f"done-{done}").touch()
    print(f"process {rank} went from step {first} in {os.readlink('/proc/self/ns/net')}")


if __name__ == "__main__":
    with stoker.Strategy().scope():
        main(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
