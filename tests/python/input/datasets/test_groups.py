"""Windows, groups, buckets and scans give TensorFlow's elements, and resume at any of them."""

import numpy as np
import pytest
from twins import assert_same, plain

import stoker.tf

rng = np.random.default_rng(0)
LENGTHS = rng.integers(0, 12, 60).astype(np.int32)


def sentences(tf):
    def sentence(length):
        return {
            "ids": tf.range(length) + 1,
            "text": tf.as_string(tf.range(length % 3)),
            "n": length,
        }

    return tf.data.Dataset.from_tensor_slices(LENGTHS).map(sentence)


def length(row):
    return row["n"]


def windows(*args, count=23):
    def make(tf):
        pairs = tf.data.Dataset.range(count).map(lambda x: (x, tf.as_string(x)))
        return pairs.window(*args).flat_map(lambda a, b: tf.data.Dataset.zip(a, b).batch(99))

    return make


def packed(tf):
    def pack(ids):
        def step(i, partial, rows):
            one = ids[i][: tf.math.count_nonzero(ids[i], dtype=tf.int32)]
            partial, rows = tf.cond(
                tf.size(partial) + tf.size(one) <= 16,
                lambda: (partial, rows),
                lambda: (
                    partial[:0],
                    rows.write(rows.size(), tf.pad(partial, [[0, 16 - tf.size(partial)]])),
                ),
            )
            return i + 1, tf.concat([partial, one], 0), rows

        rows = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[16])
        shapes = tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape(None)
        start = 0, tf.zeros([0], tf.int32), rows
        return tf.while_loop(lambda i, *_: i < tf.shape(ids)[0], step, start, shapes)[2].stack()

    return sentences(tf).map(lambda row: row["ids"]).padded_batch(13).map(pack).unbatch()


PIPELINES = {
    "buckets": lambda tf: sentences(tf).bucket_by_sequence_length(length, [3, 8], [2, 5, 4]),
    "buckets to their boundaries": lambda tf: sentences(tf).bucket_by_sequence_length(
        length,
        [5, 12],
        [7, 4, 1],
        None,
        {"ids": -1, "text": "?", "n": 0},
        True,
        drop_remainder=True,
    ),
    "groups": lambda tf: sentences(tf).group_by_window(
        lambda row: tf.cast(row["n"] % 4 - 2, tf.int64),
        lambda key, rows: rows.padded_batch(key + 4),
        window_size_func=lambda key: key + 7,
    ),
    "windows": windows(5),
    "sliding windows": windows(4, 1, 1, True),
    "strided windows": windows(3, 2, 3),
    "windows with gaps": windows(2, 5, 2, True),
    "too few for a window": windows(4, 1, 1, True, count=2),
    "rebatch": lambda tf: tf.data.Dataset.range(25).batch(4).rebatch(7),
    "rebatch in turn": lambda tf: tf.data.Dataset.range(25).batch(4).rebatch([1, 5, 3]),
    "ragged_batch": lambda tf: sentences(tf).ragged_batch(7),
    "unique": lambda tf: sentences(tf).map(length).unique(),
    "unique strings": lambda tf: (
        tf.data.Dataset.range(300).map(lambda x: tf.as_string(x * x % 211)).unique()
    ),
    "scan": lambda tf: sentences(tf).scan(
        (tf.zeros([0], tf.int32), ""),
        lambda state, row: (
            (tf.concat([state[0], row["ids"]], 0)[-9:], state[1] + tf.as_string(row["n"])),
            state,
        ),
    ),
    "packing": packed,
}


@pytest.mark.parametrize("name", PIPELINES)
def test_gives_tensorflows_elements(tensorflow, name):
    found, expected = (plain(list(PIPELINES[name](tf))) for tf in (stoker.tf, tensorflow))
    assert_same(found, expected)


