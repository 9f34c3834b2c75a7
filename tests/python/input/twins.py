"""Runs one function, written against `tf`, on Stoker and on TensorFlow."""

import numpy as np

import stoker.tf


def plain(value):
    """Nested lists of arrays, for a value of either library."""
    if isinstance(value, dict):
        return [plain(value[key]) for key in sorted(value)]
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if hasattr(value, "dense_shape"):
        return plain([value.indices, value.values, value.dense_shape])
    if hasattr(value, "nested_row_splits"):
        return plain([value.flat_values, *value.nested_row_splits, value.to_tensor()])
    value = value.numpy() if hasattr(value, "numpy") else value
    return np.asarray(value, object if isinstance(value, bytes) else None)


def assert_same(found, expected, tolerance=1e-5):
    if isinstance(expected, list):
        assert isinstance(found, list)
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, tolerance)
        return
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f" or (tolerance >= 1 and expected.dtype.kind in "iu"):
        np.testing.assert_allclose(found.astype("d"), expected, rtol=2e-5, atol=tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


def assert_maps_alike(tensorflow, function, columns, tolerance=1e-5, before=lambda rows: rows):
    """Stoker traces `function(tf, ...)` and maps it; TensorFlow calls it on each element."""
    dataset = before(stoker.tf.data.Dataset.from_tensor_slices(columns))
    mapped = dataset.map(lambda *args: function(stoker.tf, *args))
    for args, found in zip(dataset.as_numpy_iterator(), mapped, strict=True):
        args = args if isinstance(args, tuple) else (args,)
        expected = function(tensorflow, *map(tensorflow.constant, args))
        assert_same(plain(found), plain(expected), tolerance)
        specs, values = (tensorflow.nest.flatten(x) for x in (mapped.element_spec, found))
        for spec, value in zip(specs, values, strict=True):
            assert spec.shape.is_compatible_with(getattr(value, "shape", ()))
            assert spec.dtype == getattr(value, "dtype", "string")
