"""Which random streams are equal and which independent. TensorFlow is the oracle."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset
SEEDS = int(os.environ.get("STOKER_TEST_SEEDS", "20"))
N = 16


@pytest.fixture(autouse=True)
def no_global_seed():
    yield
    tf.random.set_seed(None)


def values(dataset):
    return [int(x) for x in dataset.as_numpy_iterator()]


def pattern(streams):
    """A letter for each stream; equal ones have the same."""
    seen = {}
    return "".join(seen.setdefault(tuple(stream), chr(97 + len(seen))) for stream in streams)


def passes(dataset):
    return np.reshape(values(dataset), (-1, N)).tolist()


def draw(tf, seed):
    return tf.random.uniform((), 0, 2**30, tf.int64, seed)


SOURCES = {
    "shuffle": lambda tf, seed: tf.data.Dataset.range(N).shuffle(N, seed),
    "fixed": lambda tf, seed: tf.data.Dataset.range(N).shuffle(N, seed, False),
    "map": lambda tf, seed: tf.data.Dataset.range(N).map(lambda _: draw(tf, seed)),
    "random": lambda tf, seed: tf.data.Dataset.random(seed).take(N),
    "rerandom": lambda tf, seed: tf.data.Dataset.random(seed, True).take(N),
}


class Program:
    """Builds the same random pipelines with either library. Each gives whole passes of sources."""

    def __init__(self, tf, seed):
        self.tf, self.rng = tf, random.Random(seed)
        self.global_seed = self.rng.choice([None, 7])
        self.kinds = self.rng.sample(sorted(SOURCES), 2)
        tf.random.set_seed(self.global_seed)
        self.shared = [self.maker(0)() for _ in range(2)]

    def maker(self, depth, looped=False):
        """Its choices are made now, since a library may trace a function more than once."""
        tf, rng = self.tf, self.rng
        step = rng.choice(["shared", "repeat", "concatenate", "flat_map", "skip"]) if depth else ""
        if not step:
            kind, seed = rng.choice(self.kinds), rng.choice([None, 1, 1, 2])
            if kind == "map" and self.global_seed is not None:
                seed = seed or 3  # the exception, which has its own test
            if kind in ("shuffle", "rerandom") and seed is None and self.global_seed:
                seed = rng.choice([None, 3])
            return lambda: SOURCES[kind](tf, seed)
        if step == "shared":
            # Uses of one dataset within a loop take their turns in another order than TensorFlow's.
            if looped == "again":
                return self.maker(0)
            chosen = rng.choice(self.shared)
            return lambda: chosen
        first = self.maker(depth - 1, looped or step in ("repeat", "flat_map"))
        if step == "concatenate":
            second = self.maker(depth - 1, looped and "again")
            return lambda: first().concatenate(second())
        if step == "flat_map":
            return lambda: tf.data.Dataset.range(2).flat_map(lambda _: first())
        return lambda: first().repeat(2) if step == "repeat" else first().skip(0)

    def streams(self):
        found = []
        for _ in range(2):
            makers = [self.maker(self.rng.randint(0, 2)) for _ in range(2)]
            datasets = [make() for make in makers]
            zipped = self.tf.data.Dataset.zip(tuple(self.rng.choices(self.shared, k=2)))
            for dataset in self.rng.choices(datasets, k=3):
                found += passes(dataset)
            found += np.transpose(list(zipped.as_numpy_iterator())).tolist()
        return found


@pytest.mark.filterwarnings("ignore:Seed .* from outer graph")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_pipelines_have_tensorflows_relations(seed):
    import tensorflow

    try:
        wanted = pattern(Program(tensorflow, seed).streams())
    finally:
        tensorflow.random.set_seed(None)
    assert pattern(Program(tf, seed).streams()) == wanted


@pytest.mark.parametrize("global_seed", [None, 7])
@pytest.mark.parametrize("seed", [None, 1])
def test_calls_outside_datasets_have_tensorflows_relations(global_seed, seed):
    import tensorflow

    def calls(tf):
        found = []
        for before in (list, lambda: tf.random.normal((), seed=seed), lambda: draw(tf, 5)):
            tf.random.set_seed(global_seed)
            before()
            found += [[int(draw(tf, seed))] for _ in range(2)]
            found += [tf.random.shuffle(tf.range(N), seed).numpy().tolist() for _ in range(2)]
        tf.random.set_seed(None)
        return pattern(found)

    assert calls(tf) == calls(tensorflow)


def test_under_a_global_seed_a_map_draws_afresh_in_each_epoch_and_stays_paired():
    def epochs():
        tf.random.set_seed(1)
        images = SOURCES["map"](tf, None)
        masks = Dataset.range(N).map(
            lambda x: (tf.cond(x > 3, lambda: x, lambda: -x), draw(tf, None))[1]
        )
        next(iter(images))
        pairs = Dataset.zip((images, masks))
        return [side for _ in range(2) for side in np.transpose(list(pairs.as_numpy_iterator()))]

    assert pattern(epochs() + epochs()) == "aabbaabb"


def test_each_cache_freezes_a_pass_of_its_own():
    shuffled = SOURCES["shuffle"](tf, None)
    first, second = shuffled.cache(), shuffled.cache()
    assert pattern(map(values, [first, second, shuffled, first, second])) == "abcab"


def test_an_unseeded_sample_differs_between_pipelines():
    mixed = Dataset.sample_from_datasets([Dataset.counter(), Dataset.counter(1000)])
    one = mixed.take(64)
    assert pattern(map(values, [one, one, mixed.take(64)])) == "aab"


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("global_seed", [None, 7])
def test_later_epochs_follow_a_restored_state(kind, global_seed):
    def build():
        tf.random.set_seed(global_seed)
        one = SOURCES[kind](tf, None)
        inner = Dataset.range(2).flat_map(lambda _: SOURCES[kind](tf, None))
        return one.concatenate(one).repeat(2).concatenate(inner).concatenate(one.cache())

    original, restored = build(), build()
    values(original)
    iterator, resumed = iter(original), iter(restored)
    next(iterator)
    resumed.set_state(iterator.get_state())
    assert [*resumed, *restored] == [*iterator, *original]


def test_forked_children_draw_apart_but_keep_splits_and_shards(run_python):
    script = """
        import multiprocessing, stoker.tf as tf
        numbers = tf.data.Dataset.range(32)
        sets = [numbers.shuffle(32), numbers.map(lambda _: tf.random.uniform((), 0, 99, tf.int64))]
        sets += [numbers.shuffle(32, reshuffle_each_iteration=False)]
        shuffled = numbers.shuffle(32)
        def read(index):
            return [list(d.as_numpy_iterator()) for d in (*sets, shuffled.shard(2, index))]
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            a, b = pool.map(read, [0, 1], 1)
        print([x == y for x, y in zip(a[:3], b)], sorted(a[3] + b[3]) == list(range(32)))
    """
    assert run_python(script) == "[False, False, True] True\n"


SHARDING = """
import json, stoker.tf as tf
from stoker import replicas
rank, numbers = replicas.process_index(), tf.data.Dataset.range(60)
part = lambda i: numbers.skip(10 * i).take(10).shuffle(4)
rows = lambda: tf.data.Dataset.range(6).shuffle(6).interleave(part, 2)
halves = [numbers.take(30), numbers.skip(30)]
sets = [numbers.shuffle(60), numbers.shuffle(9, seed=rank).map(lambda x: x + 0)]
sets += [rows(), rows().shuffle(7)]
sets += [tf.data.Dataset.sample_from_datasets(halves), rows().cache().batch(2).unbatch()]
tf.random.set_seed(rank)
sets += [rows()]
if rank == 0:
    [next(iter(dataset)) for dataset in sets]