@pytest.mark.parametrize("name", PIPELINES)
def test_resumes_at_any_element(name):
    dataset = PIPELINES[name](stoker.tf).repeat(2)
    whole, iterator = plain(list(dataset)), iter(dataset)
    for count in range(len(whole)):
        if count % (len(whole) // 12 + 1) == 0:
            resumed = iter(dataset)
            resumed.set_state(iterator.get_state())
            assert_same(plain(list(resumed)), whole[count:])
        next(iterator)


def test_groups_resume_across_blocks_and_failures():
    tf = stoker.tf
    numbers = tf.data.Dataset.range(9000).map(lambda x: x + 0 // (x % 1000 - 500)).ignore_errors()
    dataset = numbers.bucket_by_sequence_length(lambda x: x * x % 97, [1, 30], [40, 64, 100])
    whole, iterator = plain(list(dataset)), iter(dataset)
    assert sorted(np.concatenate(whole)) == [x for x in range(9000) if x % 1000 != 500]
    for count in range(len(whole)):
        if count % 9 == 0 or count > len(whole) - 4:
            resumed = iter(dataset)
            resumed.set_state(iterator.get_state())
            assert_same(plain(list(resumed)), whole[count:])
        next(iterator)
    assert "bucket_by_sequence_length" in str(dataset.explain(0.01))


@pytest.mark.parametrize("args", [(3,), (3, 2), (3, 1, 2, True), (2, 4, 1, True), (20, 1, 1, True)])
def test_a_loop_reads_windows(tensorflow, args):
    found, expected = (tf.data.Dataset.range(10).window(*args) for tf in (stoker.tf, tensorflow))
    assert [list(map(int, window)) for window in found] == [list(map(int, x)) for x in expected]
    assert len(found) == len(expected)


def test_reduce():
    dataset = stoker.tf.data.Dataset.range(5000)
    assert dataset.reduce(np.int64(1), lambda total, x: total + x).numpy() == 1 + 4999 * 2500
    assert dataset.take(0).reduce({"a": "none"}, lambda state, x: state) == {"a": b"none"}


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_rejection_resample_reaches_its_target(initial):
    tf = stoker.tf
    dataset = tf.data.Dataset.range(6000).rejection_resample(
        lambda x: tf.cast(x % 10 == 0, tf.int32), [0.5, 0.5], initial, seed=1
    )
    kinds, values = dataset.batch(6000).get_single_element()
    assert (kinds == (values % 10 == 0)).all()
    assert len(kinds) > 1000
    assert np.mean(kinds) == pytest.approx(0.5, abs=0.06)


def test_bad_groups_name_their_cause():
    tf = stoker.tf
    with pytest.raises(tf.errors.InvalidArgumentError, match="reaches the last boundary"):
        list(
            sentences(tf).bucket_by_sequence_length(
                length, [3], [2, 2], pad_to_bucket_boundary=True
            )
        )
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be positive, not 0"):
        list(tf.data.Dataset.range(3).group_by_window(lambda x: x, lambda key, rows: rows, 0))
    with pytest.raises(ValueError, match="at most 131072"):
        tf.data.Dataset.range(3).window(10**6, 1)
    with pytest.raises(TypeError, match="flat_map"):
        tf.data.Dataset.range(3).window(2).batch(2)


def test_a_snapshot_is_kept_in_a_new_folder(tmp_path):
    dataset = stoker.tf.data.Dataset.range(4).snapshot(tmp_path / "a/b")
    assert [list(dataset), list(dataset)] == [[0, 1, 2, 3]] * 2
    assert len(list(tmp_path.glob("a/b/snapshot-*.stoker-cache"))) == 1


def test_datasets_as_elements(tensorflow):
    found = []
    for Dataset in (stoker.tf.data.Dataset, tensorflow.data.Dataset):
        parts = Dataset.from_tensor_slices([Dataset.range(n, 2 * n) for n in (3, 0, 10)])
        found.append(list(parts.interleave(lambda part: part, 2).as_numpy_iterator()))
        assert [len(part) for part in parts] == [3, 0, 10]
    assert found[0] == found[1]
    assert list(stoker.tf.data.experimental.from_list([1, 2]).as_numpy_iterator()) == [1, 2]


def test_a_generator_goes_on_after_an_element_that_does_not_fit():
    dataset = stoker.tf.data.Dataset.from_generator(
        lambda: [1, "two", 3], stoker.tf.int64, ()
    ).ignore_errors()
    iterator = iter(dataset)
    assert [iterator.get_next_as_optional().get_value() for _ in range(2)] == [1, 3]
    assert not iterator.get_next_as_optional().has_value()
