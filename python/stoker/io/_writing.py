"""Writing TFRecord files."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stoker import _arrays, _core, errors
from stoker.io._compression import TFRecordOptions, deflate_parameters

Path = str | bytes | os.PathLike[str]
_STEP_BYTES = 16 << 20  # converted and written at a time, between chances for Ctrl-C
_MOST_WRITERS = 16


class TFRecordWriter:
    """Writes records to a file, which gets its name at `close`, or at the first `flush`."""

    _writer: _core.Writer | None = None

    def __init__(self, path: Path, options: str | TFRecordOptions | None = None) -> None:
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._writer = _core.record_writer(os.fsencode(path), deflate_parameters(options))

    def _open_writer(self) -> _core.Writer:
        if self._writer is None:
            raise errors.FailedPreconditionError("the writer is closed")
        return self._writer

    def write(self, record: bytes | str) -> None:
        with self._lock:
            _core.write_record(self._open_writer(), record)

    def flush(self) -> None:
        with self._lock:
            _core.publish(self._open_writer(), False)

    def close(self) -> None:
        with self._lock:
            writer, self._writer = self._writer, None
            if writer is not None:
                _core.publish(writer, True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._writer is not None and self._process == os.getpid():
            self.close()


@dataclass(frozen=True)
class Raw:
    """A column whose rows are each stored as one bytes value, for `decode_raw` to read."""

    array: Any


def _as_column(key: str, column: Any) -> _arrays.Array:
    is_raw = isinstance(column, Raw)
    try:
        array = _arrays.as_array(column.array if is_raw else column, narrow=False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"column {key!r}: {error}") from None
    if not array.ndim:
        raise ValueError(f"column {key!r} has no rows: it is a scalar")
    if array.dtype.kind == ("O" if is_raw else "c"):
        raise TypeError(f"column {key!r}: cannot store {array.dtype} values this way")
    if not is_raw and array.dtype == np.uint64 and (array >> 63).any():
        raise ValueError(f"column {key!r} has values beyond int64")
    return array


def _stored(rows: _arrays.Array, is_raw: bool) -> _arrays.Array:
    if is_raw:
        native = np.ascontiguousarray(rows, rows.dtype.newbyteorder("<"))
        return native.reshape(len(rows), rows[0].size).view(np.uint8)
    if rows.dtype.kind == "O":
        return rows
    return rows.astype(np.float32 if rows.dtype.kind == "f" else np.int64, copy=False)


def write_examples(
    path: Path,
    columns: Mapping[str, Any],
    *,
    shards: int | None = None,
    compression: str | TFRecordOptions | None = None,
) -> list[str]:
    """Writes one Example for each row of the columns, and returns the files' paths.

    Floats are stored as float32, integers and booleans as int64, and strings and `Raw` rows as
    bytes. With `shards`, consecutive rows go to `PATH-00000-of-0000N` and so on.
    `compression` is "GZIP", "ZLIB" or a TFRecordOptions.
    """
    arrays = {key: _as_column(key, column) for key, column in columns.items()}
    lengths = {key: len(array) for key, array in arrays.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"expected columns of one length, found {lengths}")
    paths = [os.fsdecode(path)]
    if shards is not None:
        if operator.index(shards) < 1:
            raise ValueError(f"shards must be positive, not {shards}")
        paths = [f"{paths[0]}-{shard:05}-of-{shards:05}" for shard in range(shards)]
    rows = max(lengths.values())
    step = max(_STEP_BYTES * rows // max(sum(8 * array.size for array in arrays.values()), 1), 1)
    deflate = deflate_parameters(compression)
    stop = threading.Event()

    def write_shard(shard: int) -> None:
        writer = _core.record_writer(os.fsencode(paths[shard]), deflate)
        end = rows * (shard + 1) // len(paths)
        for first in range(rows * shard // len(paths), end, step):
            if stop.is_set():
                return
            last = min(first + step, end)
            part = tuple(
                (key, _arrays.export(_stored(array[first:last], isinstance(columns[key], Raw))))
                for key, array in arrays.items()
            )
            _core.write_examples(writer, part, last - first)
        _core.publish(writer, True)

    if len(paths) == 1:
        write_shard(0)
        return paths
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_WRITERS)) as threads:
        try:
            list(threads.map(write_shard, range(len(paths))))
        finally:
            stop.set()
    return paths
