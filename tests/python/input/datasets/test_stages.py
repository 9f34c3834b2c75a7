import os
import queue
import warnings
from collections import namedtuple

import numpy as np
import pytest
from random_pipelines import Builder, write_files

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset
SEEDS = int(os.environ.get("STOKER_TEST_SEEDS", "12"))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("records"))


def assert_same(ours, theirs):
    flatten = pytest.importorskip("tensorflow").nest.flatten
    assert ours.cardinality() in (theirs.cardinality().numpy(), len(list(ours)))
    for mine, other in zip(flatten(ours.element_spec), flatten(theirs.element_spec), strict=True):
        assert (mine.shape, mine.dtype) == (other.shape.as_list(), other.dtype)
    np.testing.assert_equal(list(ours.as_numpy_iterator()), list(theirs.as_numpy_iterator()))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_pipelines_of_all_stages_match_tensorflow(tensorflow, paths, seed):
    assert_same(*(Builder(m, paths, seed).pipeline().batch(333) for m in (tf, tensorflow)))


Pair = namedtuple("Pair", "left right")


def lengths(tf):
    def squares():
        return ({"a": np.full((n % 4, n % 3), n), "s": [b"x" * n] * n} for n in range(9))

    spec = {"a": tf.TensorSpec((None, None), tf.int32), "s": tf.TensorSpec((None,), tf.string)}
    return tf.data.Dataset.from_generator(squares, output_signature=spec)


def counted(tf, count):
    spec = tf.TensorSpec((), tf.float32)
    return tf.data.Dataset.from_generator(
        lambda n, k: np.arange(n) * k, args=(count, 2), output_signature=spec
    )


