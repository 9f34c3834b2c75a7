"""NumPy values with a `numpy()` method, for code that was written for TensorFlow's tensors."""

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
        return array.view(type(self)) if array.ndim else array[()]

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
