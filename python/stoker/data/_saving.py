"""Datasets on disk, in the layout of tf.data's `save`, so that each loads what the other saved.

FOLDER/dataset_spec.pb                 the element's spec, as a StructuredValue
FOLDER/snapshot.metadata               names the run; it is written last
FOLDER/RUN/SHARD.shard/PART.snapshot   TFRecords: a TensorProto for each tensor of each element
"""

from __future__ import annotations

import collections
import itertools
import os
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stoker import _core, _nest, _seeds, dtypes, errors, ops
from stoker.data._groups import DatasetSpec
from stoker.data._stages import label
from stoker.io import gfile, parse_tensor, serialize_tensor
from stoker.io._compression import deflate_parameters
from stoker.io._messages import _fields, _read_varint, varint
from stoker.io._output import Output, record_output
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Traced

_SPEC, _METADATA = "dataset_spec.pb", "snapshot.metadata"
_VERSION = 2
_MOST_SHARDS, _MOST_DEPTH = 512, 100

# The fields of StructuredValue, and of SnapshotMetadataRecord.
_NONE, _TENSOR, _LIST, _TUPLE, _DICT, _NAMED_TUPLE = 1, 33, 51, 52, 53, 54
_RUN, _TIME, _FORMAT, _TYPES, _COUNT, _IS_WHOLE = 2, 3, 4, 5, 6, 1000


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def _all(message: bytes, number: int) -> list[bytes]:
    return [content for field, content in _fields(message) if field == number]


def _last(message: bytes, number: int) -> bytes:
    return [b"", *_all(message, number)][-1]


def _number(message: bytes, number: int) -> int:
    return (_read_varint(_last(message, number) or b"\0", 0)[0] + 2**63) % 2**64 - 2**63


def _pairs(number: int, items: Mapping[str, Any]) -> bytes:
    if not all(isinstance(key, str) for key in items):
        raise TypeError(f"save: the keys of a dict must be strings, unlike {list(items)}")
    return b"".join(_field(number, _field(1, k) + _field(2, _encoded(x))) for k, x in items.items())


def _encoded(spec: Any) -> bytes:
    if spec is None:
        return _field(_NONE, b"")
    if isinstance(spec, Mapping):
        return _field(_DICT, _pairs(1, spec))
    if hasattr(spec, "_asdict"):
        return _field(_NAMED_TUPLE, _field(1, type(spec).__name__) + _pairs(2, spec._asdict()))
    if isinstance(spec, tuple | list):
        return _field(_TUPLE, b"".join(_field(1, _encoded(item)) for item in spec))
    if type(spec) is not TensorSpec:
        raise TypeError(f"save takes dense tensors, not {spec}: map it to its parts, or use cache")
    shape = _field(3, 1)
    if spec.shape.rank is not None:
        shape = b"".join(_field(2, _field(1, -1 if n is None else n)) for n in spec.shape)
    return _field(_TENSOR, _field(2, shape) + _field(3, spec.dtype.as_datatype_enum))


def _tensor_spec(message: bytes) -> TensorSpec:
    shape, code = _last(message, 2), _number(message, 3)
    sizes = [_number(dim, 1) for dim in _all(shape, 2)]
    for dtype in vars(dtypes).values():
        if isinstance(dtype, dtypes.DType) and dtype.as_datatype_enum == code:
            dims = None if _number(shape, 3) else [None if n < 0 else n for n in sizes]
            return TensorSpec(dims, dtype)
    raise errors.UnimplementedError(f"a tensor has TensorFlow's type number {code}")


def _decoded(message: bytes, depth: int = 0) -> Any:
    def pairs(number: int) -> dict[str, Any]:
        entries = _all(content, number)
        return {_last(x, 1).decode(): _decoded(_last(x, 2), depth + 1) for x in entries}

    ((kind, content),) = _fields(message)
    if depth > _MOST_DEPTH:
        raise ValueError("it is nested too deeply")
    if kind in (_TUPLE, _LIST):
        return tuple(_decoded(item, depth + 1) for item in _all(content, 1))
    if kind == _NAMED_TUPLE:
        items = pairs(2)
        make: Any = collections.namedtuple
        return make(_last(content, 1).decode(), items)(**items)
    if kind not in (_NONE, _DICT, _TENSOR):
        raise errors.UnimplementedError("it has ragged or sparse tensors, or datasets")
    return pairs(1) if kind == _DICT else _tensor_spec(content) if kind == _TENSOR else None


def _check_compression(compression: str | None) -> None:
    if compression not in (None, "", "NONE", "AUTO", "GZIP", "ZLIB"):
        raise errors.UnimplementedError(f"compression is GZIP, ZLIB or None, not {compression!r}")


def _write(path: str, content: bytes) -> None:
    with gfile.GFile(path, "wb") as file:
        file.write(content)


