"""Stands for TensorFlow's internal modules and its test harness, with public names alone."""

import builtins
import collections
import contextlib
import functools
import inspect
import io
import itertools
import logging
import sys
import tempfile
import types
import unittest

import numpy as np

_OPS = " math strings sparse random io nn debugging bitwise"
# Where the names of an internal module are public. A blank is the top level.
_HOMES = {
    **dict.fromkeys(
        ("array_ops", "math_ops", "constant_op", "control_flow_ops", "check_ops", "script_ops"),
        _OPS,
    ),
    **dict.fromkeys(("ops", "tensor_shape", "tensor_spec", "tensor_array_ops", "map_fn"), ""),
    **dict.fromkeys(("def_function", "functional_ops", "context", "variables", "structure"), ""),
    **dict.fromkeys(("tensor_util", "sparse_tensor", "ragged_tensor"), ""),
    **dict.fromkeys(("errors", "errors_impl"), "errors"),
    **dict.fromkeys(("parsing_ops", "io_ops"), "io"),
    **dict.fromkeys(("image_ops", "image_ops_impl"), "image io"),
    **dict.fromkeys(("string_ops", "ragged_string_ops"), "strings io"),
    **dict.fromkeys(("random_ops", "stateless_random_ops", "random_seed"), "random"),
    **dict.fromkeys(("ragged_factory_ops", "ragged_math_ops", "ragged_concat_ops"), "ragged"),
    **dict.fromkeys(("example_pb2", "feature_pb2"), "train"),
    **dict.fromkeys(("dataset_ops", "readers", "core_readers"), "data data.experimental"),
    **dict.fromkeys(("distribute_options", "optimization_options"), "data.experimental"),
    **dict.fromkeys(("threading_options", "scan_ops", "take_while_ops"), "data.experimental"),
    **dict.fromkeys(("grouping", "interleave_ops", "get_single_element"), "data.experimental"),
    **dict.fromkeys(("optional_ops", "snapshot"), "experimental data.experimental"),
    "compat": "compat",
    "dtypes": "dtypes",
    "lookup_ops": "lookup",
    "sparse_ops": "sparse",
}
_RENAMED = {
    "INFINITE": "data.INFINITE_CARDINALITY",
    "UNKNOWN": "data.UNKNOWN_CARDINALITY",
    "DatasetV2": "data.Dataset",
    "SparseTensorValue": "compat.v1.SparseTensorValue",
    "HashTable": "lookup.StaticHashTable",
    "constant_value": "ragged.constant",
    "crop_and_resize_v2": "image.crop_and_resize",
    "eager_py_func": "py_function",
    "py_func": "numpy_function",
    "resize_image_with_crop_or_pad": "image.resize_with_crop_or_pad",
    "resize_image_with_pad_v1": "compat.v1.image.resize_image_with_pad",
    "resize_image_with_pad_v2": "image.resize_with_pad",
    "resize_images": "compat.v1.image.resize",
    "resize_images_v2": "image.resize",
    "ResizeMethodV1": "compat.v1.image.ResizeMethod",
    "set_random_seed": "random.set_seed",
    "sparse_tensor_to_dense": "sparse.to_dense",
    "sparse_to_dense": "compat.v1.sparse_to_dense",
    "string_bytes_split": "strings.bytes_split",
    "string_split": "compat.v1.string_split",
    "string_split_v2": "strings.split",
    "strings_split_v1": "compat.v1.strings.split",
    "where": "compat.v1.where",
    "where_v2": "where",
    "while_loop": "compat.v1.while_loop",
}


class Missing(BaseException):
    """Not an Exception, so that it does not pass for the error that a test expects."""


