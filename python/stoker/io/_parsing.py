"""Parsing Examples and SequenceExamples."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from stoker import _arrays, dtypes
from stoker.io import _partitions
from stoker.ops import _boxes
from stoker.ops._functions import reductions, shapes, slicing
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply
from stoker.ops._tracing.values import operand, operation, required

Features = Mapping[str, Any]


class FixedLenFeature(NamedTuple):
    """A feature with the same number of values in every record, or absent if it has a default."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of one shape. A batch is padded with `default_value` to its longest."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class _RaggedFields(NamedTuple):
    dtype: Any
    value_key: str | None = None
    partitions: tuple[Any, ...] = ()
    row_splits_dtype: Any = dtypes.int32
    validate: bool = False


class RaggedFeature(_RaggedFields):
    """Any number of values, as a RaggedTensor. Each of its `partitions`, outermost first, adds an
    axis. They are always checked."""

    RowLengths, RowLimits = _partitions.RowLengths, _partitions.RowLimits
    RowSplits, RowStarts = _partitions.RowSplits, _partitions.RowStarts
    UniformRowLength, ValueRowIds = _partitions.UniformRowLength, _partitions.ValueRowIds


class SparseFeature(NamedTuple):
    """A SparseTensor of `size`, from a feature of indices for each axis and one of values."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _Request(NamedTuple):
    """One feature as parse_example.c reads it."""

    key: str
    dtype: dtypes.DType
    boxed: int = 1
    shape: TensorShape = TensorShape(())
    default: Any = None


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"feature {name!r}: {error}") from None


def _request(name: str, feature: Any, sequences: bool) -> _Request:
    kinds = (FixedLenSequenceFeature, VarLenFeature, RaggedFeature)
    if not isinstance(feature, kinds if sequences else (FixedLenFeature, *kinds)):
        raise TypeError(f"expected a stoker.io.FixedLenFeature or the like, found {feature!r}")
    dtype = dtypes.as_dtype(feature.dtype)
    if dtype not in (dtypes.float32, dtypes.int64, dtypes.string):
        raise TypeError(f"an Example holds float32, int64 or string, not {dtype}")
    if isinstance(feature, VarLenFeature | RaggedFeature):
        return _Request(getattr(feature, "value_key", None) or name, dtype)
    shape = TensorShape(feature.shape)
    if not shape.is_fully_defined():
        raise ValueError(f"all dimensions must be fixed, unlike {shape}")
    if isinstance(feature, FixedLenFeature):
        default = feature.default_value
        return _Request(
            name, dtype, 0, shape, None if default is None else _arrays.as_array(default, dtype)
        )
    if not sequences and not feature.allow_missing:
        raise ValueError("in an Example, a FixedLenSequenceFeature needs allow_missing=True")
    return _Request(name, dtype, 1 if feature.allow_missing else 2)


def _read(records: Traced, requests: list[_Request], sequences: bool) -> list[Traced]:
    settings: dict[str, Any] = {
        "keys": [request.key for request in requests],
        "dtypes": [request.dtype._code for request in requests],
        "boxed": [request.boxed for request in requests],
        "sequences": sequences,
    }
    specs = []
    for index, request in enumerate(requests):
        settings[f"shape.{index}"] = np.array(request.shape.as_list(), np.int64)
        settings[f"default.{index}"] = request.default
        dtype = dtypes.string if request.boxed else request.dtype
        specs.append(TensorSpec(records.shape + request.shape, dtype))
    return apply("parse_example", [records], specs, settings)


def _opened(feature: Any, request: _Request, column: Traced, depth: int) -> Any:
    if isinstance(feature, FixedLenSequenceFeature):
        inner = TensorShape(feature.shape)
        return _boxes.padded(
            column, request.dtype, depth, feature.default_value, request.key, inner, depth == 2
        )
    if isinstance(feature, VarLenFeature):
        return _boxes.SparseTensorSpec._of(column.shape, request.dtype, depth)._open(column)
    if isinstance(feature, RaggedFeature):
        spec = _boxes.RaggedTensorSpec._of(column.shape, request.dtype, depth)
        return spec._replace(_splits=dtypes.as_dtype(feature.row_splits_dtype))._open(column)
    return column


def _parse(
    records: Traced, features: Features, sequences: bool = False
) -> dict[str, tuple[Any, Traced]]:
    """Each feature's value, and the column that it was made from."""
    waiting = {}
    for name in sorted(features):
        with _about(name):
            waiting[name] = _request(name, features[name], sequences)
    parsed = {}
    while waiting:  # a key that is asked for twice takes another pass
        names = list({request.key: name for name, request in waiting.items()}.values())
        requests = [waiting.pop(name) for name in names]
        for name, request, column in zip(
            names, requests, _read(records, requests, sequences), strict=True
        ):
            with _about(name):
                parsed[name] = _opened(features[name], request, column, 1 + sequences), column
    for name, feature in features.items():
        if isinstance(feature, RaggedFeature) and feature.partitions:
            keys = [part.key for part in feature.partitions if hasattr(part, "key")]
            found = _parse(records, dict.fromkeys(keys, RaggedFeature(dtypes.int64)), sequences)
            values, column = parsed[name]
            with _about(name):
                numbers = {key: value for key, (value, _) in found.items()}
                parsed[name] = _partitions.apply(values, feature, numbers), column
    return parsed


