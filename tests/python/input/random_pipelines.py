"""Seeded random pipelines, written once for stoker.tf and TensorFlow. Elements are (id, row)."""

import random

import numpy as np

import stoker.io

FILE_ROWS = [0, 1, 5, 130, 1100, 2500]


def write_files(folder):
    paths = []
    for file, rows in enumerate(FILE_ROWS):
        ids = np.arange(rows) + file * 10_000
        columns = {"id": ids, "row": np.stack([ids % 7, ids % 11], 1)}
        paths += stoker.io.write_examples(f"{folder}/part-{file}", columns)
    return paths


class Builder:
    def __init__(self, tf, paths, seed, shuffles=False, cache_folder=None):
        self.tf, self.paths, self.shuffles, self.cache_folder = tf, paths, shuffles, cache_folder
        self.rng = random.Random(seed)
        self.pick = self.rng.choice
        self.Dataset = tf.data.Dataset

    def parse(self, record):
        feature = self.tf.io.FixedLenFeature
        spec = {"id": feature((), self.tf.int64), "row": feature((2,), self.tf.int64)}
        parsed = self.tf.io.parse_single_example(record, spec)
        return parsed["id"], parsed["row"]

    def source(self):
        tf, pick = self.tf, self.pick
        paths = self.rng.sample(self.paths, pick([2, 6]))
        ids = np.arange(pick([0, 3, 1500]))
        rows = np.stack([ids, -ids], 1)
        signature = (tf.TensorSpec((), tf.int64), tf.TensorSpec((2,), tf.int64))
        names = self.Dataset.from_tensor_slices(paths)
        if self.shuffles:
            names = names.shuffle(4)
        cycle, block = pick([1, 2, 3, 9]), pick([1, 1, 2, 500])
        return pick(
            [
                lambda: tf.data.TFRecordDataset(names).map(self.parse),
                lambda: tf.data.TFRecordDataset(names, num_parallel_reads=cycle).map(self.parse),
                lambda: names.interleave(tf.data.TFRecordDataset, cycle, block).map(self.parse, -1),
                lambda: self.Dataset.from_tensor_slices((ids, rows)),
                lambda: self.Dataset.range(7, -2100, -2).map(lambda i: (i, [i, i])).map(self.tidy),
                lambda: self.Dataset.from_generator(
                    lambda: zip(ids[:30], rows, strict=False), output_signature=signature
                ),
            ]
        )()

    def tidy(self, id, row):
        return id, self.tf.reshape(row, [2])

    def nested(self, data):
        size, cycle, block = self.pick([2, 40, 700]), self.pick([1, 3]), self.pick([1, 5])
        count, shuffles = self.pick([1, 2]), self.shuffles

        def rows(ids, rows):
            inner = self.Dataset.from_tensor_slices((ids, rows)).repeat(count)
            inner = inner.shuffle(30) if shuffles else inner
            return inner.map(lambda id, row: (id + ids[0], row))

        return data.take(40 * size).batch(size).interleave(rows, cycle, block)

    def mixed(self, data, other):
        if self.shuffles:
            return self.Dataset.sample_from_datasets([data, other], [0.7, 0.3])
        choices = self.Dataset.from_tensor_slices(np.array([0, 1, 1, 0, 0])).repeat(900)
        chosen = self.Dataset.choose_from_datasets([data, other], choices, self.pick([True, False]))
        return chosen.map(self.tidy)  # TensorFlow's loses the rows' shape

    def cached(self, data):
        if self.cache_folder and self.pick([True, False]):
            return data.cache(f"{self.cache_folder}/{self.rng.random()}")
        return data.cache()

    def step(self, data, depth):
        pick, modulus = self.pick, self.pick([2, 50])
        steps = [
            lambda: data.batch(pick([1, 7, 1500]), pick([True, False])).unbatch(),
            lambda: data.padded_batch(pick([3, 64])).unbatch(),
            lambda: data.filter(lambda id, row: id % modulus == 1),
            lambda: data.filter(lambda id, row: id % modulus != 1),
            lambda: data.take(pick([-1, 9, 1025, 3000])),
            lambda: data.take_while(lambda id, row: id != 41_050),
            lambda: data.skip(pick([0, 1, 1030])),
            lambda: data.shard(pick([2, 3, 7]), pick([0, 1])),
            lambda: data.repeat(pick([1, 2, 3])),
            lambda: data.prefetch(pick([1, 2000, -1])),
            lambda: data.enumerate(5).map(lambda i, pair: (i, pair[1] + pair[0])),
            lambda: data.ignore_errors(),
            lambda: self.cached(data),
            lambda: self.nested(data),
        ]
        if depth:
            steps += [
                lambda: data.concatenate(self.pipeline(depth - 1)),
                lambda: self.Dataset.zip(data, self.pipeline(depth - 1)).map(
                    lambda a, b: (a[0], b[1])
                ),
                lambda: self.mixed(data, self.pipeline(depth - 1)),
            ]
        if self.shuffles:
            steps += [lambda: data.shuffle(pick([2, 100, 1200, 10_000]), pick([None, 1]))] * 5
        return pick(steps)()

    def pipeline(self, depth=1):
        data = self.source()
        for _ in range(self.pick([2, 4, 6]) if depth else 2):
            data = self.step(data, depth)
        return data
