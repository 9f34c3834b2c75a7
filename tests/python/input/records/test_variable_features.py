import operator

import numpy as np
import pytest
from public_records import ENTRIES, PUBLIC
from twins import assert_same, plain

import stoker.tf as tf
from stoker import errors


def make_record(tf, number, sequence=False):
    rng, train = np.random.default_rng(number), tf.train

    def features(count):
        return {
            "f": train.Feature(float_list=train.FloatList(value=rng.normal(size=2 * count))),
            "i": train.Feature(int64_list=train.Int64List(value=rng.integers(-9, 2**40, count))),
            "s": train.Feature(
                bytes_list=train.BytesList(value=[rng.bytes(n) for n in range(count)])
            ),
        }

    context = train.Features(feature=features(number % 4) if number % 5 else {"f": train.Feature()})
    if not sequence:
        return train.Example(features=context)
    record = train.SequenceExample(context=context)
    for step in range(number % 3):
        for key, feature in features(step + number % 2).items():
            record.feature_lists.feature_list[key].feature.append(feature)
        record.feature_lists.feature_list["pairs"].feature.add().int64_list.value.extend([step, 7])
    return record


def records(sequence=False):
    return [make_record(tf, n, sequence).SerializeToString() for n in range(11)]


@pytest.mark.parametrize("sequence", [False, True])
def test_messages_are_tensorflows(tensorflow, sequence):
    for number in range(11):
        ours, theirs = (make_record(module, number, sequence) for module in (tf, tensorflow))
        assert ours.SerializeToString() == theirs.SerializeToString(deterministic=True)
        assert type(ours).FromString(theirs.SerializeToString()) == ours


@pytest.mark.parametrize("sequence", [False, True])
def test_a_damaged_message_is_refused_or_can_be_written_again(sequence):
    rng, kind = np.random.default_rng(0), tf.train.SequenceExample if sequence else tf.train.Example
    refused = 0
    for record in records(sequence) * 40:
        damaged = bytearray(record)
        at = rng.integers(len(record))
        damaged[at : at + rng.integers(3)] = rng.bytes(rng.integers(3))
        try:
            message = kind.FromString(damaged)
        except errors.InvalidArgumentError:
            refused += 1
        else:
            again = kind.FromString(message.SerializeToString())
            assert (again, repr(again)) == (message, repr(message))
    assert 40 < refused < 400


def spec(tf, kind):
    make = {
        "sparse": tf.io.VarLenFeature,
        "ragged": tf.io.RaggedFeature,
        "padded": lambda dtype: tf.io.FixedLenSequenceFeature(
            [2] if dtype == tf.float32 else [], dtype, True, -1 if dtype == tf.int64 else None
        ),
    }[kind]
    return {
        "f": make(tf.float32),
        "i": make(tf.int64),
        "s": make(tf.string),
        "none": make(tf.int64),
    }


def assert_pipelines_alike(tensorflow, build, source):
    found, expected = (
        plain(list(build(module, module.data.Dataset.from_tensor_slices(source))))
        for module in (tf, tensorflow)
    )
    assert_same(found, expected, 0)


@pytest.mark.parametrize("kind", ["sparse", "ragged", "padded"])
def test_lists_agree_with_tensorflow(tensorflow, kind):
    def build(tf, rows):
        return rows.batch(4).map(lambda x: tf.io.parse_example(x, spec(tf, kind)))

    def build_singly(tf, rows):
        return rows.map(lambda x: tf.io.parse_single_example(x, spec(tf, kind)))

    assert_pipelines_alike(tensorflow, build, records())
    assert_pipelines_alike(tensorflow, build_singly, records())


def test_sparse_values_batch_and_become_dense(tensorflow):
    def use(tf, row):
        narrow = tf.cast(row["i"], tf.float32)
        return (
            row,
            tf.sparse.to_dense(row["s"], "?"),
            tf.sparse.to_dense(narrow),
            tf.sparse.to_dense(narrow, 0.5),
            tf.sparse.to_dense(row["f"].with_values(row["f"].values * 2)),
        )

    def build(tf, rows):
        parsed = rows.map(lambda x: tf.io.parse_single_example(x, spec(tf, "sparse")))
        return parsed.take(10).batch(2).batch(2, drop_remainder=True).map(lambda row: use(tf, row))

    assert_pipelines_alike(tensorflow, build, records())