def _sparse(records: Traced, feature: SparseFeature) -> Any:
    keys = [feature.index_key] if isinstance(feature.index_key, str) else list(feature.index_key)
    wanted = dict.fromkeys(keys, VarLenFeature(dtypes.int64))
    parts = _parse(records, wanted | {feature.value_key: VarLenFeature(feature.dtype)})
    values = parts[feature.value_key][0]
    indices = [values.indices[:, :-1]]
    for key in keys:
        index = parts[key][0]
        message = f"features {key!r} and {feature.value_key!r} differ in length"
        indices.append(
            required(index.values, index._listed[3] == values._listed[3], message)[:, None]
        )
    dims = shapes.concat([shapes.shape(records, dtypes.int64), np.ravel(feature.size)], 0)
    places, items = shapes.concat(indices, 1), values.values
    for axis in () if feature.already_sorted else reversed(range(places.shape[1])):
        order = reductions.argsort(places[:, axis])
        places, items = slicing.gather(places, order), slicing.gather(items, order)
    return _boxes.SparseTensor(places, items, dims)


def _in_order(features: Features) -> list[str]:
    """As TensorFlow gives them, which decides the order of `values()`: what it reads as sparse, as
    dense and as ragged, and then what it puts together under other names."""
    sparse: list[str] = []
    dense: list[str] = []
    ragged: list[str] = []
    for name, feature in sorted(features.items()):
        if isinstance(feature, SparseFeature):
            keys = [feature.index_key] if isinstance(feature.index_key, str) else feature.index_key
            sparse += [*sorted(keys), feature.value_key]
        elif isinstance(feature, RaggedFeature):
            ragged.append(feature.value_key or name)
        else:
            (sparse if isinstance(feature, VarLenFeature) else dense).append(name)
    names = dict.fromkeys([*sparse, *dense, *ragged, *sorted(features)])
    return [name for name in names if name in features]


@operation
def parse_example(
    serialized: Any, features: Features, example_names: None = None
) -> dict[str, Any]:
    """A tensor for each feature, whose shape is that of `serialized` and then the feature's own.
    Errors name their file and record, so `example_names` has no use."""
    if not features:
        raise ValueError("features must name at least one feature")
    records = operand(serialized, dtypes.string)
    plain = {name: x for name, x in features.items() if not isinstance(x, SparseFeature)}
    parsed = _parse(records, plain)
    return {
        name: parsed[name][0] if name in plain else _sparse(records, features[name])
        for name in _in_order(features)
    }


def _one_record(serialized: Any) -> Traced:
    record = operand(serialized, dtypes.string)
    if record.shape.rank:
        raise ValueError(f"expected one record, found {record}; the other parsers take a batch")
    return shapes.checked_shape(record, ())


@operation
def parse_single_example(serialized: Any, features: Features, example_names: None = None) -> Any:
    """A tensor for each feature of one record."""
    return parse_example(_one_record(serialized), features)


@operation
def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The context, the feature lists, and the steps that each FixedLenSequenceFeature had."""
    if not context_features and not sequence_features:
        raise ValueError("context_features or sequence_features must name at least one feature")
    records, features = operand(serialized, dtypes.string), sequence_features or {}
    lists = _parse(records, features, sequences=True)
    lengths = {}
    for name, (_, boxes) in lists.items():
        if isinstance(features[name], FixedLenSequenceFeature):
            spec = _boxes.RaggedTensorSpec._of(
                boxes.shape, dtypes.as_dtype(features[name].dtype), 2
            )
            splits = spec._open(boxes)._listed[3]
            lengths[name] = shapes.reshape(splits[1:] - splits[:-1], shapes.shape(records))
    context = parse_example(records, context_features) if context_features else {}
    return context, {name: lists[name][0] for name in _in_order(features)}, lengths


@operation
def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: None = None,
) -> Any:
    """The context and the feature lists of one record."""
    return parse_sequence_example(_one_record(serialized), context_features, sequence_features)[:2]
