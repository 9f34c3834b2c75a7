"""The profiler's verdicts and its cost. Usage: profiled.py written|advised|overhead NAME ...

  written   A job that is built to be bound by NAME: reading, parsing, copy or compute
  advised   The same after the report's first remedy, which for compute changes nothing
  overhead  The model NAME of models_jax.py, in turns with and without a profile

Prints one JSON line a name.
"""

import functools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import models_jax
import numpy as np

import stoker
import stoker.tf as tf

BUILT = Path(__file__).resolve().parents[2] / "build/dev/bin/stoker"
COMMAND = BUILT if BUILT.exists() else shutil.which("stoker")
rng = np.random.default_rng(0)


def stepping(dataset, step):
    """One step a call. A first pass over the data fills any cache."""
    for _ in dataset:
        pass
    batches, step = iter(dataset.repeat().as_numpy_iterator()), jax.jit(step)
    return lambda: step(next(batches))


def reading(folder, advised):
    """Compressed records that need next to no parsing."""
    rows = stoker.io.Raw(rng.integers(0, 16, (4096, 4096), np.uint8))
    paths = stoker.io.write_examples(f"{folder}/rows", {"x": rows}, compression="GZIP")
    records = tf.data.TFRecordDataset(paths)

    def parse(batch):
        row = tf.io.parse_example(batch, {"x": tf.io.FixedLenFeature((), tf.string)})
        return tf.reshape(tf.io.decode_raw(row["x"], tf.uint8), (256, 4096))

    records = records.cache() if advised else records
    return stepping(records.batch(256, drop_remainder=True).map(parse), lambda x: x[:, 0].sum())


def parsing(folder, advised):
    """Long lists of varints."""
    paths = stoker.io.write_examples(f"{folder}/ids", {"x": rng.integers(0, 20000, (4096, 2048))})

    def parse(batch):
        row = tf.io.parse_example(batch, {"x": tf.io.FixedLenFeature((2048,), tf.int64)})
        return tf.cast(row["x"], tf.int16)

    batches = tf.data.TFRecordDataset(paths).batch(256, drop_remainder=True).map(parse)
    return stepping(batches.cache() if advised else batches, lambda x: x[:, 0].sum())


def copy(_, advised):
    """Images that go from NumPy to the device as float32, or as uint8."""
    images = rng.integers(0, 256, (256, 96, 96, 4)).astype(np.uint8 if advised else np.float32)
    crops = images[:, 16:80, 16:80]
    step = jax.jit(lambda x: x[:, ::8].astype("f").mean())
    return lambda: step(crops)


def compute(*_):
    weights = jax.device_put(rng.standard_normal((512, 512), "f"))
    rows = tf.data.Dataset.from_tensor_slices(rng.standard_normal((4096, 512), "f")).batch(256)
    return stepping(rows, lambda x: functools.reduce(lambda y, _: jnp.tanh(y @ weights), "abcd", x))


def mean_step(step, seconds):
    """After one step that warms the caches."""
    step()
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.mean(times)


def judge(name, advised, folder):
    """The verdict is always that of the job as it was written."""
    job = {job.__name__: job for job in (reading, parsing, copy, compute)}[name]
    step = job(folder, False)
    step()
    with stoker.profile(folder):
        mean_step(step, 0.4)
    done = subprocess.run([COMMAND, "report", "--json", folder], capture_output=True, check=True)
    report = json.loads(done.stdout)
    step = job(folder, advised)
    return {
        "step_s": mean_step(step, 0.4),
        "right": int(report["bound"] == name),
        "verdict": report["verdict"],
        "remedy": report["remedies"][0],
    }


def overhead(name, folder, turns=12):
    lowered, state, batch = models_jax.lower(name)
    compiled = lowered.compile()

    def step():
        nonlocal state
        state, _ = compiled(state, batch)

    plain, profiled = [], []
    for _ in range(turns):
        plain.append(mean_step(step, 0.1))
        with stoker.profile(folder):
            profiled.append(mean_step(step, 0.1))
    ratio = statistics.median(on / off for on, off in zip(profiled, plain, strict=True))
    return {"ratio": ratio, "step_s": statistics.median(plain)}


if __name__ == "__main__":
    variant, *names = sys.argv[1:]
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            if variant == "overhead":
                result = overhead(name, folder)
            else:
                result = judge(name, variant == "advised", folder)
        print(json.dumps({"name": name, **result}), flush=True)