CASES = {
    "from_tensors": lambda tf, D: D.from_tensors(({"a": [1, 2]}, "text")).repeat(2),
    "range": lambda tf, D: D.range(2, 11, 4, output_type=tf.float32),
    "range_extremes": lambda tf, D: D.range(-(2**62), 2**62 - 5, 2**61),
    "counter": lambda tf, D: tf.data.experimental.Counter(3, -2).take(4),
    "zip_structure": lambda tf, D: D.zip(
        {"b": D.range(3), "a": Pair(D.range(5), D.range(9).batch(2))}
    ),
    "skip_all": lambda tf, D: D.range(5).skip(-1),
    "concatenate_shapes": lambda tf, D: (
        D.range(4).batch(2, True).concatenate(D.range(3).batch(3, True))
    ),
    "padded": lambda tf, D: lengths(tf).padded_batch(4),
    "padded_to": lambda tf, D: lengths(tf).padded_batch(
        2, {"a": [5, None], "s": [-1]}, {"a": -1, "s": "pad"}, True
    ),
    "unbatch_uneven": lambda tf, D: lengths(tf).map(lambda row: row["s"]).unbatch(),
    "traced_range": lambda tf, D: D.range(5).flat_map(lambda n: D.range(n, 2 * n)),
    "traced_counts": lambda tf, D: D.range(1, 5).interleave(
        lambda n: D.from_tensors(n).repeat(n * 3).skip(n).take(n + 1).batch(n), 2
    ),
    "traced_generator": lambda tf, D: D.range(4).flat_map(lambda n: counted(tf, n)),
    "captured_twice": lambda tf, D: D.range(3).flat_map(
        lambda a: D.range(3).flat_map(
            lambda b: D.range(4).filter(lambda c: c != a).map(lambda c: (a, b, c))
        )
    ),
    "inner_cache": lambda tf, D: (
        D.range(4).flat_map(lambda n: D.range(n).cache().repeat(2)).repeat(2)
    ),
    "unused_argument": lambda tf, D: D.range(3).flat_map(lambda _: D.range(2)),
    "experimental": lambda tf, D: (
        D.range(9)
        .apply(tf.data.experimental.map_and_batch(lambda x: x * 2, 4))
        .apply(tf.data.experimental.unbatch())
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_stages_match_tensorflow(tensorflow, case):
    assert_same(*(CASES[case](module, module.data.Dataset) for module in (tf, tensorflow)))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Dataset.range(3).shard(2, 2), errors.InvalidArgumentError, "not one of 2"),
        (lambda: Dataset.range(0, 3, 0), errors.InvalidArgumentError, "step must not be 0"),
        (
            lambda: Dataset.range(3).flat_map(lambda n: Dataset.range(n if n else 1)),
            TypeError,
            "cannot choose",
        ),
        (lambda: Dataset.range(3).unbatch(), ValueError, "first axis"),
        (lambda: Dataset.range(3).filter(lambda x: x), ValueError, "one bool"),
        (lambda: Dataset.range(3).flat_map(lambda x: x), TypeError, "must return a Dataset"),
        (lambda: Dataset.range(3).concatenate(Dataset.from_tensors(1.0)), TypeError, "differ"),
        (lambda: Dataset.zip(Dataset.range(3), 4), TypeError, "expected a Dataset"),
        (lambda: Dataset.range(3).cache("/no/such/folder/x"), errors.NotFoundError, "no folder"),
        (
            lambda: Dataset.sample_from_datasets([Dataset.range(3)], [-1]),
            errors.InvalidArgumentError,
            "weights",
        ),
        (
            lambda: list(lengths(tf).padded_batch(9, {"a": [2, 2], "s": [9]})),
            errors.DataLossError,
            "longer than",
        ),
        (
            lambda: list(Dataset.choose_from_datasets([Dataset.range(3)], Dataset.range(2))),
            errors.InvalidArgumentError,
            "choice 1",
        ),
    ],
)
def test_bad_arguments_are_named(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_an_asserted_cardinality_is_checked():
    def odd(count):
        dataset = Dataset.range(3000).filter(lambda x: x % 2 == 1)
        return dataset.apply(tf.data.experimental.assert_cardinality(count))

    assert len(odd(1500)) == len(list(odd(1500))) == 1500
    for count, message in [(1499, "has more than 1499"), (1501, "has 1500"), (-1, "has 1500")]:
        with pytest.raises(errors.FailedPreconditionError, match=message):
            list(odd(count))


def test_sparse_values_pass_through_the_stages(tmp_path):
    rows = np.arange(12).reshape(6, 2)
    records = tf.data.TFRecordDataset(tf.io.write_examples(tmp_path / "x", {"x": rows}))
    spec = {"x": tf.io.VarLenFeature(tf.int64)}
    sparse = records.batch(4).map(lambda batch: tf.io.parse_example(batch, spec)["x"])
    dataset = sparse.cache(tmp_path / "c").flat_map(Dataset.from_tensor_slices).repeat(2)
    np.testing.assert_array_equal(list(dataset.map(tf.sparse.to_dense)), [*rows, *rows])


def test_sampling_follows_its_weights_and_loses_nothing():
    parts = [
        Dataset.range(6000),
        Dataset.range(-1, -3001, -1),
        Dataset.from_tensors(np.int64(9999)),
    ]
    values = np.array(list(Dataset.sample_from_datasets(parts, [3, 1, 0], seed=1)))
    assert (values[:4000] < 0).mean() == pytest.approx(0.25, abs=0.03)
    assert values[values >= 0].tolist() == list(range(6000))
    assert values[values < 0].tolist() == list(range(-1, -3001, -1))
    stopped = list(Dataset.sample_from_datasets(parts[:2], seed=1, stop_on_empty_dataset=True))
    assert len(stopped) == pytest.approx(6000, rel=0.06)
    weights = Dataset.from_tensor_slices([[1.0, 0], [0, 1], [1, 0]])
    assert list(Dataset.sample_from_datasets(parts[:2], weights)) == [0, -1, 1]


def generated(function, spec=None):
    return Dataset.from_generator(function, output_signature=spec or tf.TensorSpec((), tf.int64))


def test_a_generators_errors_come_in_order():
    def failing():
        yield 1
        raise KeyError("lost")

    iterator = iter(generated(failing))
    assert next(iterator) == 1
    with pytest.raises(errors.UnknownError, match=r"(?s)KeyError\('lost'\).*in failing"):
        next(iterator)
    assert list(iterator) == []
    with pytest.raises(errors.InvalidArgumentError, match=r"element 1: .* shape \[\], found \[2\]"):
        list(generated(lambda: [1, [2, 3]]))


def test_a_generator_may_wait_for_its_consumer():
    requests = queue.Queue()
    iterator = iter(generated(lambda: iter(requests.get, None)))
    for value in range(5):
        requests.put(value)
        assert next(iterator) == value
    requests.put(None)
    assert list(iterator) == []


def test_python_exits_while_generators_run(run_python):
    script = """
        import itertools, time, stoker.tf as tf
        spec = tf.TensorSpec((), tf.int64)
        sources = itertools.count, lambda: (time.sleep(n * 99) or n for n in range(9))
        running = [iter(tf.data.Dataset.from_generator(f, output_signature=spec)) for f in sources]
        print([int(next(iterator)) for iterator in running])
    """
    assert run_python(script) == "[0, 0]\n"


@pytest.fixture
def damaged(tmp_path):
    """Twenty records: 4 fails its checksum, and 11 and 12 lack their feature."""
    good = tf.io.write_examples(tmp_path / "good", {"id": np.arange(20)})
    records = list(tf.data.TFRecordDataset(good))
    records[11] = records[12] = b""
    with tf.io.TFRecordWriter(str(tmp_path / "damaged")) as writer:
        for record in records:
            writer.write(record)
    data = bytearray((tmp_path / "damaged").read_bytes())
    data[4 * (len(records[0]) + 16) + 14] ^= 1
    (tmp_path / "damaged").write_bytes(data)
    return tf.data.TFRecordDataset(str(tmp_path / "damaged"))


def parse_ids(records):
    return tf.io.parse_example(records, {"id": tf.io.FixedLenFeature((), tf.int64)})["id"]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda data: data.map(parse_ids),
        lambda data: data.map(parse_ids).batch(5).unbatch(),
        lambda data: data.batch(5).map(parse_ids).unbatch(),
        lambda data: data.shuffle(8).batch(7).prefetch(2).map(parse_ids).unbatch(),
    ],
)
def test_ignore_errors_skips_only_the_bad_records(damaged, arrange):
    iterator = iter(arrange(damaged).ignore_errors())
    assert sorted(iterator) == [i for i in range(20) if i not in (4, 11, 12)]
    assert iterator.ignored_errors == 3


