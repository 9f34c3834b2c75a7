"""How an iterator gives its values a `numpy()` method."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker._values import Array, Bytes


def _scalar_type(base: type) -> type:
    return type(base.__name__, (base,), {"__slots__": (), "numpy": lambda self: base(self)})


# For _core.Iterator. NumPy's bool cannot be subclassed.
WITH_NUMPY_METHOD: dict[type, Callable[[Any], Any]] = {
    np.ndarray: operator.methodcaller("view", Array),
    bytes: Bytes,
    np.bool_: lambda value: np.asarray(value).view(Array),
    **{np.dtype(code).type: _scalar_type(np.dtype(code).type) for code in "bhilBHILefdFD"},
}


class Count(int):
    def numpy(self) -> np.int64:
        return np.int64(self)
