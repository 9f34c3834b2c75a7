import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset
RECORDS = [b"%d" % i * (i % 50) for i in range(30_000)]


@pytest.fixture(params=["memory", "file"])
def filename(request, tmp_path):
    return tmp_path / "cache" if request.param == "file" else ""


def test_later_passes_need_no_source(write_records, filename):
    path = write_records(RECORDS)
    dataset = tf.data.TFRecordDataset(path).shuffle(100).enumerate().cache(filename)
    first = list(dataset)
    os.remove(path)
    assert sorted(record for _, record in first) == sorted(RECORDS)
    assert list(dataset.repeat(2)) == first * 2


def test_passes_may_overlap_or_stop_early(write_records, filename):
    dataset = tf.data.TFRecordDataset(write_records(RECORDS)).cache(filename)
    assert list(dataset.take(5)) == RECORDS[:5]
    assert list(zip(dataset, dataset, strict=True)) == list(zip(RECORDS, RECORDS, strict=True))
    assert list(dataset) == RECORDS


def test_a_prefix_is_kept_in_memory(write_records):
    paths = [write_records(RECORDS), write_records(RECORDS)]
    dataset = tf.data.TFRecordDataset(paths).cache()
    assert len(list(dataset.take(40_000))) == 40_000
    os.remove(paths[0])
    assert list(dataset) == RECORDS * 2


def test_two_passes_of_a_generator_are_never_spliced(filename):
    passes = itertools.count()
    spec = tf.TensorSpec((), tf.int64)
    dataset = Dataset.from_generator(lambda: [next(passes)] * 3000, output_signature=spec)
    dataset = dataset.cache(filename)
    list(dataset.take(1))
    whole = list(dataset)
    assert whole == [whole[0]] * 3000 == list(dataset)


def test_changing_an_element_does_not_change_the_cache(filename):
    dataset = Dataset.range(64).batch(8).cache(filename)
    for _ in range(3):
        for number, batch in enumerate(dataset):
            assert batch[0] == 8 * number
            if batch.flags.writeable:
                batch[:] = -1


def test_a_failure_is_not_cached(write_records, tmp_path, filename):
    late = tmp_path / "late"
    dataset = tf.data.TFRecordDataset([write_records([b"a"]), str(late)]).cache(filename)
    assert list(dataset.ignore_errors()) == [b"a"]
    os.rename(write_records([b"b"]), late)
    assert list(dataset) == [b"a", b"b"]


def test_a_file_keeps_uneven_shapes_and_every_type(tmp_path):
    types = [np.bool_, np.uint8, np.float16, np.complex128]
    rows = [(*(np.ones((n // 2, 2), t) for t in types), [b"s" * n] * (n % 3)) for n in range(9)]
    spec = (*(tf.TensorSpec((None, 2), t) for t in types), tf.TensorSpec((None,), tf.string))
    dataset = Dataset.from_generator(lambda: rows, output_signature=spec).cache(tmp_path / "c")
    expected = list(dataset)
    rows.clear()
    assert len(expected) == 9
    np.testing.assert_equal(list(dataset), expected)


def test_a_file_serves_only_its_own_pipeline(tmp_path):
    for count in (3, 4, 3):
        assert list(Dataset.range(count).cache(tmp_path / "c")) == list(range(count))
    assert len(list(tmp_path.glob("c-*.stoker-cache"))) == 2


def test_a_damaged_file_is_reported_or_rebuilt(tmp_path):
    dataset = Dataset.range(5000).cache(tmp_path / "c")
    list(dataset)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    for damaged in (whole[:-24], whole[:9000], whole[:9000] + b"!" + whole[9001:]):
        file.write_bytes(damaged)
        with pytest.raises(errors.DataLossError, match="delete it"):
            list(dataset)
    file.write_bytes(whole[:20])
    assert list(dataset) == list(dataset) == list(range(5000))


def test_a_killed_writer_leaves_no_cache(tmp_path):
    script = f"""if True:
        import os, stoker.data
        for value in stoker.data.Dataset.range(10**6).cache({str(tmp_path / "c")!r}):
            if value == 300_000:
                os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert not list(tmp_path.glob("c-*"))
    assert sum(map(len, Dataset.range(10**6).cache(tmp_path / "c").batch(10**5))) == 10**6


def test_python_functions_are_told_apart(tmp_path):
    def cached(function):
        dataset = Dataset.range(3).map(lambda x: tf.numpy_function(function, [x], tf.int64))
        return list(dataset.cache(tmp_path / "c"))

    assert cached(lambda x: x + 1) == [1, 2, 3]
    assert cached(lambda x: x * 2) == [0, 2, 4]


def test_long_runs_of_like_elements_among_others_come_back(filename):
    lengths = np.repeat([0, 2, 1], [2500, 1, 1500])
    dataset = Dataset.from_tensors(lengths).unbatch().map(tf.range).cache(filename)
    for _ in range(2):
        assert [len(row) for row in dataset] == lengths.tolist()
