"""Trains a classifier in one compiled loop, then saves its step. Usage: infeed_loop.py FOLDER

Afterwards, this trains it with no Python:

  stoker run FOLDER/model.step --state FOLDER/model.state --epochs 5
"""

import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import stoker
import stoker.tf as tf

ROWS, FEATURES, CLASSES, BATCH = 12_800, 64, 4, 128


def write_records(folder: Path) -> None:
    """A row's label is its brightest quarter."""
    pixels = np.random.default_rng(0).integers(0, 256, (ROWS, FEATURES), np.uint8)
    labels = pixels.reshape(ROWS, CLASSES, -1).sum(2).argmax(1)
    columns = {"pixels": stoker.io.Raw(pixels), "label": labels}
    stoker.io.write_examples(folder / "train", columns, shards=4)


def parse(records: Any) -> Any:
    spec = {
        "pixels": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), tf.int64),
    }
    row = tf.io.parse_example(records, spec)
    return tf.reshape(tf.io.decode_raw(row["pixels"], tf.uint8), (BATCH, FEATURES)), row["label"]


def step(weights: Any, batch: Any) -> tuple[Any, dict[str, Any]]:
    pixels, labels = batch

    def loss(weights: Any) -> tuple[Any, Any]:
        logits = (pixels / 128 - 1) @ weights
        chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)
        return -chosen.mean(), (logits.argmax(1) == labels).mean()

    (value, accuracy), gradient = jax.value_and_grad(loss, has_aux=True)(weights)
    return weights - gradient, {"loss": value, "accuracy": accuracy}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_records(folder)
    files = tf.data.Dataset.list_files(f"{folder}/train-*")
    records = files.interleave(tf.data.TFRecordDataset).shuffle(4096)
    dataset = records.batch(BATCH, drop_remainder=True).map(parse)
    first_weights = np.zeros((FEATURES, CLASSES), np.float32)

    strategy = stoker.Strategy()
    infeed, outfeed = stoker.InfeedQueue(dataset.repeat()), stoker.OutfeedQueue()

    def body(weights: Any, *batch: Any) -> Any:
        weights, metrics = step(weights, batch)
        outfeed.enqueue(metrics)
        return weights

    def train_one_epoch(weights: Any) -> Any:
        return stoker.loops.repeat(ROWS // BATCH, body, [weights], infeed)

    weights = first_weights
    for epoch in range(1, 4):
        weights = strategy.run(train_one_epoch, [weights])
        means = (f"{name} {values.mean():.4f}" for name, values in outfeed.dequeue().items())
        print(f"epoch {epoch}", *means, sep="  ")

    stoker.save_step(folder / "model.step", step, first_weights, dataset)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
