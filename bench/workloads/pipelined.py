"""Trains a model of two equal halves, 16 micro-batches to each Adam update.

    pipelined.py pipeline|one-core|one-core-whole|one-unit MODEL...

`pipeline` has a core for each half. The others use no pipeline: one core on the same micro-batches,
one core on the whole mini-batch, and two cores as one unit on the whole mini-batch.
"""

import json
import os
import statistics
import sys
import time

HOW = sys.argv[1]
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: 1 if "one-core" in HOW else 2])

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402

import stoker  # noqa: E402

MICRO_BATCHES, BLOCKS, UPDATES = 16, 6, 2
ADAM = optax.adam(1e-4)


def dense(w, x):
    return x + jax.nn.relu(x @ w)


def convolution(w, x):
    layout = ("NHWC", "HWIO", "NHWC")
    return x + jax.nn.relu(jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, layout))


# A block, the shape of its weights, and the shape of a micro-batch.
MODELS = {
    "mlp": (dense, (384, 384), (192, 384)),
    "cnn": (convolution, (3, 3, 32, 32), (8, 16, 16, 32)),
}


def measure(name):
    block, weight_shape, shape = MODELS[name]
    random = np.random.default_rng(0)
    weights = list(random.normal(0, 0.02, (BLOCKS, *weight_shape)).astype(np.float32))
    batches = random.normal(size=(MICRO_BATCHES, *shape)).astype(np.float32)
    if HOW in ("one-core-whole", "one-unit"):
        batches = batches.reshape(1, -1, *shape[1:])
    infeed = stoker.InfeedQueue(stoker.data.Dataset.from_tensor_slices(batches).repeat())

    def blocks(some, x):
        for w in some:
            x = block(w, x)
        return x

    def first(w, x):
        return blocks(w[: BLOCKS // 2], x)

    def second(w, x):
        return jnp.square(blocks(w[BLOCKS // 2 :], x)).sum() / np.prod(shape)

    def accumulate(w, totals, x):
        return jax.tree.map(jnp.add, totals, jax.grad(lambda w: second(w, first(w, x)))(w))

    def update(w, state):
        zeros = jax.tree.map(jnp.zeros_like, w)
        totals = stoker.loops.repeat(len(batches), lambda *a: accumulate(w, *a), [zeros], infeed)
        updates, state = ADAM.update(totals, state, w)
        return optax.apply_updates(w, updates), state

    def train(w, state):
        if HOW != "pipeline":
            return stoker.loops.repeat(UPDATES, update, [w, state])
        return stoker.pipelining.pipeline(
            [first, second],
            MICRO_BATCHES,
            parameters=w,
            optimizer=ADAM,
            optimizer_state=state,
            repeat_count=UPDATES,
            infeed_queue=infeed,
        )

    strategy, state, seconds = stoker.Strategy(), (weights, ADAM.init(weights)), []
    for _ in range(8):
        start = time.perf_counter()
        state = jax.block_until_ready(strategy.run(train, state))
        seconds.append((time.perf_counter() - start) / UPDATES)
    moved = np.abs(np.array(state[0]) - weights).sum()
    return {"model": name, "step_s": statistics.median(seconds[1:]), "moved": float(moved)}


if __name__ == "__main__":
    stoker.configure(stoker.Config({"auto_select_units": 2 if HOW == "pipeline" else 1}))
    for model in sys.argv[2:]:
        print(json.dumps(measure(model)), flush=True)
