"""Ctrl-C ends a run, and loses neither the device nor a model."""

import os
import subprocess
import sys

PREAMBLE = """
import os, signal, threading
import jax, numpy as np, stoker
strategy = stoker.Strategy()

def interrupt_once(ready):
    def wait():
        while not ready():
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=wait, daemon=True).start()

def is_interrupted(run, ready):
    try:
        interrupt_once(ready)
        run()
    except KeyboardInterrupt:
        return True
"""


def run(script, *args):
    """In a process of its own, since a test's worker does not run it on the main thread."""
    finished = subprocess.run(
        [sys.executable, "-c", PREAMBLE + script, *args],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stderr


def test_loops_and_waits_are_interrupted(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    run(
        """
import sys, time
def soon():
    due = time.monotonic() + 0.15
    return lambda: time.monotonic() > due

for options in ({}, {"stoker_reference": True}):
    spin = jax.jit(
        lambda x: jax.lax.while_loop(lambda x: x > 0, lambda x: x * x, x), compiler_options=options
    )
    with strategy.scope():
        assert spin(0.0) == 0
        assert is_interrupted(lambda: spin(1.0), soon())
        assert spin(0.0) == 0

def spin_inside(x):
    return jax.lax.while_loop(lambda x: x > 0, lambda x: x * x, x)
nested = jax.jit(lambda *xs: jax.lax.map(spin_inside, jax.numpy.stack(xs)))
with strategy.scope():
    assert nested(0.0, 0.5).sum() == 0
    assert is_interrupted(lambda: nested(0.0, 1.0), soon())

spec = {"x": stoker.io.FixedLenFeature((), np.int64)}
silent = stoker.data.TFRecordDataset(sys.argv[1])
infeed = stoker.InfeedQueue(silent.map(lambda r: stoker.io.parse_single_example(r, spec)["x"]))
outfeed = stoker.OutfeedQueue()
def wait_for_input():
    outfeed.enqueue(1)
    return infeed.dequeue()
assert is_interrupted(lambda: strategy.run(wait_for_input), lambda: len(outfeed.dequeue()))
assert strategy.run(lambda x: x + 1, [1]) == 2
""",
        tmp_path / "pipe",
    )


def test_fit_keeps_its_weights():
    run(
        """
import keras
started = stoker.OutfeedQueue()

class Announce(keras.layers.Layer):
    def compute_output_shape(self, shape):
        return shape
    def call(self, x, training=False):
        if training:
            started.enqueue(1)
        return x

x = np.linspace(-1, 1, 64, dtype="f")[:, None]
dataset = stoker.data.Dataset.from_tensor_slices((x, 3 * x)).batch(8).repeat()
with strategy.scope():
    model = keras.Sequential([keras.Input((1,)), Announce(), keras.layers.Dense(1)])
    model.compile("sgd", "mse", steps_per_execution=10**9)
    assert is_interrupted(lambda: model.fit(dataset, verbose=0), lambda: len(started.dequeue()))
assert model.optimizer.iterations > 0
assert np.isfinite(model.predict(x, verbose=0)).all()
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""
    )


def test_a_pipeline_is_interrupted():
    run(
        """
stoker.configure(stoker.Config({"auto_select_units": 2}))
started = []

def spin(_, x):
    jax.debug.callback(lambda: started.append(True))
    return jax.lax.while_loop(lambda x: x > 0, lambda x: x * x, x)

def infer(x):
    stages = [lambda _, x: x * x, spin]
    stoker.pipelining.pipeline(stages, 8, inputs=[x], outfeed_queue=outfeed)

outfeed = stoker.OutfeedQueue()
assert is_interrupted(lambda: strategy.run(infer, [1.0]), lambda: started)
strategy.run(infer, [0.0])
assert list(outfeed.dequeue()) == [0] * 8
"""
    )
