"""Constant tables, with the names of tf.lookup."""

import codecs
from typing import Any

import numpy as np

from stoker import _arrays, errors
from stoker import _dtypes as dtypes
from stoker.ops import strings
from stoker.ops._boxes import RaggedTensor, SparseTensor
from stoker.ops._functions import slicing
from stoker.ops._functions.elementwise import select
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one
from stoker.ops._tracing.values import evaluate, operand, operation

__all__ = [
    "KeyValueTensorInitializer",
    "StaticHashTable",
    "StaticVocabularyTable",
    "TextFileIndex",
    "TextFileInitializer",
]


class KeyValueTensorInitializer:
    """A table's keys, which are strings or integers, and their values."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys, self._values = (
            _arrays.as_array(x, None if dtype is None else dtypes.as_dtype(dtype))
            for x, dtype in ((keys, key_dtype), (values, value_dtype))
        )
        if self._keys.ndim != 1 or self._keys.shape != self._values.shape:
            raise ValueError("keys and values must be vectors of one length")


class TextFileIndex:
    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer(KeyValueTensorInitializer):
    """An entry for each line. An index names a column, or is one of TextFileIndex."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        (text,) = evaluate(
            [apply_one("read_file", [operand(filename, dtypes.string)], (), dtypes.string)]
        )
        lines = text.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").splitlines()[:vocab_size]
        if len(lines) < (vocab_size or 1):
            raise errors.InvalidArgumentError(
                f"{filename} has {len(lines)} lines, not {vocab_size or 'any'}"
            )
        rows = [line.split(delimiter.encode()) for line in lines]
        for number, row in enumerate(rows, 1):
            if row == [b""] or len(row) <= max(key_index, value_index):
                raise errors.InvalidArgumentError(
                    f"{filename}: line {number} is blank or lacks a column"
                )

        def column(index: int, dtype: Any, offset: int = 0) -> Any:
            if index == TextFileIndex.LINE_NUMBER:
                return np.arange(len(lines)) + offset
            texts = lines if index == TextFileIndex.WHOLE_LINE else [row[index] for row in rows]
            return (
                texts
                if dtype == dtypes.string
                else evaluate([operand(strings.to_number(texts, dtype))])[0]
            )

        values = column(value_index, value_dtype, value_index_offset)
        super().__init__(
            column(key_index, key_dtype, value_index_offset), values, key_dtype, value_dtype
        )


class StaticHashTable:
    def __init__(
        self, initializer: KeyValueTensorInitializer, default_value: Any, name: str | None = None
    ) -> None:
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
        size = len(self._keys)
        for bit in reversed(range(size.bit_length())):
            more = select(count + 2**bit < size, count + 2**bit, size)
            count = select(slicing.gather(table, more) <= keys, more, count)
        return select(slicing.gather(table, count) == keys, count, 0)

    @operation
    def lookup(self, keys: Any) -> Any:
        if isinstance(keys, SparseTensor):
            return keys.with_values(self.lookup(keys.values))
        if isinstance(keys, RaggedTensor):
            return keys.with_flat_values(self.lookup(keys.flat_values))
        return self._find(operand(keys, self.key_dtype))

    def _find(self, x: Traced) -> Any:
        if x.dtype is not dtypes.string:
            return slicing.gather(self._values, self._count_up_to(x))
        places = apply_one("find_strings", [x, operand(self._keys)], x.shape, dtypes.int64)
        return slicing.gather(self._values, places + 1)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)


class StaticVocabularyTable(StaticHashTable):
    """Keys that it lacks are hashed to the `num_oov_buckets` ids after the vocabulary's."""

    def __init__(
        self,
        initializer: KeyValueTensorInitializer | None,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets < 1:
            raise ValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}")
        entries = initializer or KeyValueTensorInitializer(
            [], [], lookup_key_dtype or dtypes.string, dtypes.int64
        )
        super().__init__(entries, -1)
        if self.value_dtype is not dtypes.int64:
            raise TypeError(f"a vocabulary's ids must be int64, not {self.value_dtype}")
        self._buckets = num_oov_buckets

    def size(self) -> int:
        return len(self._keys) + self._buckets

    def _find(self, x: Traced) -> Any:
        found = super()._find(x)
        bucket = strings.to_hash_bucket_fast(strings.as_string(x), self._buckets)
        return select(found == -1, bucket + len(self._keys), found)