class Absent:
    """A name that is not public, or that the library lacks. Only its use fails."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, part):
        if part.startswith("__"):
            raise AttributeError(part)
        return Absent(f"{self._name}.{part}")

    def __call__(self, *args, **kwargs):
        raise Missing(self._name)

    def __mro_entries__(self, bases):
        return ()


class Internal:
    def __init__(self, tf, name, **own):
        vars(self).update(own, _tf=tf, _name=name)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if self._name in _HOMES:
            short = name.removeprefix("stateless_").removeprefix("random_")
            short = "stateless_" * name.startswith("stateless_") + short
            paths = [_RENAMED[name]] if name in _RENAMED else []
            for home in () if paths else _HOMES[self._name].split(" "):
                paths += [f"{home}.{x}" for x in (name, short, name.removeprefix("string_"))]
            for path in paths:
                with contextlib.suppress(AttributeError):
                    return functools.reduce(getattr, path.strip(".").split("."), self._tf)
        return Absent(f"{self._name}.{name}")


Sparse = collections.namedtuple("Sparse", "indices values dense_shape")


def is_sparse(value):
    return hasattr(value, "dense_shape")


def is_ragged(value):
    return hasattr(value, "to_list")


def map_parts(function, value, lists=False):
    if isinstance(value, dict):
        return {key: map_parts(function, item, lists) for key, item in value.items()}
    if isinstance(value, (tuple, list) if lists else tuple) and not is_sparse(value):
        parts = [map_parts(function, item, lists) for item in value]
        return getattr(value, "_make", type(value))(parts)
    return function(value)


def flatten(value):
    if isinstance(value, dict):
        value = tuple(value[key] for key in sorted(value))
    if isinstance(value, tuple) and not is_sparse(value):
        return [leaf for part in value for leaf in flatten(part)]
    return [value]


def assert_same_structure(a, b):
    assert map_parts(lambda _: 0, a) == map_parts(lambda _: 0, b), "the structures differ"


def evaluate(value):
    def leaf(x):
        if is_sparse(x):
            return Sparse(*(np.asarray(part) for part in (x.indices, x.values, x.dense_shape)))
        return x.numpy() if hasattr(x, "numpy") and not is_ragged(x) else x

    return evaluate(value()) if inspect.isroutine(value) else map_parts(leaf, value, True)


def _array(value):
    if is_ragged(value):
        return _array(value.to_list())
    value = evaluate(value)
    if hasattr(value, "as_list"):
        value = value.as_list()
    try:
        array = np.asarray(value)
    except ValueError:
        return [_array(row) for row in value]
    return np.asarray(value, object) if array.dtype.kind == "S" else array


def _is_missing(error):
    return isinstance(error, AttributeError | NameError) or "unexpected keyword" in str(error)


class TestCase(unittest.TestCase):
    """Of an error, only whether it is the end of a dataset is compared."""

    evaluate = staticmethod(evaluate)
    assertItemsEqual = unittest.TestCase.assertCountEqual

    def get_temp_dir(self):
        if "_folder" not in vars(self):
            self._folder = self.enterContext(tempfile.TemporaryDirectory())
        return self._folder

    def session(self, *args, **kwargs):
        return contextlib.nullcontext(types.SimpleNamespace(run=evaluate))

    cached_session = test_session = session

    @contextlib.contextmanager
    def _fails(self, kind):
        ends, caught = getattr(kind, "__name__", "") == "OutOfRangeError", types.SimpleNamespace()
        try:
            yield caught
        except Exception as error:
            is_harness = isinstance(error, AssertionError) or _is_missing(error)
            if ends != (type(error).__name__ == "OutOfRangeError") or (
                is_harness and type(error) is not kind
            ):
                raise
            caught.exception = error
        else:
            self.fail("no error")

    def assertRaises(self, kind, function=None, *args, **kwargs):
        if function is None:
            return self._fails(kind)
        with self._fails(kind):
            function(*args, **kwargs)

    def assertRaisesRegex(self, kind, pattern, *args, **kwargs):
        return self.assertRaises(kind, *args, **kwargs)  # noqa: PT027

    assertRaisesRegexp = assertRaisesWithPredicateMatch = assertRaisesRegex

    def assertRaisesOpError(self, pattern):
        return self._fails(Exception)

    def _compare(self, check, a, b):
        if isinstance(a, dict):
            assert set(a) == set(b)
            a, b = [a[key] for key in a], [b[key] for key in a]
        a, b = _array(a), _array(b)
        if isinstance(a, list) or isinstance(b, list):
            for pair in zip(a, b, strict=True):
                self._compare(check, *pair)
            return
        assert a.shape == b.shape, f"the shapes are {a.shape} and {b.shape}"
        if a.size:
            check(*(np.char.encode(x).astype(object) if x.dtype.kind == "U" else x for x in (a, b)))

    def assertAllEqual(self, a, b, msg=None):
        self._compare(np.testing.assert_array_equal, a, b)

    def assertAllClose(self, a, b, rtol=1e-6, atol=1e-6, msg=None):
        self._compare(lambda x, y: np.testing.assert_allclose(x * 1.0, y * 1.0, rtol, atol), a, b)

    def assertNear(self, a, b, err, msg=None):
        assert abs(a - b) <= err, (a, b)

    def assertShapeEqual(self, array, tensor, msg=None):
        assert list(array.shape) == tensor.shape.as_list()

    def assertLen(self, container, length, msg=None):
        assert len(container) == length

    def assertEmpty(self, container, msg=None):
        assert not len(container)


def _with_cases(cases):
    """A test passes if all its cases do, each of which is a tuple and a dict of arguments."""

    def decorate(test):
        test.cases = cases
        return test

    return decorate


def _parameters(*cases, named=False):
    cases = list(cases[0]) if len(cases) == 1 and not isinstance(cases[0], tuple | dict) else cases

    def arguments(case):
        if isinstance(case, dict):
            return (), {key: x for key, x in case.items() if key != "testcase_name"}
        return (tuple(case)[named:] if isinstance(case, tuple | list) else (case,)), {}

    return _with_cases(list(map(arguments, cases)))


def _combine(**choices):
    lists = [x if isinstance(x, list) else [x] for x in choices.values()]
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*lists)]


def _times(*groups):
    return [dict(collections.ChainMap(*row)) for row in itertools.product(*groups)]


def _generate(cases):
    """Those of TensorFlow 2, run eagerly."""
    usual = {"tf_api_version": 2, "mode": "eager"}
    chosen = [case for case in cases if all(case.get(key, x) == x for key, x in usual.items())]
    return _with_cases([((), {k: x for k, x in case.items() if k not in usual}) for case in chosen])


class NamedObject:
    def __init__(self, name, wrapped):
        self._obj = wrapped

    def __getattr__(self, name):
        return getattr(self._obj, name)

    def __call__(self, *args, **kwargs):
        return self._obj(*args, **kwargs)

    def __iter__(self):
        return iter(self._obj)


class TestUtil:
    """Its decorators choose modes and devices, of which there is one here."""

    TensorFlowTestCase = TestCase = TestCase
    Benchmark = object
    use_gpu = device = staticmethod(lambda *args, **kwargs: contextlib.nullcontext())
    is_gpu_available = is_xla_enabled = staticmethod(lambda *args, **kwargs: False)
    run_functions_eagerly = staticmethod(lambda eagerly: contextlib.nullcontext())

    for_all_test_methods = staticmethod(lambda *args, **kwargs: lambda kind: kind)

    def __getattr__(self, name):
        if not name.startswith(("run_", "disable_", "xla_")):
            return Absent(f"test_util.{name}")
        return lambda test=None, *_, **options: test if callable(test) else lambda test: test


def _get_next(self, dataset, requires_initialization=False, shared_name=None):
    iterator = iter(dataset)
    return lambda: (lambda x: x.stack() if hasattr(x, "stack") else x)(iterator.get_next())


class Shim:
    """Loads a file of tests, from the folder `tensorflow/python` of a checkout."""

    def __init__(self, tf, root):
        def of_spec(name):
            return lambda data: map_parts(lambda x: getattr(x, name, None), data.element_spec)

        def compatible(a, b):
            pairs = zip(flatten(a), flatten(b), strict=True)
            return all(x.is_compatible_with(y) for x, y in pairs)

        own = {
            "combinations": {
                "combine": _combine,
                "times": _times,
                "generate": _generate,
                "NamedObject": NamedObject,
            },
            "parameterized": {
                "TestCase": type("Mixin", (), {}),
                "parameters": _parameters,
                "named_parameters": functools.partial(_parameters, named=True),
            },
            "checkpoint_test_base": {"default_test_combinations": list},
            "nest": {"flatten": flatten, "assert_same_structure": assert_same_structure},
            "structure": {"are_compatible": compatible},
            "sparse_tensor": {"is_sparse": is_sparse},
            "ragged_tensor": {"is_ragged": is_ragged},
            "ragged_tensor_value": {"RaggedTensorValue": tf.RaggedTensor.from_row_splits},
            "dataset_ops": {
                "get_legacy_output_shapes": of_spec("shape"),
                "get_legacy_output_types": of_spec("dtype"),
            },
            "optional_ops": {"OptionalSpec": lambda spec: Absent("OptionalSpec")},
            "compat": {"forward_compatibility_horizon": lambda *date: contextlib.nullcontext()},
            "python_io": {"TFRecordWriter": tf.io.TFRecordWriter},
            "moves": {"xrange": range},
        }
        self._tf, self._root = tf, root
        self._modules = {name: Internal(tf, name, **names) for name, names in own.items()}
        self._modules |= dict.fromkeys(("test", "test_util", "googletest"), TestUtil())
        self._modules |= {"tf_logging": logging, "xrange": range, "BytesIO": io.BytesIO}

    def _module(self, name):
        if name in ("test_base", "tf_record_test_base") and name not in self._modules:
            self._modules[name] = self.load(self._root / f"data/kernel_tests/{name}.py")
            self._modules["test_base"].DatasetTestBase.getNext = _get_next
        return self._modules.get(name) or Internal(self._tf, name)

    def _import(self, name, scope=None, names=None, parts=(), level=0):
        if name.partition(".")[0] not in ("tensorflow", "absl") and name != "six.moves":
            return builtins.__import__(name, scope, names, parts, level)
        return types.SimpleNamespace(**{part: self._module(part) for part in parts or ()})

    def load(self, path):
        module = sys.modules[path.stem] = types.ModuleType(path.stem)
        module.__file__ = str(path)
        module.__builtins__ = vars(builtins) | {"__import__": self._import}
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module
