"""NumPy values with a `numpy()` method, for code that was written for TensorFlow's tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Array(np.ndarray[Any, np.dtype[Any]]):
    """An ndarray in every other respect."""

    __slots__ = ()

    def numpy(self) -> Any:
        """A plain ndarray on the same memory."""
        return self.view(np.ndarray) if self.ndim else self[()]

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        """A sum is a scalar, as a plain array's is."""
        return array.view(Array) if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)


class Bytes(bytes):
    __slots__ = ()

    def numpy(self) -> bytes:
        return self[:]

    def __reduce__(self) -> Any:
        return bytes, (self[:],)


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
