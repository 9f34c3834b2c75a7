import contextlib
import struct

import numpy as np
import pytest
from twins import assert_maps_alike, assert_same, plain

import stoker.tf as tf
from stoker import errors
from stoker.io import FixedLenFeature


def field(number, *parts):
    content = b"".join(parts)
    return bytes([number << 3 | 2, len(content)]) + content


def entry(key, *feature):
    return field(1, field(1, key), field(2, *feature))


def ints(*values):
    return field(3, field(1, bytes(values)))


def parse(record, *feature):
    return tf.io.parse_single_example(record, {"x": FixedLenFeature(*feature)})["x"]


UNKNOWN = b"\x48\x05\x55abcd\x59abcdefgh" + field(12, b"?")


@pytest.mark.parametrize(
    "record",
    [
        field(1, entry(b"x", field(3, b"\x08\x01\x08\x02"))),
        field(1, entry(b"x", field(3, field(1, b"\x01"), b"\x08\x02"))),
        field(1, entry(b"x", ints(9)), entry(b"x", ints(1, 2))),
        field(1, entry(b"x", ints(9))) + field(1, entry(b"x", ints(1, 2))),
        field(1, field(1, field(2, ints(1, 2)), field(1, b"x"))),
        field(1, entry(b"other", b"\xff\xff"), entry(b"x", ints(1, 2), ints(3))),
        UNKNOWN + field(1, UNKNOWN, entry(b"x", UNKNOWN, field(3, UNKNOWN, field(1, b"\1\2")))),
    ],
)
def test_all_encodings_of_a_list_agree(record):
    assert parse(record, [2], tf.int64).tolist() == [1, 2]


def test_scalars_of_every_encoded_length(tmp_path):
    numbers = [value for bit in range(63) for value in (2**bit, 2**bit - 1, 3**bit % 2**bit, -bit)]
    texts = [b"\xff" * size for size in range(len(numbers))]
    paths = tf.io.write_examples(tmp_path / "set", {"n": numbers, "t": texts})
    spec = {"n": FixedLenFeature((), tf.int64), "t": FixedLenFeature((), tf.string)}
    row = tf.io.parse_example(list(tf.data.TFRecordDataset(paths)), spec)
    assert (row["n"].tolist(), row["t"].tolist()) == (numbers, texts)


