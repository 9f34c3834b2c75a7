"""Loops on infeeds, with and without one measure. Usage: feeds.py with|without DIR NAME ...

  prefetch  A source that stalls now and then: depth 64, or 1
  uint8     Images that cross the queue as uint8, or as float32
  io_tile   Input and compute of about equal cost, on two cores: one is an I/O tile, or both share
            the work; or, for the variant one-core, they take turns. It must be the first name
  tabular   The tabular model from its records, or on synthetic data
  trivial   An addition between an infeed and an outfeed: in loops.repeat, or called from Python

Prints one JSON line a name, with the seconds a step. DIR is the folder of make_records.py.
"""

import contextlib
import fcntl
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import models_jax
import numpy as np
import optax

import stoker
import stoker.tf as tf

rng = np.random.default_rng(0)


def seconds_a_step(body, state, infeed, steps, rounds=5):
    """The first round compiles, and uses up what was read ahead meanwhile."""
    strategy = stoker.Strategy()
    run = jax.jit(lambda state: stoker.loops.repeat(steps, body, [state], infeed))
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        state = strategy.run(run, [state])
        times.append((time.perf_counter() - start) / steps)
    return statistics.median(times[1:])


def busy_work(layers):
    """A body whose cost goes with `layers`, and which reads all of its element."""
    weights = rng.standard_normal((128, 128), "f") / 12

    def body(x, *element):
        x += sum(jnp.mean(part, dtype="f") for part in jax.tree.leaves(element))
        return jax.lax.fori_loop(0, layers, lambda _, x: jnp.tanh(x @ weights), x)

    return body, rng.standard_normal((128, 128), "f")


def raw_rows(files, batch, dtype, shape):
    def parse(records):
        row = tf.io.parse_example(records, {"x": tf.io.FixedLenFeature((), tf.string)})
        return tf.reshape(tf.io.decode_raw(row["x"], dtype), (batch, *shape))

    return files.batch(batch, drop_remainder=True).map(parse)


def tabular_batches(folder):
    def parse(records):
        spec = {
            "features": tf.io.FixedLenFeature((128,), tf.float32),
            "booleanFeatures": tf.io.FixedLenFeature((), tf.string),
            "label": tf.io.FixedLenFeature((), tf.float32),
        }
        row = tf.io.parse_example(records, spec)
        packed = tf.reshape(tf.io.decode_raw(row["booleanFeatures"], tf.uint8), (2048, 64))
        return (row["features"], packed), row["label"]

    files = tf.data.Dataset.list_files(f"{folder}/tabular-*", seed=0).repeat()
    records = files.interleave(tf.data.TFRecordDataset).shuffle(2048, seed=0)
    return records.batch(2048, drop_remainder=True).map(parse)


def prefetch(variant, _):
    """On average the source is faster than the steps, but it comes in bursts of 64 batches."""
    burst, rounds = 64, 3
    body, state = busy_work(256)
    with tempfile.TemporaryDirectory() as folder:
        rows = stoker.io.Raw(rng.integers(0, 256, (512, 1024), np.uint8))
        [path] = stoker.io.write_examples(f"{folder}/batch", {"x": rows})
        dataset = raw_rows(tf.data.TFRecordDataset(path).repeat(), 512, tf.uint8, (1024,))
        stall = 0.6 * burst * seconds_a_step(body, state, stoker.InfeedQueue(dataset), 16, 3)
        os.mkfifo(f"{folder}/pipe")

        def write(batch):
            with contextlib.suppress(BrokenPipeError), open(f"{folder}/pipe", "wb", 0) as pipe:
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
                for _ in range(rounds + 3):
                    for _ in range(burst):
                        pipe.write(batch)
                    time.sleep(stall)

        threading.Thread(target=write, args=[Path(path).read_bytes()], daemon=True).start()
        dataset = raw_rows(tf.data.TFRecordDataset(f"{folder}/pipe"), 512, tf.uint8, (1024,))
        with stoker.InfeedQueue(dataset, burst if variant == "with" else 1) as infeed:
            return seconds_a_step(body, state, infeed, burst, rounds)


