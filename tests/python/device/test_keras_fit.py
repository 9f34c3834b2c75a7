"""Keras models train on the device to the weights and metrics that they reach on XLA:CPU."""

import jax
import keras
import numpy as np
import pytest
from keras import layers
from parity import assert_trees_close, stoker_device


def mlp():
    return [
        keras.Input((8, 8, 1), dtype="uint8"),
        layers.Rescaling(1 / 255),
        layers.Flatten(),
        layers.Dense(8, use_bias=False, kernel_initializer="he_normal"),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.Dropout(0.25),
        layers.Dense(3, activation="softmax"),
    ]


def cnn():
    return [
        keras.Input((8, 8, 1), dtype="uint8"),
        layers.Rescaling(1 / 255),
        layers.Conv2D(8, 3, padding="same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Conv2D(8, 3, activation="tanh"),
        layers.AveragePooling2D(2),
        layers.Flatten(),
        layers.Dropout(0.25),
        layers.Dense(3, activation="softmax"),
    ]


def train(architecture, device):
    chance = np.random.default_rng(0)
    images = chance.integers(0, 256, (48, 8, 8, 1), np.uint8)
    labels = chance.integers(0, 3, 48, np.int32)
    with jax.default_device(device):
        keras.utils.set_random_seed(0)
        model = keras.Sequential(architecture())
        model.compile(
            keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        history = model.fit(images, labels, batch_size=16, epochs=2, shuffle=False, verbose=0)
        assert {weight.value.device for weight in model.weights} == {device}
        return history.history, model.get_weights(), model.predict(images[:16], verbose=0)


@pytest.mark.filterwarnings("error:Some donated buffers")
@pytest.mark.parametrize("architecture", [mlp, cnn])
def test_fit_matches_the_cpu(architecture):
    expected = train(architecture, jax.devices("cpu")[0])
    assert_trees_close(train(architecture, stoker_device()), expected, rtol=1e-3, atol=1e-4)