def test_ragged_values_reach_python():
    lists = [list(make_record(tf, n).features.feature["i"].int64_list.value) for n in range(11)]
    ragged = tf.io.parse_example(records(), spec(tf, "ragged"))["i"]
    assert ragged.to_list() == lists == [row.tolist() for row in ragged.numpy()]
    assert ragged[3].tolist() == lists[3]
    assert ragged.row_lengths().tolist() == list(map(len, lists))
    assert ragged.to_tensor(-1, [None, 2]).tolist() == [[*row, -1, -1][:2] for row in lists]


@pytest.mark.parametrize("kind", ["sparse", "ragged"])
def test_sequence_examples_agree_with_tensorflow(tensorflow, kind):
    def specs(tf):
        pairs = tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True)
        return spec(tf, kind), spec(tf, kind) | {"pairs": pairs}

    def build(tf, rows):
        return rows.batch(4).map(lambda x: tf.io.parse_sequence_example(x, *specs(tf)))

    def build_singly(tf, rows):
        return rows.map(lambda x: tf.io.parse_single_sequence_example(x, *specs(tf)))

    assert_pipelines_alike(tensorflow, build, records(True))
    assert_pipelines_alike(tensorflow, build_singly, records(True))


def test_sparse_feature_agrees_with_tensorflow(tensorflow):
    def record(indices):
        example = tf.train.Example()
        example.features.feature["at"].int64_list.value.extend(indices)
        example.features.feature["x"].float_list.value.extend(i / 2 for i in indices)
        return example.SerializeToString()

    def build(tf, rows):
        wanted = {"v": tf.io.SparseFeature("at", "x", tf.float32, 9)}
        return rows.batch(3).map(lambda x: tf.sparse.to_dense(tf.io.parse_example(x, wanted)["v"]))

    def entries(tf, rows, already_sorted):
        wanted = {"v": tf.io.SparseFeature("at", "x", tf.float32, 9, already_sorted)}
        parts = operator.attrgetter("indices", "values")
        return rows.batch(3).map(lambda x: parts(tf.io.parse_example(x, wanted)["v"]))

    records = [record(x) for x in ([8, 1], [], [3], [2, 5, 4], [], [], [])]
    assert_pipelines_alike(tensorflow, build, records)
    assert_pipelines_alike(tensorflow, lambda tf, rows: entries(tf, rows, False), records)
    assert_pipelines_alike(tensorflow, lambda tf, rows: entries(tf, rows, True), records)


def test_a_repeated_index_is_an_error_unless_that_is_waived():
    twice = tf.SparseTensor([[2], [0], [2]], [7, 8, 7], [3])
    assert tf.sparse.to_dense(twice, validate_indices=False).tolist() == [8, 0, 7]
    with pytest.raises(tf.errors.InvalidArgumentError, match="an index is repeated"):
        tf.sparse.to_dense(twice)