def test_ignore_errors_keeps_fixed_shapes_and_zipped_pairs(damaged):
    full = damaged.batch(5, drop_remainder=True).map(parse_ids).ignore_errors()
    assert [batch.tolist() for batch in full] == [[0, 1, 2, 3, 5], [6, 7, 8, 9, 10]]
    pairs = list(Dataset.zip(Dataset.range(20), damaged.map(parse_ids)).ignore_errors())
    assert pairs == [(i, i) for i in range(20) if i not in (4, 11, 12)]


def test_values_have_a_numpy_method_and_are_otherwise_numpys():
    rows = {"x": np.ones((4, 3), "f"), "n": np.arange(4), "s": list("abcd"), "b": [True] * 4}
    dataset = Dataset.from_tensor_slices(rows)
    for data in (dataset, dataset.batch(3)):
        for element, plain in zip(data, data.as_numpy_iterator(), strict=True):
            for key, value in element.items():
                assert type(value.numpy()) is type(plain[key])
                np.testing.assert_array_equal(value.numpy(), plain[key])
    batch = next(iter(dataset.batch(3)))["x"]
    assert np.shares_memory(batch, np.asarray(batch))
    assert not np.shares_memory(batch, batch.numpy())
    assert (batch * 2).numpy().sum() == batch.sum() * 2 == 18
    assert type(batch.sum()) is np.float32
    assert dataset.cardinality().numpy() == 4


def test_jax_takes_the_values():
    jax = pytest.importorskip("jax")
    element = Dataset.from_tensors((np.ones(3, "f"), np.float32(2), True)).get_single_element()
    assert jax.jit(lambda x, y, z: x * y + z)(*element).tolist() == [3, 3, 3]
    assert [jax.device_put(value).sum() for value in element] == [3, 2, 1]


def test_the_global_seed_follows_tensorflows_rules():
    def orders(global_seed, seed=None):
        tf.random.set_seed(global_seed)
        try:
            return [list(Dataset.range(50).shuffle(50, seed)) for _ in range(2)]
        finally:
            tf.random.set_seed(None)

    assert orders(1) == orders(1) != orders(2)
    assert orders(1)[0] != orders(1)[1]
    assert orders(1, 5)[0] == orders(1, 5)[1] != orders(2, 5)[0]
    assert orders(None) != orders(None)


def test_options_merge_set_budgets_and_warn():
    first, second = tf.data.Options(), tf.data.Options()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        first.threading.private_threadpool_size = 1
        first.experimental_optimization.map_fusion = True
        second.deterministic = False
        second.autotune.ram_budget = 1
    dataset = (
        Dataset.range(5000)
        .with_options(first)
        .map(lambda x: x + 1)
        .with_options(second)
        .prefetch(-1)
    )
    assert dataset.options() == first.merge(second)
    assert dataset.explain().threads == 1
    assert list(dataset) == list(range(1, 5001))
    with pytest.warns(UserWarning, match="no effect"):
        first.experimental_slack = True
    with pytest.raises(AttributeError, match="no option 'determinstic'"):
        first.determinstic = True


def test_explain_and_benchmark_count_what_ran(paths):
    records = Dataset.list_files(paths).interleave(tf.data.TFRecordDataset)
    dataset = records.shuffle(9, seed=1, name="mix").cache().batch(100).repeat(3)
    first = tf.data.benchmark(dataset, None)
    assert (first.records, first.elements) == (3 * 3736, 3 * 38)
    assert first.bytes == 3 * sum(map(len, records))
    iterator = iter(records.batch(100))
    list(iterator)
    counts = {stage.name: stage.elements for stage in iterator.explain().stages}
    assert (counts["list_files"], counts["TFRecordDataset"], counts["batch(100)"]) == (6, 3736, 38)
    assert "cache freezes the first order of shuffle(9) 'mix'" in str(dataset.explain())
    assert not records.cache().shuffle(9).explain().warnings
    named = tf.data.TFRecordDataset(paths, name="train")
    assert named.explain().stages[-1].name == "TFRecordDataset 'train'"


def test_explain_does_not_change_later_orders():
    explained, untouched = (Dataset.range(99).shuffle(99, seed=1) for _ in range(2))
    explained.explain()
    assert list(explained) == list(untouched)