def save(dataset: Any, path: Any, compression: str | None, shard_func: Any) -> None:
    _check_compression(compression)
    deflate = deflate_parameters(compression if compression in ("GZIP", "ZLIB") else None)
    folder, run, spec = os.fsdecode(path), str(_seeds.entropy()), _encoded(dataset.element_spec)
    if dataset.cardinality() == -1:
        raise ValueError("save: the dataset has no end")
    outputs: dict[int, Output] = {}

    def serialized(*element: Any) -> Any:
        shard = ops.cast(shard_func(*element) if shard_func else 0, dtypes.int64)
        return ops.ensure_shape(shard, ()), *map(serialize_tensor, _nest.flatten(element))

    def writer_of(shard: int) -> Any:
        if shard not in outputs:
            if shard < 0 or len(outputs) == _MOST_SHARDS:
                raise ValueError(f"shard_func may give {_MOST_SHARDS} numbers, none negative")
            gfile.makedirs(inner := gfile.join(folder, run, f"{shard:08}.shard"))
            name = os.fsencode(gfile.join(inner, "00000000.snapshot"))
            outputs[shard] = record_output(name, deflate)
            outputs[shard].closes_when_dropped = False
        return outputs[shard]._handle

    try:
        count = _core.Iterator(dataset.map(serialized)._plan).write_records(writer_of)
        for output in outputs.values():
            output.close()
    except BaseException as error:
        for output in outputs.values():
            output.discard(error)
        raise
    types = b"".join(varint(x.dtype.as_datatype_enum) for x in _nest.flatten(dataset.element_spec))
    facts: dict[int, Any] = {
        _RUN: run,
        _TIME: time.time_ns() // 1000,
        _FORMAT: _VERSION,
        _TYPES: types,
    }
    facts |= {_COUNT: count, _IS_WHOLE: 1}
    gfile.makedirs(folder)
    _write(gfile.join(folder, _SPEC), spec)
    _write(gfile.join(folder, _METADATA), b"".join(itertools.starmap(_field, facts.items())))


def _parsed(folder: str, name: str, parse: Callable[[bytes], Any]) -> Any:
    path = gfile.join(folder, name)
    if not gfile.exists(path):
        raise errors.NotFoundError(f"load: {folder} holds no saved dataset: it has no {name}")
    with gfile.GFile(path, "rb") as file:
        content = file.read()
    try:
        return parse(content)
    except errors.UnimplementedError as error:
        raise errors.UnimplementedError(f"cannot load {path}: {error}") from None
    except (errors.InvalidArgumentError, ValueError) as error:
        raise errors.DataLossError(f"{path} is damaged: {error}") from None


def _run_and_count(metadata: bytes) -> tuple[str, int]:
    if not _number(metadata, _IS_WHOLE) or _number(metadata, _COUNT) < 0:
        raise ValueError("it does not say that saving has finished")
    if (version := _number(metadata, _FORMAT)) != _VERSION:
        raise errors.UnimplementedError(f"it has version {version}, and {_VERSION} is read")
    return _last(metadata, _RUN).decode(), _number(metadata, _COUNT)


class _ShardSpec(DatasetSpec):
    def _open(self, column: Any) -> Any:
        if isinstance(column, Traced):
            column = Traced(TensorSpec(self.shape, self.dtype), column._output)
        return self._make(column)


def _as_shards(rows: Any, spec: Any, read: Callable[[Any], Any]) -> Any:
    """Makes each element of a new dataset stand for the dataset that `read` makes of it."""
    rows._spec = _ShardSpec(spec, rows._spec.shape)._replace(_make=read)
    return rows


def load(datasets: Any, path: Any, spec: Any, compression: str | None, reader_func: Any) -> Any:
    """`datasets` is the class Dataset."""
    _check_compression(compression)
    folder = os.fsdecode(path)
    run, count = _parsed(folder, _METADATA, _run_and_count)
    spec = _parsed(folder, _SPEC, _decoded) if spec is None else spec
    leaves = _nest.flatten(spec)
    if not leaves or any(type(leaf) is not TensorSpec for leaf in leaves):
        raise TypeError(f"load gives dense tensors, not {spec}")
    found = gfile.glob(gfile._literal(gfile.join(folder, run)) + "/*.shard/*.snapshot")
    shards = [list(map(os.fsencode, x)) for _, x in itertools.groupby(found, os.path.dirname)]
    names = np.full((len(shards), max(map(len, shards), default=1)), b"", object)
    for row, parts in zip(names, shards, strict=True):
        row[: len(parts)] = parts

    def parse(records: Any) -> Any:
        tensors = (parse_tensor(records[i], leaf.dtype) for i, leaf in enumerate(leaves))
        return _nest.packer(spec)(list(map(ops.ensure_shape, tensors, (x.shape for x in leaves))))

    def read(parts: Any) -> Any:
        files = datasets.from_tensor_slices(parts).filter(lambda name: name != b"")
        text = TensorSpec((), dtypes.string)
        records = files._then("records", text, max_record_bytes=2**31, **label("load", None))
        return records.batch(len(leaves), True).map(parse)

    rows = _as_shards(datasets.from_tensor_slices(names), spec, read)
    if reader_func:
        return reader_func(rows)
    elements = rows.interleave(lambda shard: shard, max(min(len(shards), _MOST_SHARDS), 1))
    cause = f"load: the files in {gfile.join(folder, run)} are not those that were saved"
    return elements._then("counted", spec, count=count, _cause=cause, **label("load", None))


def snapshot(
    dataset: Any, path: Any, compression: Any, reader_func: Any, shard_func: Any, name: str | None
) -> Any:
    if shard_func:
        raise errors.UnimplementedError("a snapshot has one shard; for several, use save and load")
    if compression not in (None, "", "NONE", "AUTO"):
        warnings.warn(f"a snapshot is stored uncompressed, not as {compression}", stacklevel=3)
    gfile.makedirs(path)
    stored = dataset._cached_in(
        gfile.join(os.fsdecode(path), "snapshot"), **label("snapshot", name)
    )
    if not reader_func:
        return stored
    return reader_func(_as_shards(dataset.from_tensors(b""), stored._spec, lambda _: stored))
