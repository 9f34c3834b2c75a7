"""Tensors outside a map, and what tracing must neither freeze nor drop."""

import collections
import copy
import itertools
import operator
import pickle
import random

import numpy as np
import pytest
from twins import assert_same, plain

import stoker.tf as tf
from stoker import errors

Dataset = tf.data.Dataset


def element(value):
    return Dataset.from_tensors(value).get_single_element()


def in_python(value):
    seen = []
    list(Dataset.from_tensors(value).map(lambda x: (tf.py_function(seen.append, [x], []), x)[1]))
    return seen[0]


SOURCES = pytest.mark.parametrize("make", [tf.constant, tf.identity, element, in_python])


@SOURCES
@pytest.mark.parametrize("value", [np.uint8([3, 200]), np.uint8(3), True, "dog", ["a", "b"]])
def test_values_are_tensors(make, value):
    tensor = make(value)
    assert isinstance(tensor, tf.Tensor)
    assert tf.is_tensor(tensor)
    assert tensor.shape.as_list() == tensor.get_shape() == list(np.shape(value))
    assert (tensor == value).numpy().all()
    assert not (tensor != value).numpy().any()
    assert all(isinstance(x, tf.Tensor) for x in (tensor if tensor.ndim else ()))
    assert not isinstance(pickle.loads(pickle.dumps(tensor)), tf.Tensor)
    with pytest.raises(ValueError, match="contradict"):
        tensor.set_shape([7, 7])


@SOURCES
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "xor"])
def test_a_tensor_never_changes(make, name):
    tensor = make(np.int32([7, 9]))
    changed = getattr(operator, f"i{name}")(tensor, 2)
    tensor.numpy()[:] = 0
    assert changed.tolist() == getattr(operator, name)(np.int32([7, 9]), 2).tolist()
    assert tensor.tolist() == [7, 9]


