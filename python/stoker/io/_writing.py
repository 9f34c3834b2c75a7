"""Writing TFRecord files."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stoker import _arrays, _core
from stoker.io._compression import TFRecordOptions, deflate_parameters
from stoker.io._output import Output, record_output

Path = str | bytes | os.PathLike[str]
_STEP_BYTES = 16 << 20  # converted and written at a time, between chances for Ctrl-C
_MOST_WRITERS = 16


class TFRecordWriter:
    """Writes records to a file, which gets its name at `close`, or at the first `flush`.

    After a failed write, or an exception in its `with` block, an older file of that name remains.
    """

    def __init__(self, path: Path, options: str | TFRecordOptions | None = None) -> None:
        self._output = record_output(os.fsencode(path), deflate_parameters(options))

    def write(self, record: bytes | str) -> None:
        self._output.call(_core.write_record, record)

    def flush(self) -> None:
        self._output.publish_so_far()

    def close(self) -> None:
        self._output.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._output.leave(exception[1])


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


def in_parallel(work: Callable[[int], None], count: int, stop: threading.Event) -> None:
    if count == 1:
        return work(0)
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_WRITERS)) as threads:
        try:
            list(threads.map(work, range(count)))
        except BaseException:
            stop.set()
            threads.shutdown(cancel_futures=True)
            raise


def write_examples(
    path: Path,
    columns: Mapping[str, Any],
    *,
    shards: int | None = None,
    compression: str | TFRecordOptions | None = None,
) -> list[str]:
    """Writes one Example for each row of the columns, and returns the files' paths.

    Floats are stored as float32, integers and booleans as int64, and strings and `Raw` rows as
    bytes. With `shards`, consecutive rows go to `PATH-00000-of-0000N` and so on, which replace
    older files all together or not at all. `compression` is "GZIP", "ZLIB" or a TFRecordOptions.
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

    outputs: dict[int, Output] = {}

    def write_shard(shard: int) -> None:
        output = record_output(os.fsencode(paths[shard]), deflate)
        output.closes_when_dropped, outputs[shard] = False, output
        end = rows * (shard + 1) // len(paths)
        for first in range(rows * shard // len(paths), end, step):
            if stop.is_set():
                return
            last = min(first + step, end)
            part = tuple(
                (key, _arrays.export(_stored(array[first:last], isinstance(columns[key], Raw))))
                for key, array in arrays.items()
            )
            output.call(_core.write_examples, part, last - first)
        output.call(_core.seal)

    try:
        in_parallel(write_shard, len(paths), stop)
        if len(paths) > 1:  # each keeps what it replaces, until all are in place
            in_parallel(lambda shard: outputs[shard].publish(False), len(paths), stop)
        for output in outputs.values():
            output.publish(True)
    except BaseException as error:
        for output in list(outputs.values()):
            output.discard(error)
        raise
    for output in outputs.values():  # from here on, nothing is taken back
        output.closes_when_dropped = True
    for output in outputs.values():
        output.close()
    return paths
