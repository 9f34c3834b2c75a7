"""Input pipelines for images, text and sound. Usage: media.py MODULE DIR [NAME ...]

MODULE is `tensorflow` or `stoker.tf`: the same source runs on both. It writes its records to DIR
at first use. Prints one JSON line a pipeline: the median records a second of three epochs, and the
same for a second of CPU time, which a busy machine disturbs less.
"""

import importlib
import io
import json
import os
import statistics
import sys
import time
import wave

import numpy as np
from PIL import Image

tf = importlib.import_module(sys.argv[1])
AUTOTUNE = tf.data.AUTOTUNE
LENGTH = 256


def photo(rng):
    """About 110 kB, with detail at every scale."""
    layers = [rng.normal(0, 22, (375 // n, 500 // n, 3)) + 128 for n in (1, 4, 16, 64)]
    large = (
        np.asarray(Image.fromarray(x.clip(0, 255).astype("B")).resize((500, 375)), "f")
        for x in layers
    )
    file = io.BytesIO()
    Image.fromarray((sum(large) - 384).clip(0, 255).astype("B")).save(file, "JPEG", quality=92)
    return file.getvalue()


def sentence(rng):
    return rng.integers(1, 32000, min(int(rng.lognormal(3.2, 0.6)) + 1, LENGTH - 1), "i4").tobytes()


def speech(rng):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(rng.integers(-9000, 9000, rng.integers(32000, 160000), "i2").tobytes())
    return file.getvalue()


def records(make, count):
    path, rng = f"{sys.argv[2]}/media-{make.__name__}", np.random.default_rng(0)
    if not os.path.exists(path):
        os.makedirs(sys.argv[2], exist_ok=True)
        different = [make(rng) for _ in range(40 if make is photo else count)]
        with tf.io.TFRecordWriter(path) as writer:
            for index in range(count):
                writer.write(different[index % len(different)])
    return tf.data.TFRecordDataset(path)


def window(file):
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(file), [[[0.0, 0, 1, 1]]], area_range=(0.08, 1), max_attempts=10
    )
    return tf.concat([begin[:2], size[:2]], 0)


def augment(file):
    image = tf.io.decode_and_crop_jpeg(file, window(file), channels=3)
    image = tf.image.random_flip_left_right(tf.image.resize(image, (224, 224)))
    return (image - [123.7, 116.3, 103.5]) / [58.4, 57.1, 57.4]


def tokens(count):
    return records(sentence, count).map(lambda text: tf.io.decode_raw(text, tf.int32), AUTOTUNE)


def pack(batch):
    """Fills each row with as many whole sentences as come next and fit."""

    def flush(row, rows):
        return row[:0], rows.write(rows.size(), tf.pad(row, [[0, LENGTH - tf.size(row)]]))

    def step(i, row, rows):
        one = batch[i][: tf.math.count_nonzero(batch[i], dtype=tf.int32)]
        fits = tf.size(row) + tf.size(one) <= LENGTH
        row, rows = tf.cond(fits, lambda: (row, rows), lambda: flush(row, rows))
        return i + 1, tf.concat([row, one], 0), rows

    rows = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[LENGTH])
    shapes = tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape(None)
    start = 0, tf.zeros([0], tf.int32), rows
    _, row, rows = tf.while_loop(lambda i, *_: i < tf.shape(batch)[0], step, start, shapes)
    return flush(row, rows)[1].stack()


def log_mel(file):
    power = tf.abs(tf.signal.stft(tf.audio.decode_wav(file, 1).audio[:, 0], 400, 160)) ** 2
    mels = tf.signal.linear_to_mel_weight_matrix(80, 257, 16000, 20, 7600)
    return tf.math.log(tf.matmul(power, mels) + 1e-6)


# How many records each reads, and how.
PIPELINES = {
    "imagenet": (400, lambda n: records(photo, n).map(augment, AUTOTUNE).batch(32)),
    "bucketed": (
        30000,
        lambda n: tokens(n).bucket_by_sequence_length(tf.size, [16, 32, 64], [64] * 4),
    ),
    "packed": (
        30000,
        lambda n: tokens(n).padded_batch(LENGTH).map(pack, AUTOTUNE).unbatch().batch(32),
    ),
    "log_mel": (200, lambda n: records(speech, n).map(log_mel, AUTOTUNE).padded_batch(16)),
}


def measure(name):
    count, make = PIPELINES[name]
    dataset, walls, cpus = make(count).prefetch(AUTOTUNE), [], []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in dataset:
            pass
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    rate, cpu_rate = (round(count / statistics.median(times)) for times in (walls, cpus))
    return {"pipeline": name, "records_per_s": rate, "records_per_cpu_s": cpu_rate}


if __name__ == "__main__":
    for name in sys.argv[3:] or PIPELINES:
        print(json.dumps(measure(name)), flush=True)