@SOURCES
def test_operators_keep_tensorflows_types(make):
    pixels, floats = make(np.uint8([3, 200])), make(np.float32([1, 2]))
    results = pixels / 255, pixels[0] / 255, np.float64(2) * floats, floats - np.ones(2)
    assert {x.dtype.name for x in results} == {"float32"}
    assert (make(np.uint8(3)) / 255).numpy().dtype == np.float32
    assert (floats // 0.1).tolist() == [10, 20]
    with pytest.raises(errors.InvalidArgumentError, match="division by zero"):
        pixels % 0


@SOURCES
def test_a_string_keeps_its_bytes(make):
    text = make(b"12\0")
    assert np.array([text, make(b"7")]).tolist() == [b"12", b"7"]
    for same in (text, text.numpy(), copy.copy(text), tf.identity(text), tf.stack([text])[0]):
        assert (bytes(same), len(same), f"{same}") == (b"12\0", 3, repr(b"12\0"))


def test_only_an_element_mixes_types():
    assert (element([1, 2]) * 0.5).tolist() == [0.5, 1]
    assert sum(x == 1 for x in Dataset.range(3)) == 1
    with pytest.raises(TypeError, match="cast"):
        tf.constant([1, 2]) * 0.5


@SOURCES
def test_numpy_sees_a_plain_array(make):
    values = np.uint8([[3, 200], [5, 5]])
    tensor = make(values)
    for use in (np.std, np.median, np.cov, np.sqrt, lambda x: np.isclose(x, 3.0), np.ndarray.std):
        assert type(use(tensor)) is type(use(values))
        np.testing.assert_array_equal(use(tensor), use(values))
    for array in (np.ma.array(tensor, copy=True), tensor.copy()):
        operator.iadd(array, np.uint8(1))
        assert array.tolist() == (values + 1).tolist()
    assert {make("a"): 1}[b"a"] == {element(4): 1}[4] == 1


@pytest.mark.parametrize(
    "both",
    [
        lambda rows: rows.map(lambda x: (x, tf.identity(x))),
        lambda rows: rows.map(lambda x: (x[1:], tf.reshape(x, [-1]))),
        lambda rows: rows.map(lambda x: (x[:-1, None], x[1:, None])).unbatch(),
    ],
)
def test_results_share_no_writable_memory(both):
    dataset = both(Dataset.range(1, 41).batch(4).map(lambda x: x * 2))
    for elements in (dataset, dataset.as_numpy_iterator()):
        for array in itertools.chain.from_iterable(elements):
            assert array.all()
            array[...] = 0


def test_kept_elements_do_not_pin_their_blocks():
    def owner(array):
        return owner(array.base) if getattr(array, "base", None) is not None else array

    rows = Dataset.range(200_000).map(lambda n: tf.fill([125], n))
    kept = list(itertools.islice(rows.as_numpy_iterator(), 0, None, 250))
    assert [row[-1] for row in kept] == list(range(0, 200_000, 250))
    assert sum({id(x): memoryview(x).nbytes for x in map(owner, kept)}.values()) < 20 << 20
    kept.clear()
    assert not next(rows.as_numpy_iterator()).flags.owndata


def test_dicts_keep_their_type():
    row = collections.OrderedDict(b=1, a=2)
    found = Dataset.from_tensors(row).map(lambda x: x).batch(1).get_single_element()
    assert (type(found), list(found)) == (collections.OrderedDict, ["b", "a"])


def test_dtypes_has_tensorflows_names(tensorflow):
    for ours, theirs in (
        (tf.dtypes, tensorflow.dtypes),
        (tf.dtypes.experimental, tensorflow.dtypes.experimental),
    ):
        for name in (name for name in dir(theirs) if not name.startswith("_")):
            found, expected = getattr(ours, name), getattr(theirs, name)
            assert not isinstance(expected, tensorflow.DType) or found.name == expected.name
    assert tf.dtypes.cast is tf.cast
    for name in ("bfloat16", "half", "uint8", "complex64", "bool", "string", "qint8"):
        found, expected = (getattr(module.dtypes, name) for module in (tf, tensorflow))
        facts = "is_floating is_integer is_complex is_quantized is_numeric as_datatype_enum"
        for fact in [*facts.split(), "real_dtype", *["min", "max"] * found.is_floating]:
            assert getattr(found, fact) == getattr(expected, fact), (name, fact)


def test_bfloat16_passes_through_a_pipeline(tensorflow):
    def build(tf):
        rows = tf.data.Dataset.from_tensor_slices(np.linspace(-3, 3, 50, dtype="f"))
        halves = rows.map(lambda x: tf.dtypes.cast(x, tf.bfloat16)).cache().map(lambda x: x * 3)
        return [*halves, *halves.padded_batch(8), *halves.batch(7).unbatch()]

    assert isinstance(build(tf)[0], tf.Tensor)
    assert_same(*(plain(build(module)) for module in (tf, tensorflow)))


def test_only_bfloat16_needs_ml_dtypes(run_python):
    assert "pip install ml_dtypes" in run_python("""
        import sys
        sys.modules["ml_dtypes"] = None
        import stoker.tf as tf
        rows = tf.data.Dataset.range(3).map(lambda x: tf.cast(x, tf.half) * 2)
        assert list(rows) == [0, 2, 4]
        try:
            list(rows.map(lambda x: tf.cast(x, tf.bfloat16)))
        except ImportError as error:
            print(error)
    """)


def nan_check(x):
    tf.debugging.check_numerics(x, "bad feature")


def under_if(x):
    if x != 7:
        nan_check(x)


CHECKS = [
    nan_check,
    lambda x: tf.cond(x != 7, lambda: nan_check(x), lambda: None),
    lambda x: tf.cond(x != 7, lambda: (nan_check(x), x)[1], lambda: x),
    lambda x: tf.map_fn(lambda y: (nan_check(y), y)[1], x[None]),
    lambda x: tf.numpy_function(nan_check, [x], []),
]


@pytest.mark.parametrize(
    ("check", "stage"),
    [*itertools.product(CHECKS, ["map", "filter", "flat_map"]), (under_if, "map")],
)
def test_a_check_runs_though_nothing_uses_it(check, stage):
    def function(x):
        check(x)
        return Dataset.range(1) if stage == "flat_map" else True

    iterator = iter(getattr(Dataset.from_tensor_slices([1, np.nan]), stage)(function))
    next(iterator)
    with pytest.raises(errors.InvalidArgumentError, match="bad feature"):
        next(iterator)


def test_calls_of_python_run_once_and_in_order():
    seen = collections.defaultdict(list)

    def note(n, text, **options):
        tf.numpy_function(lambda n: seen[n].append(text) or 0, [n], tf.int32, **options)

    def function(n):
        note(n * 1 + 0, "before")
        note(n, "pure", stateful=False)
        if n % 2 == 1:
            note(n, "odd")
        note(n, "after")
        return n

    assert list(Dataset.range(2).map(function)) == [0, 1]
    assert seen == {0: ["before", "after"], 1: ["before", "odd", "after"]}


@pytest.mark.parametrize(
    "state",
    [
        lambda: itertools.count().__next__,
        lambda: itertools.chain([1], itertools.repeat(2)).__next__,
        lambda: lambda: random.randrange(2),
        lambda: lambda: int(np.random.randint(2)),
    ],
)
@pytest.mark.parametrize("before", [True, False])
def test_an_if_does_not_read_python_state_twice(state, before):
    take = state()

    def tag(x):
        value = take() if before else None
        if x > 0:
            x = -x
        return x + (value if before else take())

    with pytest.raises(TypeError, match="use cond"):
        Dataset.range(2).map(tag)


def test_live_state_is_refused_and_can_be_read_in_python(tensorflow):
    ours, theirs = iter(Dataset.range(9)), iter(tensorflow.data.Dataset.range(9))
    scale = tensorflow.Variable(np.int64(2))
    for read in [
        lambda: next(ours),
        lambda: next(theirs),
        lambda: scale,
        lambda: scale * 2,
        lambda: scale.numpy(),
        lambda: tensorflow.add(scale, 1),
        lambda: tensorflow.random.uniform((), 0, 9, "int64"),
    ]:
        with pytest.raises(TypeError, match="traced once"):
            Dataset.range(2).map(lambda x, read=read: x * read())
    assert next(ours) == next(theirs).numpy() == 0
    fixed = tensorflow.constant(np.int64(10))
    scaled = Dataset.range(2).map(lambda x: x * fixed + tf.numpy_function(scale.numpy, [], "int64"))
    scale.assign(5)
    assert list(scaled) == [5, 15]


def test_a_keras_variable_is_refused(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    keras = pytest.importorskip("keras")
    rate = keras.Variable(2.0)
    for read in (lambda: rate, lambda: rate * 2, lambda: float(rate), lambda: rate.assign(1.0)):
        with pytest.raises(TypeError, match="a Keras variable"):
            Dataset.from_tensors(1.0).map(lambda x, read=read: x * read())
    assert tf.multiply(3.0, rate) == 6


@pytest.mark.parametrize("sequence", [False, True])
def test_unbatched_sparse_rows_keep_their_width(tensorflow, sequence):
    from test_variable_features import assert_pipelines_alike, records, spec

    def build(tf, rows):
        def parse(x):
            return tf.io.parse_sequence_example(x, *[spec(tf, "sparse")] * 2)[sequence]

        unbatched = rows.batch(4).map(parse).unbatch()
        dense = unbatched.map(lambda row: tf.sparse.to_dense(row["i"]))
        return [*unbatched, *dense, *unbatched.batch(3), *unbatched.batch(3).unbatch()]

    assert_pipelines_alike(tensorflow, build, records(True))


def test_long_sums_stay_accurate():
    def sums(x):
        wide = tf.reshape(x, [1, -1, 1])
        return {
            "sum": tf.reduce_sum(x) / x.shape.num_elements(),
            "mean": tf.reduce_mean(x),
            "channels": tf.reduce_mean(x, [0, 1])[0],
            "cumsum": tf.cumsum(wide, 1)[0, -1, 0] / x.shape.num_elements(),
            "norm": tf.norm(x) / x.shape.num_elements() ** 0.5,
            "contrast": tf.image.adjust_contrast(x, 0)[0, 0, 0],
            "standard": tf.image.per_image_standardization(x)[0, 0, 0] / 1e4 + x[0, 0, 0],
            "area": tf.image.resize(wide, [1, 1], "area")[0, 0, 0],
            "down": tf.image.resize(tf.reshape(x[0], [-1, 1, 1]), [1, 1], "area")[0, 0, 0],
            "antialias": tf.image.resize(x, [1, 1], antialias=True)[0, 0, 0],
        }

    flat = np.full((700, 700, 3), 200.1, "f")
    found = Dataset.from_tensors(flat).map(sums).get_single_element()
    assert {k: float(x) for k, x in found.items()} == pytest.approx(
        dict.fromkeys(found, 200.1), 2e-5
    )
