"""A cache or a state is never used for other data."""

import functools
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    tf.random.set_seed(None)


def read(dataset):
    return list(dataset.as_numpy_iterator())


READERS = {
    "named": lambda: tf.data.TextLineDataset("f0"),
    "listed": lambda: Dataset.list_files("f?").interleave(tf.data.TextLineDataset),
    "computed": lambda: Dataset.from_tensors("0").flat_map(
        lambda n: tf.data.TextLineDataset(tf.strings.join(["f", n]))
    ),
    "read_file": lambda: Dataset.from_tensors("f0").map(tf.io.read_file),
    "in_memory": lambda: tf.data.TextLineDataset("f0").cache(),
    "nested": lambda: tf.data.TextLineDataset("f0").cache("inner"),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_cache_follows_its_files_and_outlives_them(reader):
    for text in (b"old", b"new", b"longer"):
        Path("f0").write_bytes(text)
        os.utime("f0", (1, 1))
        read(READERS[reader]())
        dataset = READERS[reader]().cache("c")
        assert read(dataset) == [text]
    [file] = Path().glob("c-*")
    written = file.read_bytes()
    assert read(dataset) == [b"longer"]
    os.remove("f0")
    assert read(dataset) == [b"longer"]
    assert file.read_bytes() == written


def test_a_cache_notices_a_change_anywhere_by_the_time():
    dataset = tf.data.TextLineDataset("f").cache("c")
    for time, line in enumerate([b"a", b"b"]):
        Path("f").write_bytes(b"x" * 9000 + b"\n" + line + b"\n" + b"x" * 90_000)
        os.utime("f", (time, time))
        assert read(dataset)[1] == line


SCALE = 1


def count_from(first):
    return [first]


def scaled_by_global():
    return [SCALE]


class Counter:
    def __init__(self, first):
        self.options, self.lock = {"first": np.array([first])}, threading.Lock()

    def __call__(self):
        return self.options["first"]


def with_global(k):
    globals()["SCALE"] = k
    return lambda: scaled_by_global()


def generated(function):
    return Dataset.from_generator(function, tf.int64, ())


def seeded(k):
    tf.random.set_seed(k)
    return Dataset.range(99).shuffle(99).take(5)


VARIANTS = {
    "partial": lambda k: generated(functools.partial(count_from, k)),
    "closure": lambda k: generated(lambda: [k]),
    "default": lambda k: generated(lambda first=k: [first]),
    "object": lambda k: generated(Counter(k)),
    "method": lambda k: generated(Counter(k).__call__),
    "global": lambda k: generated(with_global(k)),
    "numpy_function": lambda k: Dataset.range(1).map(
        lambda x: tf.numpy_function(lambda v: v + k, [x], tf.int64)
    ),
    "global_seed": seeded,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_what_a_function_reads_and_the_global_seed_count(name):
    build = VARIANTS[name]
    for k in (1, 2, 1):
        assert read(build(k).cache("c")) == read(build(k))
    assert len(list(Path().glob("c-*"))) == 2
    state = iter(build(1)).get_state()
    iter(build(1)).set_state(state)
    with pytest.raises(errors.FailedPreconditionError, match="different pipeline"):
        iter(build(2)).set_state(state)


def test_a_random_generator_of_numpys_renews_a_cache_but_keeps_a_state():
    def build(seed):
        rng = np.random.default_rng(seed)
        return generated(lambda: rng.integers(0, 1000, 5))

    for seed in (1, 2):
        assert read(build(seed).cache("c")) == read(build(seed))
    assert len(list(Path().glob("c-*"))) == 1
    iter(build(None)).set_state(iter(build(None)).get_state())


@pytest.mark.parametrize("cache", [False, True])
def test_a_state_goes_on_in_a_copy_of_its_files_but_not_in_others(cache, monkeypatch):
    def start():
        lines = Dataset.list_files("f?", seed=1).interleave(tf.data.TextLineDataset)
        return (lines.cache("c") if cache else lines).as_numpy_iterator()

    os.mkdir("here")
    monkeypatch.chdir("here")
    for name in ("f0", "f1"):
        Path(name).write_text("".join(f"{name} {i}\n" for i in range(9)))
    iterator = start()
    next(iterator)
    state, rest = iterator.get_state(), list(iterator)
    monkeypatch.chdir(shutil.copytree(".", "../there", copy_function=shutil.copy))
    resumed = start()
    resumed.set_state(state)
    assert list(resumed) == rest
    Path("f1").write_text(Path("f1").read_text().replace("f1", "f2"))
    with pytest.raises(errors.FailedPreconditionError, match="f1 has changed"):
        start().set_state(state)