sets = [replicas.shard(dataset) for dataset in sets]
if rank == 0:
    next(iter(sets[0]))
print(json.dumps([[list(map(int, d)) for d in (d, d, d.repeat(2))] for d in sets]))
"""


def test_replicas_shard_gives_each_element_to_one_process():
    def run(rank):
        launch = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": str(rank)}
        return json.loads(
            subprocess.check_output([sys.executable, "-c", SHARDING], env=os.environ | launch)
        )

    for number, (a, b) in enumerate(zip(run(0), run(1), strict=True)):
        assert sorted(a[0] + b[0]) == sorted(a[1] + b[1]) == list(range(60)), number
        assert sorted(a[2] + b[2]) == sorted(2 * list(range(60))), number
        assert (a[0] != a[1]) == (number not in (4, 5)), number


def test_a_plain_shard_of_an_unseeded_order_is_refused_in_a_job(monkeypatch):
    numbers = Dataset.range(9)
    unseeded = numbers.shuffle(9), numbers.filter(lambda _: draw(tf, None) > 5).batch(2)
    assert len(values(unseeded[0].shard(2, 0))) == 5
    monkeypatch.setenv("WORLD_SIZE", "2")
    for dataset in unseeded:
        with pytest.raises(errors.InvalidArgumentError, match="would overlap"):
            dataset.shard(2, 0)
    for dataset in (numbers.shuffle(9, 1), numbers.map(lambda x: x + draw(tf, None))):
        assert len(values(dataset.shard(2, 0))) == 5


def test_torchs_readers_draw_apart_and_afresh_but_keep_their_fixed_orders(write_records):
    import stoker.torch

    def pipeline(records):
        kinds = ("shuffle", None), ("map", None), ("fixed", None), ("shuffle", 1)
        return Dataset.zip(tuple(SOURCES[kind](tf, seed) for kind, seed in kinds)).batch(N)

    def epochs(rank):
        dataset = stoker.torch.IterableDataset(path, pipeline, rank=rank, world_size=2)
        return [[column.tolist() for column in next(iter(dataset))] for _ in range(2)]

    path = write_records([b""])
    for global_seed in (None, 7):
        found = []
        for rank in (0, 1, 0):
            tf.random.set_seed(global_seed)
            found += epochs(rank)
        shuffles, maps, fixed, seeded = map(pattern, zip(*found, strict=True))
        assert shuffles == maps == ("abcdab" if global_seed else "abcdef")
        assert fixed == ("aabbaa" if global_seed else "aabbcc")
        assert seeded == "ababab"
