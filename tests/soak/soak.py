"""Trains from an infeed for a long time, and fails if the process grows.

Usage: soak.py [SECONDS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("JAX_PLATFORMS", "stoker,cpu")

import jax
import jax.numpy as jnp
import numpy as np

import stoker
import stoker.tf as tf

ROWS, SIDE, CLASSES, BATCH = 4096, 8, 4, 64
STEPS = 100  # of a run; not a whole number of passes, so that runs end anywhere in a file
WARM_UP = 0.2  # of the time, for the allocator's pools and the read-ahead to reach their sizes


class Usage(NamedTuple):
    resident_kib: int
    mappings: int
    descriptors: int
    threads: int


# The open files and their buffers differ from one moment to the next.
ALLOWED_GROWTH = Usage(resident_kib=2048, mappings=8, descriptors=2, threads=1)


def usage():
    process = Path("/proc/self")
    return Usage(
        int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024,
        (process / "maps").read_text().count("\n"),
        len(os.listdir(process / "fd")),
        len(os.listdir(process / "task")),
    )


def write_records(folder):
    """Plain and compressed shards. An image's label is its brightest quarter."""
    for seed, compression in enumerate([None, "GZIP"]):
        pixels = np.random.default_rng(seed).integers(0, 256, (ROWS, SIDE * SIDE), np.uint8)
        labels = pixels.reshape(ROWS, CLASSES, -1).sum(2).argmax(1)
        columns = {"pixels": stoker.io.Raw(pixels), "label": labels}
        stoker.io.write_examples(f"{folder}/{seed}", columns, shards=8, compression=compression)


def parse(record):
    spec = {
        "pixels": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), tf.int64),
    }
    row = tf.io.parse_single_example(record, spec)
    image = tf.reshape(tf.io.decode_raw(row["pixels"], tf.uint8), (SIDE, SIDE, 1))
    image = tf.image.random_flip_left_right(tf.cast(image, tf.float32) / 128 - 1)
    return tf.reshape(image, (SIDE * SIDE,)), row["label"]


def loss(weights, images, labels):
    logits = jnp.tanh(images @ weights[0]) @ weights[1]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def losses(folder):
    """The mean loss of each run, without end. Now and then the queue resumes, or starts anew."""
    records = tf.data.Dataset.list_files(f"{folder}/*").interleave(tf.data.TFRecordDataset, 4)
    dataset = records.shuffle(1000).map(parse).repeat().batch(BATCH, drop_remainder=True)
    infeed, outfeed = stoker.InfeedQueue(dataset.prefetch(2)), stoker.OutfeedQueue()
    strategy = stoker.Strategy()

    def step(first, second, *batch):
        value, gradients = jax.value_and_grad(loss)((first, second), *batch)
        outfeed.enqueue(value)
        return first - 0.1 * gradients[0], second - 0.1 * gradients[1]

    def train(*weights):
        return stoker.loops.repeat(STEPS, step, weights, infeed)

    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.1, shape).astype("f") for shape in [(SIDE**2, 64), (64, CLASSES)]]
    while True:
        for between in (infeed.reset, lambda: infeed.set_state(infeed.get_state())):
            for _ in range(10):
                weights = strategy.run(train, weights)
                yield float(outfeed.dequeue().mean())
            between()


def peaks(samples):
    return Usage(*map(max, zip(*samples, strict=True)))


def show(title, values):
    print(f"{title:<24}", *(f"{value:>13}" for value in values), flush=True)


def main(seconds):
    samples, start = [], time.monotonic()
    show("", Usage._fields)
    with tempfile.TemporaryDirectory() as folder:
        write_records(folder)
        for runs, last_loss in enumerate(losses(folder), 1):
            elapsed = time.monotonic() - start
            if elapsed >= len(samples) * seconds / 600:
                samples.append(usage())
                if len(samples) % 60 == 1:
                    show(f"{elapsed:.0f} s, loss {last_loss:.3f}", samples[-1])
            if elapsed >= seconds and len(samples) >= 600:
                print(f"{runs * STEPS:,} steps, {runs * STEPS * BATCH:,} records")
                break
    settled = samples[int(WARM_UP * len(samples)) :]
    quarter = len(settled) // 4
    early, late = peaks(settled[:quarter]), peaks(settled[-quarter:])
    show("peak after warm-up", early)
    show("peak at the end", late)
    rows = zip(Usage._fields, early, late, ALLOWED_GROWTH, strict=True)
    if grown := [name for name, before, after, allowed in rows if after - before > allowed]:
        sys.exit(f"These grew: {', '.join(grown)}")
    if not last_loss < 0.5:
        sys.exit(f"The model did not learn: its loss is {last_loss}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 600)
