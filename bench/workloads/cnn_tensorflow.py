"""One Keras CNN, trained from TensorFlow. Usage: cnn_tensorflow.py WHERE ROW...

WHERE is stoker (TensorFlow's backend, in a strategy), jax (JAX's backend, in a strategy) or
tensorflow (no Stoker). A ROW is fit or loop, a custom one; under jax both are fit.
Prints the time of a step in the best of three passes after the first, and the last's mean loss.
"""

import contextlib
import json
import os
import sys
import time

WHERE = sys.argv[1]
os.environ["KERAS_BACKEND"] = "jax" if WHERE == "jax" else "tensorflow"

import keras  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
from keras import layers  # noqa: E402

BATCH, STEPS = 128, int(os.environ.get("STEPS", "50"))
rng = np.random.default_rng(0)
images = rng.integers(0, 256, (BATCH * STEPS, 28, 28, 1), np.uint8)
labels = rng.integers(0, 10, BATCH * STEPS, np.int32)
loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def make_model():
    """As `cnn` of models_jax.py."""
    keras.utils.set_random_seed(0)
    parts = [keras.Input((28, 28, 1), dtype="uint8"), layers.Rescaling(1 / 255)]
    for width in (32, 64):
        parts += [layers.Conv2D(width, 3, padding="same", use_bias=False)]
        parts += [layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D()]
    return keras.Sequential([*parts, layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(10)])


def fit(model, dataset, strategy):
    model.compile(keras.optimizers.SGD(0.01), loss_of, steps_per_execution=STEPS)
    return lambda: model.fit(dataset, verbose=0, shuffle=False).history["loss"][0]


def loop(model, dataset, strategy):
    optimizer, iterator = keras.optimizers.SGD(0.01), iter(dataset.repeat().prefetch(2))
    optimizer.build(model.trainable_weights)

    @tf.function
    def train(iterator):
        total = 0.0
        for _ in tf.range(STEPS):
            x, y = next(iterator)
            with tf.GradientTape() as tape:
                loss = loss_of(y, model(x, training=True))
            optimizer.apply(tape.gradient(loss, model.trainable_weights))
            total += loss
        return total / STEPS

    return lambda: float(strategy.run(train, [iterator]) if strategy else train(iterator))


strategy, Dataset = None, tf.data.Dataset
if WHERE != "tensorflow":
    import stoker

    strategy = stoker.Strategy()
    Dataset = stoker.data.Dataset if WHERE == "jax" else Dataset
batches = Dataset.from_tensor_slices((images, labels)).batch(BATCH, drop_remainder=True)
for row in sys.argv[2:]:
    with strategy.scope() if strategy else contextlib.nullcontext():
        one_pass = (fit if WHERE == "jax" or row == "fit" else loop)(
            make_model(), batches, strategy
        )
        times = []
        for _ in range(4):
            start = time.perf_counter()
            loss = one_pass()
            times.append(time.perf_counter() - start)
        print(json.dumps({"step_s": min(times[1:]) / STEPS, "loss": round(loss, 3)}))
