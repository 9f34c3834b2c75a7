"""CSV files give TensorFlow's rows, also as spreadsheets save them."""

import numpy as np
import pytest
from twins import assert_same, plain

import stoker.tf

CLEAN = 'id,big,size,note\n1,5,1.5,"a, ""b"""\n2,9000000000,,"two\n\nlines"\n3,NA,2,é\n'
SAVED = "\ufeff" + CLEAN.replace("\n2,", "\n\n2,").replace("\n", "\r\n") + "\r\n"


def readings(tf, path):
    experimental = tf.data.experimental
    return [
        experimental.CsvDataset([path] * 2, [tf.int32, "", 0.5, ""], header=True),
        experimental.CsvDataset(path, ["", ""], buffer_size=7, exclude_cols=[1, 2]),
        experimental.make_csv_dataset(
            path, 2, label_name="id", na_value="NA", num_epochs=2, shuffle=False
        ),
        experimental.make_csv_dataset(path, 4, select_columns=["note", 0], shuffle=False).take(2),
    ]


@pytest.mark.parametrize("text", [CLEAN, SAVED])
def test_gives_tensorflows_rows(tensorflow, tmp_path, text):
    (tmp_path / "saved").write_bytes(text.encode())
    (tmp_path / "clean").write_bytes(CLEAN.encode())
    ours, theirs = (
        readings(stoker.tf, f"{tmp_path}/saved"),
        readings(tensorflow, f"{tmp_path}/clean"),
    )
    assert_same(plain(list(map(list, ours))), plain(list(map(list, theirs))))


def test_long_quoted_rows_resume(tmp_path):
    notes = [b"x\n" * n for n in np.random.default_rng(0).integers(1, 900, 400)]
    (tmp_path / "a").write_bytes(b"".join(b'%d,"%s"\n' % row for row in enumerate(notes)))
    dataset = stoker.tf.data.experimental.CsvDataset(f"{tmp_path}/a", [0, ""], buffer_size=1000)
    iterator, resumed = dataset.as_numpy_iterator(), dataset.as_numpy_iterator()
    first = [next(iterator) for _ in range(333)]
    resumed.set_state(iterator.get_state())
    assert [*first, *resumed] == list(enumerate(notes))


def test_one_column_keeps_its_blank_lines_and_refuses_more(tmp_path):
    (tmp_path / "a").write_text("1\n\n3\n4,5\n")
    rows = stoker.tf.data.experimental.CsvDataset(f"{tmp_path}/a", [7]).as_numpy_iterator()
    assert [next(rows) for _ in range(3)] == [(1,), (7,), (3,)]
    with pytest.raises(stoker.errors.InvalidArgumentError, match="expected 1 fields, found 2"):
        next(rows)


def test_another_separator_is_named(tmp_path):
    (tmp_path / "a").write_text("x;y\n1;2\n")
    with pytest.raises(ValueError, match="set field_delim=';'"):
        stoker.tf.data.experimental.make_csv_dataset(f"{tmp_path}/a", 1)
    with pytest.raises(stoker.errors.InvalidArgumentError, match=r"record 1.*separated by ';'"):
        list(stoker.tf.data.experimental.CsvDataset(f"{tmp_path}/a", [0, 0], header=True))


def test_batched_features(tensorflow, tmp_path):
    stoker.tf.io.write_examples(
        f"{tmp_path}/set", {"x": np.arange(9), "y": np.arange(9) % 2}, shards=2
    )

    def batches(tf):
        spec = dict.fromkeys("xy", tf.io.FixedLenFeature([], tf.int64))
        return tf.data.experimental.make_batched_features_dataset(
            f"{tmp_path}/set*",
            4,
            spec,
            label_key="y",
            num_epochs=2,
            shuffle=False,
            reader_num_threads=2,
        )

    assert_same(plain(list(batches(stoker.tf))), plain(list(batches(tensorflow))))