def test_defaults_stand_in_for_absent_features():
    for record in (b"", field(1, entry(b"x"))):
        assert parse(record, [2, 1], tf.float32, [-1, 2]).tolist() == [[-1], [2]]
    with pytest.raises(errors.InvalidArgumentError, match="default does not fit"):
        parse(b"", [2], tf.float32, 0)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b"", 'feature "x": is missing'),
        (field(1, entry(b"x", ints(1))), r"expected float_list for float32\[\], found int64_list"),
        (field(1, entry(b"x", field(2))), "expected 1 values .* found 0"),
        (field(1, entry(b"x", field(2, field(1, struct.pack("2f", 1, 2))))), "found 2"),
        (field(1, entry(b"x", field(2, field(1, bytes(5))))), "is malformed"),
        (field(1, entry(b"x", ints(1)))[:-1], "not a well-formed Example"),
    ],
)
def test_mismatches_say_what_was_expected_and_found(record, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        parse(record, (), tf.float32)


@pytest.mark.parametrize("batch_first", [False, True])
def test_an_error_names_its_record_after_shuffling(write_records, batch_first):
    good = field(1, entry(b"x", ints(1)))
    paths = [write_records([good] * 3000), write_records([good] * 1234 + [b""] + [good] * 765)]
    dataset = tf.data.TFRecordDataset(paths, num_parallel_reads=2).shuffle(700)
    spec = {"x": FixedLenFeature((), tf.int64)}
    if batch_first:
        dataset = dataset.batch(10)
    iterator = iter(dataset.map(lambda records: tf.io.parse_example(records, spec)["x"]))
    seen = []
    place = f"{paths[1]}: record 1234 at byte {1234 * (len(good) + 16)}: "
    with pytest.raises(errors.InvalidArgumentError, match=place):
        seen.extend(iterator)
    assert np.sum([*seen, *iterator]) == (4990 if batch_first else 4999)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
@pytest.mark.parametrize("options", [{}, {"little_endian": False}, {"fixed_length": 24}])
def test_decode_raw_matches_tensorflow(tensorflow, dtype, options):
    strings = [[bytes(range(i, i + 16)) for i in range(3)]] * 2
    expected = tensorflow.io.decode_raw(strings, dtype, **options).numpy()
    np.testing.assert_array_equal(
        tf.io.decode_raw(strings, dtype, **options), expected, strict=True
    )


def test_shapes_may_differ_between_elements(write_records):
    def fold(record):
        values = tf.io.decode_raw(record, tf.uint8)
        return tf.reshape(tf.reshape(values, [-1, 2]), [1, tf.shape(values)[0]])

    records = [bytes(range(n % 7 * 2)) for n in range(2000)]
    dataset = tf.data.TFRecordDataset(write_records(records)).map(fold)
    assert dataset.element_spec == tf.TensorSpec([1, None], tf.uint8)
    assert sorted(row.tobytes() for row in dataset.shuffle(50)) == sorted(records)
    with pytest.raises(errors.InvalidArgumentError, match=r"record 1 .*uint8\[1,0\].*uint8\[1,2\]"):
        next(iter(dataset.batch(2)))


def test_a_traced_tensor_has_no_value():
    with pytest.raises(TypeError, match="traced once"):
        tf.data.Dataset.from_tensor_slices([1]).map(np.asarray)


def test_decode_csv_matches_tensorflow(tensorflow):
    lines = ["1,2.5,a", ' -3 ,,"b,""c"""', "4,NA,", '"5",1e3,""']

    def decode(tf, text):
        whole = tf.io.decode_csv(text, [tf.constant([], tf.int64), -1.0, ["?"]], na_value="NA")
        return *whole, *tf.io.decode_csv(text, [""], select_cols=[1])

    assert_maps_alike(tensorflow, decode, lines, before=lambda rows: rows.batch(3))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1", "expected 2 fields, found 1"),
        ("1,2,3", "found 3"),
        (",2", "field 0: is empty"),
        ("1,x", 'field 1: "x" is no float32'),
        ('1,"2', "not closed"),
        ('"1"2,3', "stray quote"),
    ],
)
def test_bad_csv_says_what_is_wrong(line, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        tf.io.decode_csv(line, [tf.int32, 0.0])


def test_damaged_strings_give_values_or_errors():
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (9, 17, 3), np.uint8)
    steps = field(1, ints(1, 2)) + field(1, ints(3))
    lists = {"x": tf.io.VarLenFeature(tf.int64)}
    sequence = field(1, entry(b"x", ints(4, 5))) + field(2, entry(b"x", steps))
    readers = [
        (tf.io.encode_jpeg(pixels), tf.io.decode_jpeg),
        (tf.io.encode_png(pixels), tf.io.decode_png),
        (tf.io.serialize_tensor([["a", "bc"]]), lambda x: tf.io.parse_tensor(x, tf.string)),
        (tf.io.serialize_tensor(pixels[0, 0]), lambda x: tf.io.parse_tensor(x, tf.uint8)),
        (b'1,"a""b",2', lambda x: tuple(tf.io.decode_csv(x, [0, "", 0.0]))),
        (sequence, lambda x: tf.io.parse_single_sequence_example(x, lists, lists)[1]["x"].indices),
    ]
    for sound, read in readers:
        variants = [bytearray(sound) for _ in range(300)]
        for variant in variants:
            variant[rng.integers(len(sound))] ^= 1 << rng.integers(8)
        iterator = iter(
            tf.data.Dataset.from_tensor_slices([*map(bytes, variants), sound]).map(read)
        )
        for _ in variants:
            with contextlib.suppress(errors.InvalidArgumentError):
                next(iterator)
        assert_same(plain(next(iterator)), plain(read(sound)))