@pytest.mark.parametrize(
    ("context", "lists", "message"),
    [
        (
            {"i": tf.io.VarLenFeature(tf.float32)},
            {},
            'record 1 .*"i": expected float_list, found int64_list',
        ),
        (
            {"i": tf.io.FixedLenSequenceFeature([2], tf.int64, True)},
            {},
            'record 1 .*"i": expected a multiple of 2 values, found 1',
        ),
        (
            {},
            {"pairs": tf.io.FixedLenSequenceFeature([2], tf.int64)},
            'record 0 .*"pairs": is missing',
        ),
        (
            {},
            {"pairs": tf.io.FixedLenSequenceFeature([], tf.int64, True)},
            'record 1 .*"pairs": step 0: expected 1 values, found 2',
        ),
        (
            {},
            {"s": tf.io.VarLenFeature(tf.int64)},
            'record 1 .*"s": step 0: expected int64_list, found bytes_list',
        ),
    ],
)
def test_mismatches_name_record_and_feature(write_records, context, lists, message):
    dataset = tf.data.TFRecordDataset(write_records(records(True))).batch(4)
    with pytest.raises(errors.InvalidArgumentError, match=message):
        list(dataset.map(lambda x: tf.io.parse_sequence_example(x, context, lists)))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", "float32", "complex64", "S3"]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_serialised_tensors_are_tensorflows(tensorflow, dtype, shape):
    array = (np.arange(np.prod(shape)) - 2).astype(int).astype(dtype).reshape(shape)
    expected = plain(tensorflow.constant(array))
    serialised = tensorflow.io.serialize_tensor(array).numpy()
    assert tf.io.serialize_tensor(array).numpy() == serialised
    assert_same(plain(tf.io.parse_tensor(serialised, dtype)), expected, 0)
    filled = (
        tensorflow.make_tensor_proto(np.ravel(expected)[:1].tolist() or None, expected.dtype, shape)
        if array.size
        else None
    )
    if filled:
        assert_same(
            plain(tf.io.parse_tensor(filled.SerializeToString(), dtype)),
            plain(tensorflow.io.parse_tensor(filled.SerializeToString(), expected.dtype)),
            0,
        )
    with pytest.raises(errors.InvalidArgumentError, match="expected a tensor of uint8, found"):
        tf.io.parse_tensor(serialised, tf.uint8)


@pytest.mark.parametrize(
    "entry", [x for x in ENTRIES if "Example" in x["kind"]], ids=lambda x: x["file"]
)
def test_public_files_give_their_published_values(entry):
    types = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64, "none": tf.int64}
    tables = entry.get("features") or entry["context"], entry.get("feature_lists", {})
    specs = [{key: tf.io.RaggedFeature(types[x["kind"]]) for key, x in t.items()} for t in tables]
    dataset = tf.data.TFRecordDataset(str(PUBLIC / entry["file"])).batch(entry["record_count"])
    (parsed,) = dataset.map(lambda x: tf.io.parse_sequence_example(x, *specs)[:2])
    for table, found in zip(tables, parsed, strict=True):
        for key, facts in table.items():
            values, lengths = found[key].flat_values, np.diff(found[key].nested_row_splits[-1])
            assert (len(values), lengths.max()) == (facts["value_count"], facts["max_length"])
            assert len(lengths) == facts.get("steps", entry["record_count"])
            if "total_bytes" in facts:
                assert sum(map(len, values)) == facts["total_bytes"]
            elif "sum" in facts:
                assert sum(values.tolist()) == pytest.approx(facts["sum"], rel=1e-12)


@pytest.mark.parametrize("batch", [None, 2])
def test_ragged_partitions(tensorflow, batch):
    def record(**lists):
        train = tf.train
        features = {k: train.Feature(int64_list=train.Int64List(value=x)) for k, x in lists.items()}
        return train.Example(features=train.Features(feature=features)).SerializeToString()

    records = [
        record(x=range(6), lengths=[1, 0, 2], splits=[0, 2, 3], ids=[0, 1], starts=[0], ends=[1]),
        record(x=range(2), lengths=[1], splits=[0, 0, 1], ids=[0, 2], starts=[0, 1], ends=[2, 2]),
    ]

    def parsed(library):
        kind = library.io.RaggedFeature
        parts = [kind.RowLimits("ends"), kind.RowStarts("starts"), kind.ValueRowIds("ids")]
        parts += [kind.RowSplits("splits"), kind.RowLengths("lengths"), kind.UniformRowLength(2)]
        dataset = library.data.Dataset.from_tensor_slices(records)
        features = {"y": kind(library.int64, "x", parts)}
        parse = library.io.parse_example if batch else library.io.parse_single_example
        dataset = (dataset.batch(batch) if batch else dataset).map(lambda x: parse(x, features))
        return [row["y"].to_list() for row in dataset]

    assert parsed(tf) == parsed(tensorflow)
