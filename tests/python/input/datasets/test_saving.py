import collections
import itertools
import os

import numpy as np
import pytest

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset
Pair = collections.namedtuple("Pair", "word row")


def varied(tf):
    def element(n):
        pair = Pair(tf.strings.as_string(n), tf.fill([n % 3, 2], tf.cast(n, tf.float16)))
        return n, {"pair": pair, "odd": n % 2 == 1, "words": tf.fill([n % 2], "ab")}

    return tf.data.Dataset.range(41).map(element)


def plain(dataset):
    return [repr(tf.nest.flatten(element)) for element in dataset.as_numpy_iterator()]


def outline(spec):
    return [(leaf.dtype.name, leaf.shape.as_list()) for leaf in tf.nest.flatten(spec)]


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_each_loads_what_the_other_saved(tensorflow, tmp_path, compression):
    for saver, loader in [(tf, tensorflow), (tensorflow, tf), (tf, tf)]:
        folder = str(tmp_path / ("by [us]" if loader is saver else saver.__name__))
        varied(saver).save(folder, compression, lambda n, rest: n % 2)
        loaded = loader.data.Dataset.load(folder, compression=compression)
        assert plain(loaded) == plain(varied(tf))
        assert len(loaded) == 41
        assert outline(loaded.element_spec) == outline(varied(saver).element_spec)
        assert loaded.element_spec[1]["pair"]._fields == Pair._fields


def test_serialize_tensor_in_a_map_gives_tensorflows_bytes(tensorflow):
    for value in [np.float32(2), np.ones((200, 0, 3), "i2"), np.eye(130) > 0, [[b"", b"\0a"]]]:
        (found,) = Dataset.from_tensors(value).map(tf.io.serialize_tensor).as_numpy_iterator()
        assert found == tensorflow.io.serialize_tensor(value).numpy()


def test_a_loaded_dataset_resumes_explains_and_takes_a_reader(tmp_path):
    Dataset.range(3000).save(tmp_path, shard_func=lambda n: n % 20)
    iterator, resumed = iter(Dataset.load(tmp_path)), iter(Dataset.load(tmp_path))
    assert list(itertools.islice(iterator, 1234)) == list(range(1234))
    resumed.set_state(iterator.get_state())
    assert list(resumed) == list(range(1234, 3000))
    assert Dataset.load(tmp_path).explain().stages[-1].name == "load"
    second = Dataset.load(
        tmp_path, reader_func=lambda all: all.skip(1).take(1).flat_map(lambda x: x)
    )
    assert list(second) == list(range(1, 3000, 20))
    Dataset.range(0).save(tmp_path)
    assert list(Dataset.load(tmp_path, tf.TensorSpec((), tf.int64))) == []


def test_a_failed_save_leaves_the_older_one(tmp_path):
    Dataset.range(5).save(tmp_path)
    with pytest.raises(errors.InvalidArgumentError):
        Dataset.from_tensor_slices(["1", "x"]).map(tf.strings.to_number).save(tmp_path)
    for dataset, arguments, cause in [
        (Dataset.range(5).repeat(), [], "no end"),
        (Dataset.range(5).window(2), [], "dense tensors"),
        (Dataset.range(5), ["SNAPPY"], "SNAPPY"),
        (Dataset.range(5), [None, lambda n: -n], "none negative"),
    ]:
        with pytest.raises((ValueError, TypeError, errors.UnimplementedError), match=cause):
            dataset.save(tmp_path, *arguments)
    assert list(Dataset.load(tmp_path)) == list(range(5))
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 3


def test_a_damaged_folder_is_named(tmp_path):
    with pytest.raises(errors.NotFoundError, match="holds no saved dataset"):
        Dataset.load(tmp_path)
    varied(tf).save(tmp_path, shard_func=lambda n, rest: n % 2)
    for path in (tmp_path / "dataset_spec.pb", tmp_path / "snapshot.metadata"):
        whole = path.read_bytes()
        for size in range(0, len(whole), 3):
            path.write_bytes(whole[:size])
            with pytest.raises(errors.DataLossError, match=path.name):
                Dataset.load(tmp_path)
        path.write_bytes(whole)
    os.remove(next(tmp_path.rglob("*.snapshot")))
    with pytest.raises(errors.FailedPreconditionError, match="not those that were saved"):
        list(Dataset.load(tmp_path))


def test_a_snapshot_is_served_from_its_folder_and_resumes(tmp_path):
    def build(**options):
        return Dataset.range(500).shuffle(500).snapshot(tmp_path / "new", **options)

    first = list(build())
    assert list(build(reader_func=lambda all: all.shuffle(2).interleave(lambda x: x))) == first
    iterator, resumed = iter(build()), iter(build())
    list(itertools.islice(iterator, 123))
    resumed.set_state(iterator.get_state())
    assert list(resumed) == first[123:]
    assert build().explain().stages[-1].name == "snapshot"
    with pytest.warns(UserWarning, match="uncompressed"):
        build(compression="GZIP")
    with pytest.raises(errors.UnimplementedError, match="save and load"):
        build(shard_func=lambda n: n)
