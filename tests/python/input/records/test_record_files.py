import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from public_records import ENTRIES, PUBLIC

import stoker.tf as tf
from stoker import errors


def outcomes(dataset):
    iterator, seen = iter(dataset), []
    while True:
        try:
            seen.append(next(iterator))
        except errors.OpError as error:
            seen.append(error)
        except StopIteration:
            return seen


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_public_files_give_the_manifests_values(entry):
    path = PUBLIC / entry["file"]
    records = list(tf.data.TFRecordDataset(path))
    assert len(records) == entry["record_count"]
    assert hashlib.sha256(b"".join(records)).hexdigest() == entry["payload_sha256"]
    types = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}
    for key, facts in entry.get("features", {}).items():
        fixed = facts["min_length"] == facts["max_length"] > 0
        if not fixed or facts["records_present"] < len(records):
            continue
        spec = {key: tf.io.FixedLenFeature([facts["max_length"]], types[facts["kind"]])}
        values = tf.io.parse_example(records, spec)[key].ravel().tolist()
        if facts["kind"] == "bytes":
            assert sum(map(len, values)) == facts["total_bytes"]
        else:
            assert sum(filter(np.isfinite, values)) == pytest.approx(facts["sum"])


@pytest.mark.parametrize("buffer_size", [None, 1, 100])
def test_files_are_byte_for_byte_tensorflows(tensorflow, write_records, tmp_path, buffer_size):
    rng = np.random.default_rng(0)
    records = [rng.bytes(n) for n in [0, 1, 700_000, 0, *rng.integers(0, 300, 3000), 262_128]]
    with tensorflow.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for record in records:
            writer.write(record)
    assert Path(write_records(records)).read_bytes() == (tmp_path / "theirs").read_bytes()
    assert list(tf.data.TFRecordDataset(tmp_path / "theirs", buffer_size=buffer_size)) == records


def test_every_cut_and_flipped_byte_is_reported_with_its_place(write_records):
    records = [b"aaaa", b"bbbb", b"cccc"]
    path = Path(write_records(records))
    whole = path.read_bytes()
    for at in range(len(whole)):
        number, within = divmod(at, 20)
        flipped = whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]
        for content, rest in ((flipped, within >= 12), (whole[:at], False)):
            path.write_bytes(content)
            seen = outcomes(tf.data.TFRecordDataset(path))
            if len(content) % 20 or content is flipped:
                error = seen.pop(number)
                assert isinstance(error, errors.DataLossError)
                assert f"{path}: record {number} at byte {number * 20}: " in error.message
            assert seen == records[:number] + (records[number + 1 :] if rest else [])


def test_a_large_first_record_is_read_or_found_to_be_cut_short(write_records):
    record = np.arange(3 << 20, dtype=np.int32).tobytes()
    path = write_records([record, b"next"])
    assert list(tf.data.TFRecordDataset(path)) == [record, b"next"]
    for size in (5 << 20, 100):
        os.truncate(path, size)
        with pytest.raises(errors.DataLossError, match=f"ends after {size} of the record's"):
            list(tf.data.TFRecordDataset(path))


def test_files_that_cannot_be_read(write_records, tmp_path):
    (tmp_path / "table.csv").write_text("name,age\nfirst,1\n")
    names = [tmp_path / "table.csv", tmp_path / "absent", tmp_path, write_records([b"12345"])]
    table, absent, folder, large = outcomes(tf.data.TFRecordDataset(names, max_record_bytes=4))
    assert "not a TFRecord file" in table.message
    assert isinstance(absent, errors.NotFoundError)
    assert "absent" in absent.message
    assert isinstance(folder, errors.FailedPreconditionError)
    assert "5 bytes, and max_record_bytes is 4" in large.message


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    writer = tf.io.TFRecordWriter(tmp_path / "out")
    writer.write(bytes(1 << 20))
    with pytest.raises(errors.InvalidArgumentError, match="no files match"):
        tf.data.Dataset.list_files(tmp_path / "*")
    writer.close()
    assert os.listdir(tmp_path) == ["out"]
    with pytest.raises(errors.FailedPreconditionError):
        writer.write(b"late")


def test_written_examples_parse_in_tensorflow(tensorflow, tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "floats": rng.random((50, 3, 40), "f")[:, ::-1],
        "ints": np.array([[-1, -(2**63), 2**63 - 1, i] for i in range(50)]),
        "text": [b"\0" * i for i in range(50)],
        "pixels": tf.io.Raw(rng.integers(0, 999, (50, 9, 9), np.uint16)),
    }
    paths = tf.io.write_examples(tmp_path / "set", columns, shards=3)
    assert paths[2] == f"{tmp_path}/set-00002-of-00003"
    fixed = tensorflow.io.FixedLenFeature
    spec = {"floats": fixed((3, 40), "float32"), "ints": fixed([4], "int64")}
    spec |= dict.fromkeys(["text", "pixels"], fixed((), "string"))
    read = tensorflow.io.parse_example(list(tensorflow.data.TFRecordDataset(paths)), spec)
    np.testing.assert_array_equal(read["floats"], columns["floats"])
    np.testing.assert_array_equal(read["ints"], columns["ints"])
    assert read["text"].numpy().tolist() == columns["text"]
    assert b"".join(read["pixels"].numpy()) == columns["pixels"].array.tobytes()


@pytest.mark.parametrize("pattern", ["*", "?", "[!a]", "*/*", "[a1]*"])
def test_list_files_matches_tensorflow(tensorflow, tmp_path, pattern):
    (tmp_path / "sub").mkdir()
    for name in ["10", "2", "C", "a", ".hidden", "sub/x"]:
        (tmp_path / name).touch()
    ours, theirs = (
        list(module.data.Dataset.list_files(f"{tmp_path}/{pattern}", False).as_numpy_iterator())
        for module in (tf, tensorflow)
    )
    assert ours == theirs


def test_matches_are_spelt_as_in_tensorflow(tensorflow, tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    for name in ["a1", "sub/b"]:
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    for pattern in ["a*", "./a*", "a1", "*/b", "sub/*", "sub/../a?", f"file://{tmp_path}/a*"]:
        assert tf.io.gfile.glob(pattern) == tensorflow.io.gfile.glob(pattern)
        names = tf.data.Dataset.list_files(pattern).as_numpy_iterator()
        assert list(map(bytes.decode, names)) == tensorflow.io.gfile.glob(pattern)


def test_a_file_may_grow_while_it_is_read_but_not_change(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"a" * (2 << 20))
    with tf.io.gfile.GFile(path, "rb") as growing, tf.io.gfile.GFile(path, "rb") as changing:
        assert growing.read(1) == changing.read(1) == b"a"
        with path.open("ab") as file:
            file.write(b"more")
        assert growing.read().endswith(b"amore")
        path.write_bytes(b"b" * (3 << 20))
        with pytest.raises(errors.FailedPreconditionError, match="overwritten while it was read"):
            changing.read()
