"""The programs behind tests/samples/0.1.0-random: what 0.1.0 stored in the middle of random orders.

It was run once, with that release. Never change what a function here builds.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import stoker
import stoker.tf as tf

Dataset = tf.data.Dataset
FOLDER = Path(__file__).resolve().parents[3] / "tests/samples/0.1.0-random"
SEEDINGS = {"none": (None, None), "own": (None, 3), "global": (5, None), "both": (5, 3)}


def write_inputs():
    for number in range(5):
        Path(f"lines-{number}").write_text("".join(f"{12 * number + i}\n" for i in range(12)))


def numbers(names):
    return tf.data.TextLineDataset(names).map(lambda line: tf.strings.to_number(line, tf.int64))


def shuffled(seed, **options):
    return Dataset.range(40).shuffle(16, seed, **options)


def draw(seed):
    return tf.random.uniform((), 0, 100, tf.int64, seed)


def twice(dataset, join):
    return join(dataset, dataset)


def zipped(first, second):
    return Dataset.zip((first, second)).map(lambda a, b: 100 * a + b)


def noisy(x, seed):
    rows = tf.map_fn(lambda row: row + draw(seed), tf.stack([x, x]))
    return tf.cond(x % 2 == 0, lambda: draw(seed), lambda: tf.reduce_sum(rows)) + 1000 * x


PIPELINES = {
    "shuffle": shuffled,
    "fixed": lambda seed: shuffled(seed, reshuffle_each_iteration=False).repeat(2),
    "repeat": lambda seed: shuffled(seed).repeat(2).shuffle(8, seed).repeat(2),
    "zip": lambda seed: twice(shuffled(seed), zipped),
    "zip_two": lambda seed: zipped(shuffled(seed).repeat(), shuffled(seed)),
    "concatenate": lambda seed: twice(shuffled(seed), Dataset.concatenate),
    "interleave": lambda seed: Dataset.range(4).interleave(
        lambda i: Dataset.range(20 * i, 20 * i + 20).shuffle(9, seed), 2
    ),
    "fixed_inside": lambda seed: Dataset.range(2).flat_map(
        lambda _: shuffled(seed, reshuffle_each_iteration=False)
    ),
    "list_files": lambda seed: Dataset.list_files("lines-*", seed=seed).interleave(numbers, 2),
    "sample": lambda seed: Dataset.sample_from_datasets(
        [shuffled(seed), Dataset.range(100, 130), Dataset.random(seed).take(9)], seed=seed
    ),
    "shard": lambda seed: shuffled(seed).shard(2, 1).repeat(3),
    "map": lambda seed: Dataset.range(30).map(lambda x: noisy(x, seed)).shuffle(7, seed).repeat(2),
    "filter": lambda seed: Dataset.range(50).filter(lambda _: draw(seed) < 70).repeat(2),
    "cache": lambda seed: shuffled(seed).cache().shuffle(8, seed).repeat(2),
    "file_cache": lambda seed: shuffled(seed).cache("kept").shuffle(8, seed).repeat(2),
}


def build(name, seeding):
    global_seed, seed = SEEDINGS[seeding]
    tf.random.set_seed(global_seed)
    try:
        return PIPELINES[name](seed)
    finally:
        tf.random.set_seed(None)


def read(iterator, count=None):
    return [int(x) for x in itertools.islice(iterator, count)]


def cached(seed):
    return numbers(Dataset.list_files("lines-*", seed=seed)).shuffle(20, seed).cache("numbers")


def generated():
    return Dataset.from_generator(lambda: range(7), tf.int64, ()).cache("generated")


def totals(state, batch):
    """Sums the ids in a way that depends on their order."""
    return {"total": (state["total"] * 3 + batch.sum().astype("int32")) % 10007}, None


FIRST_TOTAL = {"total": np.int32(0)}


def run_step(command, steps):
    subprocess.run(
        [command, "run", "step", f"--steps={steps}", "--state=checkpoint"],
        check=True,
        capture_output=True,
    )
    return int(stoker.load_state("checkpoint", FIRST_TOTAL)["total"])


def write_all(command):
    """Each state is from the second pass over its dataset, past the middle."""
    write_inputs()
    expected = {}
    for name, seeding in itertools.product(PIPELINES, SEEDINGS):
        dataset = build(name, seeding)
        place = len(read(dataset)) * 5 // 9
        iterator = iter(dataset)
        read(iterator, place)
        expected[f"{name} {seeding}"] = [iterator.get_state().hex(), read(iterator)]
    for seeding in SEEDINGS:
        with stoker.InfeedQueue(build("repeat", seeding)) as infeed:
            for _ in range(100):
                infeed.dequeue()
            state = infeed.get_state().hex()
            expected[f"infeed {seeding}"] = [state, [int(infeed.dequeue()) for _ in range(60)]]
    for seed in (None, 3):
        expected[f"cached {seed}"] = read(cached(seed))
    expected["generated"] = read(generated())
    stoker.save_step(
        "step", totals, FIRST_TOTAL, build("list_files", "none").shuffle(9).batch(4, True)
    )
    run_step(command, 22)
    shutil.copy("checkpoint", "middle")
    expected["step"] = run_step(command, 30)
    os.replace("middle", "checkpoint")
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items())
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    shutil.copytree(".", FOLDER, ignore=shutil.ignore_patterns("lines-?", ".*"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        write_all(sys.argv[1])
