"""Tables that stay outside the program, in memory or in a file. See src/runtime/calls/tables.h."""

from __future__ import annotations

import contextlib
import errno
import mmap
import operator
import os
import uuid
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from stoker import _core
from stoker._device import calls
from stoker._device.foreign import also_tensorflow
from stoker._jax.primitives import is_differentiating
from stoker.nn._embedding import as_indices

_BYTES_AT_A_TIME = 1 << 24


def _fill(table: np.ndarray[Any, Any], initializer: Any) -> None:
    if not callable(initializer):
        table[:] = initializer
        return
    step = max(1, _BYTES_AT_A_TIME // table[0].nbytes)
    for start in range(0, len(table), step):
        rows = table[start : start + step]
        rows[:] = initializer(rows.shape, table.dtype)


def _check_table(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"a host embedding has the shape (rows, width), not {shape}")
    if not dtype.isnative or not jnp.issubdtype(dtype, jnp.number):
        raise TypeError(f"a host embedding cannot hold {dtype}")


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _create_file(path: str, shape: tuple[int, ...], dtype: np.dtype[Any], initializer: Any) -> None:
    """The file appears whole or not at all, and never replaces another."""
    if dtype.kind == "V":
        raise TypeError(f"a .npy file cannot hold {dtype}")
    draft = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        table = np.lib.format.open_memmap(draft, "w+", dtype, shape)
        # A full disk is an error now; under a later write to the mapping it would be a signal.
        with open(draft, "r+b") as file:
            os.posix_fallocate(file.fileno(), 0, os.path.getsize(draft))
        if initializer is not None:
            _fill(table, initializer)
        table.flush()
        _sync(draft)
        os.link(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    _sync(os.path.dirname(path) or os.curdir)


class HostEmbedding:
    """A table of which a program touches only the rows that it names.

    It uses `table`, a row-major matrix, in place. With a `learning_rate` it trains by SGD; the
    updates of `accumulation` calls are applied together.
    """

    def __init__(
        self, table: Any, learning_rate: float | None = None, *, accumulation: int = 1
    ) -> None:
        if not isinstance(table, np.ndarray):
            raise TypeError(f"the table must be a NumPy array, not {type(table).__name__}")
        _check_table(table.shape, table.dtype)
        if not (table.flags.c_contiguous and table.flags.aligned):
            raise ValueError("the table must be row-major and aligned")
        if operator.index(accumulation) < 1:
            raise ValueError(f"accumulation must be at least 1, not {accumulation}")
        trains = learning_rate is not None
        if trains and not (table.flags.writeable and jnp.issubdtype(table.dtype, jnp.floating)):
            raise ValueError("a table that trains must be writable, and hold floating-point values")
        self._table, self._learning_rate, self._key = table, learning_rate, uuid.uuid4().hex
        self._handle = _core.host_table(
            self._key, table, table.dtype.name, table.shape[1], accumulation if trains else 0
        )

    @classmethod
    def create(
        cls,
        shape: tuple[int, int],
        dtype: Any = np.float32,
        *,
        path: str | os.PathLike[str] | None = None,
        initializer: Callable[[tuple[int, ...], Any], Any] | Any = None,
        learning_rate: float | None = None,
        accumulation: int = 1,
    ) -> Self:
        """A new table of zeros, in memory or in a new .npy file. An initializer is a value, or is
        called as `initializer(shape, dtype)` for one block of rows after another."""
        sizes, dtype = tuple(map(operator.index, shape)), np.dtype(dtype)
        _check_table(sizes, dtype)
        if path is not None:
            if os.path.lexists(path):
                raise FileExistsError(f"{os.fspath(path)} exists: use HostEmbedding.open")
            _create_file(os.fspath(path), sizes, dtype, initializer)
            return cls.open(path, learning_rate, accumulation=accumulation)
        table = np.zeros(sizes, dtype)
        if initializer is not None:
            _fill(table, initializer)
        return cls(table, learning_rate, accumulation=accumulation)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        learning_rate: float | None = None,
        *,
        accumulation: int = 1,
    ) -> Self:
        """Maps a .npy file, which may be larger than memory. Updates go to the file."""
        # Opened for writing, NumPy would pad a file that is cut short.
        try:
            table = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} is not a whole .npy file: {error}") from None
        if learning_rate is not None:
            table = np.lib.format.open_memmap(path, "r+")
        if isinstance(table.base, mmap.mmap):
            table.base.madvise(mmap.MADV_RANDOM)
        return cls(table, learning_rate, accumulation=accumulation)

    @property
    def table(self) -> np.ndarray[Any, Any]:
        """The rows themselves, not a copy."""
        return self._table

    @property
    def learning_rate(self) -> float | None:
        return self._learning_rate

    def flush(self) -> None:
        """Waits until a file has the updates that have been applied."""
        if isinstance(self._table, np.memmap):
            self._table.flush()

    def _target(self, name: str, clip: bool) -> calls.Target:
        if jax.dtypes.canonicalize_dtype(self._table.dtype) != self._table.dtype:
            raise TypeError(f"a table of {self._table.dtype} needs JAX's x64 mode")
        config = self._key + (",clip" if clip else "")
        return calls.Target(name, "a host embedding", config.encode(), owner=self._handle)

    def _indices(self, indices: Any) -> tuple[jax.Array, tuple[int, ...]]:
        if len(self._table) > 1 << 31 and jax.dtypes.canonicalize_dtype(np.int64) != np.int64:
            raise ValueError(f"a table of {len(self._table)} rows needs JAX's x64 mode")
        array = as_indices(indices)
        return array, (*array.shape, self._table.shape[1])

    @also_tensorflow
    def lookup(self, indices: Any, clip_indices: bool = False, *, anchor: Any = None) -> jax.Array:
        """The rows, on a new last axis. Unless indices are clipped, one outside is an error.

        JAX differentiates only what depends on its arguments. So to train, pass any one of the
        differentiated arrays as `anchor`: the backward pass then calls `update`.
        """
        ids, shape = self._indices(indices)
        target = self._target("stoker.table_lookup", clip_indices)
        result = calls.array_type(shape, self._table.dtype)

        def rows(ids: jax.Array, _: Any) -> Any:
            return calls.call(target, [ids], [result])[0]

        def backward(ids: jax.Array, gradients: jax.Array) -> tuple[None, None]:
            self.update(ids, gradients, clip_indices)
            return None, None

        if anchor is None and self._learning_rate is not None and is_differentiating():
            raise ValueError(
                "this lookup would not train the host embedding: pass one of the differentiated "
                "arrays as anchor, or anchor=0.0 to leave the table as it is"
            )
        if anchor is None or self._learning_rate is None:
            return jnp.asarray(rows(ids, None))
        trained = jax.custom_vjp(rows)
        trained.defvjp(lambda ids, anchor: (rows(ids, anchor), ids), backward)
        return jnp.asarray(trained(ids, anchor))

    def update(
        self, indices: Any, gradients: Any, clip_indices: bool = False, *, learning_rate: Any = None
    ) -> None:
        """Subtracts the gradients, times the learning rate, from their rows. Repeats add up."""
        if self._learning_rate is None:
            raise ValueError("the host embedding is frozen: give it a learning_rate")
        ids, shape = self._indices(indices)
        target = self._target("stoker.table_update", clip_indices)
        gradients = jnp.asarray(gradients, self._table.dtype)
        if gradients.shape != shape:
            raise ValueError(f"the gradients must have the shape {shape}, not {gradients.shape}")
        rate = self._learning_rate if learning_rate is None else learning_rate
        wide = jnp.promote_types(self._table.dtype, jnp.float32)
        calls.call(target, [ids, gradients, jnp.asarray(rate, wide).reshape(())], [])
