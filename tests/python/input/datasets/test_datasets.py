import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset


def random_pipeline(tf, paths, seed):
    pick = random.Random(seed).choice
    batch_per_file = pick([None, None, 3])

    def read(path):
        records = tf.data.TFRecordDataset(path)
        return records.batch(batch_per_file, True) if batch_per_file else records

    def parse(records):
        spec = {
            "id": tf.io.FixedLenFeature((), tf.int64),
            "raw": tf.io.FixedLenFeature((), tf.string),
        }
        row = tf.io.parse_example(tf.reshape(records, [-1]), spec)
        return tf.reshape(tf.io.decode_raw(row["raw"], tf.int16), [-1, 2]), row

    dataset = tf.data.Dataset.from_tensor_slices(paths)
    dataset = dataset.interleave(read, pick([1, 2, 3, 9]), pick([1, 1, 2, 500]))
    steps = [
        lambda data: data.map(parse, pick([None, 1, -1])),
        lambda data: data.batch(pick([1, 7, 64, 1500]), drop_remainder=True),
        lambda data: data.repeat(pick([1, 2])),
        lambda data: data.prefetch(pick([0, 5, -1])),
        lambda data: data.shuffle(1),
    ]
    random.Random(seed).shuffle(steps)
    for step in steps:
        dataset = step(dataset)
    return dataset.batch(pick([50, 333]))


@pytest.mark.parametrize("seed", range(16))
def test_random_pipelines_match_tensorflow(tensorflow, tmp_path, seed):
    rng, paths = np.random.default_rng(seed), []
    for file, rows in enumerate(rng.permutation([0, 1, 5, 130, 1100, 1500])):
        raw = tf.io.Raw(rng.integers(0, 999, (rows, 4), np.int16))
        columns = {"id": np.arange(rows) + file * 10_000, "raw": raw}
        paths += tf.io.write_examples(tmp_path / str(file), columns)
    ours, theirs = (random_pipeline(module, paths, seed) for module in (tf, tensorflow))
    assert ours.element_spec[0].shape == theirs.element_spec[0].shape.as_list()
    np.testing.assert_equal(list(ours), list(theirs.as_numpy_iterator()))


def test_interleave_takes_structured_arguments(write_records):
    paths = [write_records([b"a0", b"a1"]), write_records([b"b0"])]
    dataset = Dataset.from_tensor_slices((paths, [0, 1]))
    assert list(dataset.interleave(lambda path, _: tf.data.TFRecordDataset(path))) == [
        b"a0",
        b"b0",
        b"a1",
    ]


def test_shuffle_follows_its_seed():
    def shuffled(**options):
        return Dataset.from_tensor_slices(np.arange(3000)).shuffle(100, **options)

    dataset, again = shuffled(seed=1), shuffled(seed=1)
    first, second = list(dataset), list(dataset.prefetch(1))
    assert sorted(first) == sorted(second) == list(range(3000))
    assert first != second
    assert [first, second] == [list(again), list(again)]
    assert max(value - place for place, value in enumerate(first)) == 99
    assert first != list(shuffled(seed=2))
    assert list(shuffled()) != list(shuffled())
    one, two = shuffled(seed=1).repeat(2).batch(3000)
    assert (one != two).any()
    frozen = shuffled(reshuffle_each_iteration=False)
    assert list(frozen.repeat(2)) == list(frozen) * 2


def test_all_permutations_are_equally_likely():
    rows = Dataset.from_tensor_slices([0, 1, 2]).shuffle(3, seed=0).repeat(6000).batch(3)
    _, counts = np.unique(list(rows), axis=0, return_counts=True)
    np.testing.assert_allclose(counts, [1000] * 6, rtol=0.12)


def test_a_large_shuffle_keeps_every_record_intact(write_records):
    records = [b"%07d" % i * 200 for i in range(60_000)]
    assert sorted(tf.data.TFRecordDataset(write_records(records)).shuffle(12_000)) == records


def test_cardinality_and_empty_repeats():
    five = Dataset.from_tensor_slices(np.arange(5))
    assert [len(five.batch(2)), len(five.batch(2, True).repeat(3))] == [3, 6]
    assert five.repeat().cardinality() == tf.data.INFINITE_CARDINALITY
    assert list(five.batch(6, True).repeat()) == list(five.repeat(0)) == []
    for make in (five.batch, five.shuffle):
        with pytest.raises(errors.InvalidArgumentError, match="must be at least 1"):
            make(0)


def test_batches_outlive_the_iterator_without_a_copy(tmp_path):
    values = np.arange(640_000, dtype="f").reshape(-1, 64)
    spec = {"x": tf.io.FixedLenFeature([64], tf.float32)}
    records = tf.data.TFRecordDataset(tf.io.write_examples(tmp_path / "x", {"x": values}))
    batches = list(records.batch(64).map(lambda rows: tf.io.parse_example(rows, spec)["x"]))
    assert all(batch.flags.writeable and not batch.flags.owndata for batch in batches)
    np.testing.assert_array_equal(np.concatenate(batches), values)
    assert not next(iter(Dataset.from_tensor_slices(values))).flags.writeable


def test_threads_may_share_an_iterator():
    iterator = iter(Dataset.from_tensor_slices(np.arange(20_000)).shuffle(9))
    with ThreadPoolExecutor(3) as threads:
        parts = list(threads.map(list, [iterator] * 3))
    assert sorted(value for part in parts for value in part) == list(range(20_000))


def test_ctrl_c_interrupts_a_wait_and_loses_nothing(run_python, write_records, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    script = f"""
        import os, pathlib, signal, sys, threading, stoker.data
        iterator = iter(stoker.data.TFRecordDataset("pipe"))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            next(iterator)
        except KeyboardInterrupt:
            pathlib.Path("pipe").write_bytes(pathlib.Path({write_records([b"late"])!r}).read_bytes())
            print(list(iterator), {{"jax", "keras", "tensorflow"}} & set(sys.modules))
    """
    assert run_python(script) == "[b'late'] set()\n"


def test_a_forked_child_makes_its_own_iterators(run_python, write_records):
    script = f"""
        import os, stoker
        dataset = stoker.data.TFRecordDataset({write_records([b"x"] * 9000)!r})
        inherited = iter(dataset.repeat())
        next(inherited)
        if os.fork() == 0:
            try:
                next(inherited)
            except stoker.errors.FailedPreconditionError:
                print(len(list(dataset)), flush=True)
            del inherited
            os._exit(0)
        os.wait()
        print(next(inherited))
    """
    assert run_python(script) == "9000\nb'x'\n"
