"""Constant tables, with the names of tf.lookup."""

from typing import Any

import numpy as np

from stoker import _arrays
from stoker import _dtypes as dtypes
from stoker.ops._boxes import SparseTensor
from stoker.ops._functions import slicing
from stoker.ops._functions.elementwise import select
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import operand, operation

__all__ = ["KeyValueTensorInitializer", "StaticHashTable"]


class KeyValueTensorInitializer:
    """A table's keys, which are strings or integers, and their values."""

    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None
    ) -> None:
        self._keys, self._values = (
            _arrays.as_array(x, None if dtype is None else dtypes.as_dtype(dtype))
            for x, dtype in ((keys, key_dtype), (values, value_dtype))
        )
        if self._keys.ndim != 1 or self._keys.shape != self._values.shape:
            raise ValueError("keys and values must be vectors of one length")


class StaticHashTable:
    def __init__(self, initializer: KeyValueTensorInitializer, default_value: Any) -> None:
        keys, values = initializer._keys, initializer._values
        self.key_dtype, self.value_dtype = (dtypes.as_dtype(x.dtype) for x in (keys, values))
        self._keys, first, groups = np.unique(keys, return_index=True, return_inverse=True)
        if (values[first][groups] != values).any():
            raise ValueError("a key is listed with different values")
        default = _arrays.as_array(default_value, self.value_dtype)
        self._values = np.concatenate([default.reshape(1), values[first]])

    def size(self) -> int:
        return len(self._keys)

    def _count_up_to(self, keys: Traced) -> Any:
        """A binary search for all keys at once."""
        count, table = operand(np.int64(0)), np.concatenate([self._keys[:1], self._keys])
        for bit in reversed(range(self.size().bit_length())):
            more = select(count + 2**bit < self.size(), count + 2**bit, self.size())
            count = select(slicing.gather(table, more) <= keys, more, count)
        return select(slicing.gather(table, count) == keys, count, 0)

    @operation
    def lookup(self, keys: Any) -> Any:
        if isinstance(keys, SparseTensor):
            return keys.with_values(self.lookup(keys.values))
        x = operand(keys, self.key_dtype)
        if x.dtype is not dtypes.string:
            return slicing.gather(self._values, self._count_up_to(x))
        places = apply_one("find_strings", [x, operand(self._keys)], x.shape, dtypes.int64)
        return slicing.gather(self._values, places + 1)

    __getitem__ = lookup
