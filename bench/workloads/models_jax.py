"""The five reference training steps, in JAX. Usage: models_jax.py [NAME ...]

Runs on JAX's default device, so JAX_PLATFORMS picks the contender. Prints one
JSON line a model: seconds to compile, median seconds a step, loss after 5 steps.
"""

import json
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

rng = np.random.default_rng(0)


def weight(*shape):
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))).astype("f")


def zeros(n):
    return np.zeros(n, "f")


def norm(x, scale, shift, axes):
    centred = x - x.mean(axes, keepdims=True)
    variance = (centred**2).mean(axes, keepdims=True)
    return centred * lax.rsqrt(variance + 1e-5) * (1 + scale) + shift


def conv(x, kernel, stride=1):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=layout)


def tabular():
    """128 floats and 512 packed bits, unpacked on the device, into a 256-128 MLP."""
    params = [(weight(a, b), zeros(b)) for a, b in [(640, 256), (256, 128), (128, 2)]]

    def logits(params, inputs):
        dense, packed = inputs
        bits = (packed[:, :, None] >> jnp.arange(7, -1, -1, dtype=jnp.uint8)) & 1
        x = jnp.concatenate([dense, bits.reshape(len(packed), -1).astype("f")], 1)
        for w, b in params[:-1]:
            x = jax.nn.relu(x @ w + b)
        return x @ params[-1][0] + params[-1][1]

    inputs = rng.standard_normal((2048, 128), "f"), rng.integers(0, 256, (2048, 64), np.uint8)
    return params, logits, inputs, rng.integers(0, 2, 2048, np.int32)


def cnn():
    """Two conv, batch norm, ReLU, max-pool blocks on 28x28 uint8 images."""
    blocks = [(weight(3, 3, a, b), zeros(b), zeros(b)) for a, b in [(1, 32), (32, 64)]]
    params = blocks, weight(7 * 7 * 64, 128), weight(128, 10)

    def logits(params, images):
        x = images.astype("f") / 255
        for kernel, scale, shift in params[0]:
            x = jax.nn.relu(norm(conv(x, kernel), scale, shift, (0, 1, 2)))
            x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return jax.nn.relu(x.reshape(len(x), -1) @ params[1]) @ params[2]

    images = rng.integers(0, 256, (128, 28, 28, 1), np.uint8)
    return params, logits, images, rng.integers(0, 10, 128, np.int32)


def separable():
    """Four depthwise-separable blocks with batch norm on 32x32 uint8 images."""
    widths = [(32, 64), (64, 128), (128, 128), (128, 256)]
    blocks = [(weight(3, 3, 1, a), weight(1, 1, a, b), zeros(b), zeros(b)) for a, b in widths]
    params = weight(3, 3, 3, 32), blocks, weight(256, 10)

    def logits(params, images):
        x = jax.nn.relu(conv(images.astype("f") / 255, params[0]))
        for (depthwise, pointwise, scale, shift), stride in zip(
            params[1], (1, 2, 1, 2), strict=True
        ):
            x = lax.conv_general_dilated(
                x,
                depthwise,
                (stride, stride),
                "SAME",
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=x.shape[-1],
            )
            x = jax.nn.relu(norm(conv(x, pointwise), scale, shift, (0, 1, 2)))
        return x.mean((1, 2)) @ params[2]

    images = rng.integers(0, 256, (32, 32, 32, 3), np.uint8)
    return params, logits, images, rng.integers(0, 10, 32, np.int32)


def transformer(depth=2):
    """Two pre-norm layers, width 128, 4 heads, 128 tokens, vocabulary 2048."""
    d = 128
    layers = [
        (weight(d, 3 * d), weight(d, d), weight(d, 4 * d), weight(4 * d, d), *(zeros(d),) * 4)
        for _ in range(depth)
    ]
    params = weight(2048, d), layers, weight(d, 2048)

    def logits(params, tokens):
        x = params[0][tokens]
        for qkv, out, up, down, s1, b1, s2, b2 in params[1]:
            heads = (norm(x, s1, b1, -1) @ qkv).reshape(*tokens.shape, 3, 4, d // 4)
            q, k, v = heads[:, :, 0], heads[:, :, 1], heads[:, :, 2]
            x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ out
            x += jax.nn.gelu(norm(x, s2, b2, -1) @ up) @ down
        return x @ params[2]

    tokens = rng.integers(0, 2048, (16, 129), np.int32)
    return params, logits, tokens[:, :-1], tokens[:, 1:]


def lstm():
    """One LSTM layer of width 128 over 100 steps of 32 inputs."""
    params = weight(32, 512), weight(128, 512), zeros(512), weight(128, 10)

    def logits(params, sequence):
        def cell(state, projected):
            h, c = state
            i, f, g, o = jnp.split(projected + h @ params[1], 4, -1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        start = jnp.zeros((sequence.shape[1], 128))
        (h, _), _ = lax.scan(cell, (start, start), sequence @ params[0] + params[2])
        return h @ params[3]

    return (
        params,
        logits,
        rng.standard_normal((100, 32, 32), "f"),
        rng.integers(0, 10, 32, np.int32),
    )


MODELS = {model.__name__: model for model in (tabular, cnn, separable, transformer, lstm)}


def lower(name, **arguments):
    """A model's training step before compilation, with its state and its batch."""
    global rng
    rng = np.random.default_rng(0)
    params, logits, inputs, labels = MODELS[name](**arguments)
    adam = optax.adam(1e-3)

    def loss(params, inputs, labels):
        return optax.softmax_cross_entropy_with_integer_labels(
            logits(params, inputs), labels
        ).mean()

    def step(state, batch):
        value, grads = jax.value_and_grad(loss)(state[0], *batch)
        updates, moments = adam.update(grads, state[1])
        return (optax.apply_updates(state[0], updates), moments), value

    state = jax.tree.map(jnp.array, (params, adam.init(params)))
    batch = jax.device_put((inputs, labels))
    return jax.jit(step, donate_argnums=0).lower(state, batch), state, batch


def measure(name, seconds=2.0):
    lowered, state, batch = lower(name)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_s = time.perf_counter() - start

    times, losses = [], []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        state, value = jax.block_until_ready(compiled(state, batch))
        times.append(time.perf_counter() - start)
        losses.append(float(value))
    return {
        "model": name,
        "platform": jax.devices()[0].platform,
        "compile_s": round(compile_s, 4),
        "step_s": round(statistics.median(times[1:]), 6),
        "loss_5": losses[4],
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        print(json.dumps(measure(name)), flush=True)
