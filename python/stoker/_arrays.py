"""Python values as arrays, and arrays in the form that _core borrows."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker import _core
from stoker import _dtypes as dtypes

Array = NDArray[Any]
# The dtype and the shape of each tensor of an element.
Layout = tuple[tuple[np.dtype[Any], tuple[int, ...]], ...]

_CONVERTS_FROM = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}  # by kind


def as_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if isinstance(value, bytes | bytearray):
        return bytes(memoryview(value))
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    raise TypeError(f"expected a string, found {type(value).__name__}")


def _is_text(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str | bytes | os.PathLike)


def as_array(value: Any, dtype: dtypes.DType | None = None, *, narrow: bool = True) -> Array:
    """Strings become objects of type bytes. With `narrow`, Python numbers take 32 bits."""
    # NumPy's own string types would drop trailing NULs.
    array = np.asarray(value, object if _is_text(value) else None)
    if array.dtype.kind in "SU" and isinstance(value, list | tuple):
        array = np.asarray(value, object)  # a number among strings does not become text
    found = dtypes.as_dtype(array.dtype)
    if dtypes.string is (dtype or found):
        strings = np.empty(array.size, object)
        strings[:] = [as_bytes(item) for item in array.flat]
        return strings.reshape(array.shape)
    if dtype is not None:
        if array.size and found._kind not in _CONVERTS_FROM.get(dtype._kind, "biufc"):
            raise TypeError(f"cannot convert {found} values to {dtype}")
        converted = array.astype(dtype.dtype, copy=False)
        if dtype.is_integer and found is not dtype and not np.array_equal(converted, array):
            raise ValueError(f"{value!r:.80} does not fit {dtype}")
        return converted
    if narrow and not hasattr(value, "dtype") and not _holds_arrays(value):
        if found is dtypes.float64:
            return array.astype(np.float32)
        if found is dtypes.int64 and (array == array.astype(np.int32)).all():
            return array.astype(np.int32)
    return array


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        return _holds_arrays(value[0])
    return hasattr(value, "dtype")


def export(array: Array) -> tuple[int, tuple[int, ...], object]:
    dtype = dtypes.as_dtype(array.dtype)
    if dtype is dtypes.string:
        return dtype._code, array.shape, tuple(array.flat)
    return dtype._code, array.shape, np.require(array, dtype.dtype, ["C", "A"])


def settings(values: Mapping[str, Any]) -> _core.Settings:
    """For a stage or an op. None is left out, and Python's integers and flags are int64."""
    arrays = {
        name: np.array(value, np.int64) if isinstance(value, int) else as_array(value, narrow=False)
        for name, value in values.items()
        if value is not None
    }
    return _core.settings(tuple((name, export(array)) for name, array in arrays.items()))