def uint8(variant, _):
    """A linear classifier's forward pass, on 256 images of 32x32x3 a step."""
    dtype = np.uint8 if variant == "with" else np.float32
    images = rng.integers(0, 256, (4096, 3072)).astype(dtype)
    weights = rng.standard_normal((3072, 10), "f")
    with tempfile.TemporaryDirectory() as folder:
        paths = stoker.io.write_examples(f"{folder}/images", {"x": stoker.io.Raw(images)}, shards=4)
        files = tf.data.Dataset.from_tensor_slices(paths).repeat()
        dataset = raw_rows(files.interleave(tf.data.TFRecordDataset), 256, dtype, (3072,))

        def body(total, x):
            return total + (x.astype("f") / 255 @ weights).mean(0)

        return seconds_a_step(body, np.zeros(10, "f"), stoker.InfeedQueue(dataset), 200)


def io_tile(variant, folder):
    """Each round times the input on one thread, the compute on one tile, and the two together."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: 1 if variant == "one-core" else 2])
    dataset = tabular_batches(folder)

    def input_s():
        with stoker.config.applied({"flags.max_infeed_threads": 1}):
            figures = json.loads(stoker.dataset_benchmark(dataset, 4, 100, False, do_memcpy=False))
        return statistics.median(1 / each["elements_per_second"] for each in figures["epochs"][1:])

    def step_s(layers, options):
        with stoker.config.applied(options), stoker.InfeedQueue(dataset) as infeed:
            return seconds_a_step(*busy_work(layers), infeed, 100, 3)

    compute_alone = {"flags.null_data_feed": True, "compiler.tiles": 1}
    layers, target = 8, input_s()
    for _ in range(2):
        layers = max(round(layers * target / step_s(layers, compute_alone)), 1)
    together = {"io_tiles.num_io_tiles": 1} if variant == "with" else {}
    rounds = [
        (input_s(), step_s(layers, compute_alone), step_s(layers, together)) for _ in range(3)
    ]
    reading, computing, both = map(statistics.median, zip(*rounds, strict=True))
    ratio = both / max(reading, computing)
    return {"input_s": reading, "compute_s": computing, "step_s": both, "ratio": ratio}


def tabular(variant, folder):
    params, logits, _, _ = models_jax.tabular()
    adam = optax.adam(1e-3)

    def body(state, inputs, labels):
        def loss(params):
            losses = optax.softmax_cross_entropy_with_integer_labels
            return losses(logits(params, inputs), labels.astype("i")).mean()

        updates, moments = adam.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments

    synthetic = {"flags.use_synthetic_data": True, "flags.synthetic_data_initializer": "uniform"}
    with stoker.config.applied({} if variant == "with" else synthetic):
        infeed = stoker.InfeedQueue(tabular_batches(folder))
        return seconds_a_step(body, (params, adam.init(params)), infeed, 50)


def trivial(variant, _):
    dataset = tf.data.Dataset.from_tensor_slices(np.ones(100_000, "f")).repeat()
    if variant == "with":
        outfeed = stoker.OutfeedQueue()

        def body(total, x):
            return total + x, outfeed.enqueue(total)

        return seconds_a_step(body, 0.0, stoker.InfeedQueue(dataset), 200_000)
    add, elements, total = jax.jit(jnp.add), dataset.as_numpy_iterator(), np.float32(0)
    add(total, total)
    start = time.perf_counter()
    for _ in range(20_000):
        total = add(total, next(elements))
        np.asarray(total)
    return (time.perf_counter() - start) / 20_000


JOBS = {job.__name__: job for job in (prefetch, uint8, io_tile, tabular, trivial)}

if __name__ == "__main__":
    variant, folder, *names = sys.argv[1:]
    for name in names:
        result = JOBS[name](variant, folder)
        figures = result if isinstance(result, dict) else {"step_s": result}
        print(json.dumps({"job": name, **figures}), flush=True)
