"""Trains a small Keras CNN on Fashion-MNIST, from TFRecords, on the stoker device."""

import os
import tempfile
import time

os.environ["KERAS_BACKEND"] = "jax"
os.environ.setdefault("JAX_PLATFORMS", "stoker,cpu")

import keras
from keras import layers

import fashion_mnist_data
import stoker.io
import stoker.tf as tf

BATCH, EPOCHS = 100, 3


def parse(records):
    spec = {
        "image": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), tf.int64),
    }
    row = tf.io.parse_example(records, spec)
    pixels = tf.io.decode_raw(row["image"], tf.uint8)
    return tf.reshape(pixels, (-1, 28, 28, 1)), row["label"]


def to_records(split, folder):
    """Writes a split as TFRecords. Returns a dataset of them, and how many batches they fill."""
    images, labels = fashion_mnist_data.load(split)
    columns = {"image": stoker.io.Raw(images), "label": labels}
    stoker.io.write_examples(f"{folder}/{split}", columns, shards=4)
    files = tf.data.Dataset.list_files(f"{folder}/{split}-*", seed=0)
    records = files.interleave(tf.data.TFRecordDataset, num_parallel_calls=tf.data.AUTOTUNE)
    return records, len(labels) // BATCH


def batches(records):
    return records.batch(BATCH).map(parse).prefetch(tf.data.AUTOTUNE)


keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((28, 28, 1), dtype="uint8"), layers.Rescaling(1 / 255)])
for filters in (16, 32):
    model.add(layers.Conv2D(filters, 3, padding="same", use_bias=False))
    model.add(layers.BatchNormalization(momentum=0.9))
    model.add(layers.ReLU())
    model.add(layers.MaxPooling2D())
model.add(layers.Flatten())
model.add(layers.Dense(128, activation="relu"))
model.add(layers.Dropout(0.25))
model.add(layers.Dense(10))
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, metrics=["accuracy"])

with tempfile.TemporaryDirectory() as folder:
    train, steps = to_records("train", folder)
    test, test_steps = to_records("test", folder)
    start = time.perf_counter()
    model.fit(batches(train.shuffle(10_000, seed=0).repeat()), epochs=EPOCHS, steps_per_epoch=steps)
    rate = EPOCHS * steps * BATCH / (time.perf_counter() - start)
    _, accuracy = model.evaluate(batches(test), steps=test_steps)

print(f"test accuracy {accuracy:.3f}, {rate:.0f} images/s")
