"""Keras on the TensorFlow backend, in a process that cannot import JAX."""

import os
import sys

sys.modules["jax"] = sys.modules["jaxlib"] = None
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402

import stoker  # noqa: E402


def make_step():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = [layers.LSTM(4), layers.BatchNormalization(), layers.Dense(1)]
    model = keras.Sequential([keras.Input((3, 2)), *hidden])
    optimizer = keras.optimizers.Adam(0.01)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    return model, step


x = np.random.default_rng(0).normal(size=(8, 3, 2)).astype(np.float32)
y = x[:, 0, :1]
strategy = stoker.Strategy()
with strategy.scope():
    model, ours = make_step()
outside, theirs = make_step()
for _ in range(4):
    np.testing.assert_allclose(strategy.run(ours, (x, y)), theirs(x, y), rtol=1e-3)

for call in (model.predict, model.predict_on_batch, model.fit):
    with pytest.raises(RuntimeError, match="pip install jax"):
        call(x)
with strategy.scope(), pytest.raises(RuntimeError, match="pip install jax"):
    outside.train_on_batch(x, y)
with pytest.warns(UserWarning, match="not the stoker device"):
    model(x)
assert outside.predict_on_batch(x).shape == (8, 1)
with pytest.raises(TypeError, match="needs JAX"):
    strategy.run(lambda items: next(items), [iter(stoker.data.Dataset.range(3))])
