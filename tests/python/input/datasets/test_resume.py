import itertools
import os
import random

import pytest
from random_pipelines import Builder, write_files

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset
SEEDS = int(os.environ.get("STOKER_TEST_SEEDS", "25"))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("records"))


def ids(iterator, count=None):
    return [(int(id), *row.tolist()) for id, row in itertools.islice(iterator, count)]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_pipelines_resume_exactly(paths, tmp_path, seed):
    def build():
        return Builder(tf, paths, seed, True, tmp_path).pipeline().repeat(2).as_numpy_iterator()

    original, stream, states = build(), [], {}
    rng = random.Random(seed)
    while len(stream) not in states:
        states[len(stream)] = original.get_state()
        stream += ids(original, rng.choice([1, 37, 1024, 3000]))
    for place in rng.sample(sorted(states), min(len(states), 4)):
        if rng.random() < 0.3:
            for cache in tmp_path.glob("*.stoker-cache"):
                cache.unlink()
        resumed = build()
        resumed.set_state(states[place])
        start = ids(resumed, rng.choice([0, 1, 1500]))
        again = build()
        again.set_state(resumed.get_state())
        assert start + ids(again) == stream[place:]


def shuffled(paths, size=500):
    records = Dataset.list_files(paths).interleave(tf.data.TFRecordDataset, 3)
    return records.shuffle(size).batch(10)


def test_another_process_goes_on_into_later_epochs(paths, run_python):
    dataset = shuffled(paths)
    list(dataset)
    iterator = iter(dataset)
    list(itertools.islice(iterator, 200))
    state = iterator.get_state()
    assert len(state) < 200
    script = f"""
        import stoker.tf as tf
        records = tf.data.Dataset.list_files({paths!r}).interleave(tf.data.TFRecordDataset, 3)
        dataset = records.shuffle(500).batch(10)
        iterator = iter(dataset)
        iterator.set_state({state!r})
        print([batch.tolist() for batch in (*iterator, *dataset)])
    """
    assert run_python(script) == f"{[batch.tolist() for batch in (*iterator, *dataset)]}\n"


def test_resuming_rereads_little(paths):
    def build():
        records = Dataset.list_files(paths).repeat().interleave(tf.data.TFRecordDataset, 3)
        return iter(records.shuffle(500).map(lambda record: record).batch(1000).prefetch(1))

    original, resumed = build(), build()
    next(itertools.islice(original, 1000, None))
    resumed.set_state(original.get_state())
    assert next(resumed).tolist() == next(original).tolist()
    read = {stage.name: stage.elements for stage in resumed.explain().stages}["TFRecordDataset"]
    assert read < 100_000


def test_failures_keep_their_places(write_records):
    path = write_records([b"%04d" % i for i in range(3000)])
    with open(path, "r+b") as file:
        for record in (5, 1500, 1501):
            file.seek(record * 20 + 13)
            file.write(b"!")

    def rest(iterator, count):
        for _ in range(count):
            try:
                yield next(iterator, None)
            except errors.DataLossError as error:
                yield str(error)

    dataset = tf.data.TFRecordDataset([path, path]).shuffle(50)
    iterator = iter(dataset)
    for count in (1, 1450, 2, 1, 1600):
        list(rest(iterator, count))
        state, resumed = iterator.get_state(), iter(dataset)
        resumed.set_state(state)
        assert list(rest(resumed, 6000)) == list(rest(iterator, 6000))
        iterator.set_state(state)


def test_a_wrong_state_is_refused_and_loses_nothing(paths):
    iterator = iter(Dataset.range(9).map(lambda x: x + 1))
    next(iterator)
    state = iterator.get_state()
    others = Dataset.range(9).map(lambda x: x + 2), Dataset.range(8).map(lambda x: x + 1)
    for other in others:
        with pytest.raises(errors.FailedPreconditionError, match="different pipeline"):
            iterator.set_state(iter(other).get_state())
    for index in range(len(state)):
        flipped = state[:index] + bytes([state[index] ^ 4]) + state[index + 1 :]
        for bad in (state[:index], flipped):
            with pytest.raises((errors.DataLossError, errors.InvalidArgumentError)):
                iterator.set_state(bad)
    assert next(iterator) == 2
    tuned = iter(Dataset.range(9).map(lambda y: y + 1, num_parallel_calls=3, name="other"))
    tuned.set_state(state)
    assert next(tuned) == 2


@pytest.mark.parametrize("spoil", [os.remove, lambda path: os.truncate(path, 200)])
@pytest.mark.parametrize("place", [700, 5000])
def test_resuming_on_lost_data_is_an_error(write_records, spoil, place):
    path = write_records([b"%04d" % i for i in range(9000)])
    iterator = iter(tf.data.TFRecordDataset(path).ignore_errors())
    next(itertools.islice(iterator, place, None))
    spoil(path)
    iterator.set_state(iterator.get_state())
    with pytest.raises(errors.OpError, match="cannot resume"):
        next(iterator)


def test_a_file_that_went_missing_while_in_the_buffer_is_an_error(write_records):
    paths = [write_records([b"x"] * 100) for _ in range(9)]
    iterator = iter(tf.data.TFRecordDataset(paths).shuffle(500))
    next(itertools.islice(iterator, 50, None))
    os.remove(paths[2])
    iterator.set_state(iterator.get_state())
    with pytest.raises(errors.NotFoundError, match=r"cannot resume.*part-2"):
        next(iterator)


def test_random_operations_resume_exactly():
    def build():
        noisy = Dataset.range(5000).map(lambda x: tf.random.uniform(()) + tf.cast(x, tf.float32))
        return iter(noisy.shuffle(300).repeat(2))

    original, resumed = build(), build()
    next(itertools.islice(original, 7777, None))
    resumed.set_state(original.get_state())
    assert list(resumed) == list(original)


def as_if_from_another_release(state):
    """Changes the third number after the version, which is the fingerprint's origin."""
    body = bytearray(state[:-4])
    last_bytes = [at for at in range(5, len(body)) if body[at] < 0x80]
    body[last_bytes[1] + 1] ^= 1
    crc = 0xFFFFFFFF
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return bytes(body) + (crc ^ 0xFFFFFFFF).to_bytes(4, "little")


def test_another_release_or_cpu_may_have_traced_the_functions_otherwise():
    def build(function, generator, seed=1):
        numbers = Dataset.from_generator(generator, tf.int64, ())
        return iter(numbers.map(function).shuffle(5, seed))

    def numbers():
        return range(20)

    original = build(lambda x: x * 2, numbers)
    next(original)
    state, rest = original.get_state(), list(original)
    for alike in (build(lambda x: x + x, numbers), build(lambda x: x * 2, lambda: range(20))):
        with pytest.raises(errors.FailedPreconditionError, match="different pipeline"):
            alike.set_state(state)
        alike.set_state(as_if_from_another_release(state))
        assert list(alike) == rest
    with pytest.raises(errors.FailedPreconditionError, match="different pipeline"):
        build(lambda x: x * 2, numbers, seed=2).set_state(as_if_from_another_release(state))
