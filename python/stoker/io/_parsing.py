"""Parsing Examples and raw bytes."""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stoker import _arrays, dtypes
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._trace import apply, as_tensor


class FixedLenFeature(NamedTuple):
    """A feature with the same number of values in every record, or absent if it has a default."""

    shape: Any
    dtype: Any
    default_value: Any = None


def _describe(feature: Any) -> tuple[TensorSpec, _arrays.Array | None]:
    if not isinstance(feature, FixedLenFeature):
        raise TypeError(f"expected a stoker.io.FixedLenFeature, found {feature!r}")
    spec = TensorSpec(feature.shape, feature.dtype)
    if spec.dtype not in (dtypes.float32, dtypes.int64, dtypes.string):
        raise TypeError(f"an Example holds float32, int64 or string, not {spec.dtype}")
    if not spec.shape.is_fully_defined():
        raise ValueError(f"all dimensions must be fixed, unlike {spec.shape.as_list()}")
    if feature.default_value is None:
        return spec, None
    return spec, _arrays.as_array(feature.default_value, spec.dtype)


def parse_example(serialized: Any, features: Mapping[str, Any]) -> dict[str, Any]:
    """A tensor for each feature, whose shape is that of `serialized` and then the feature's own."""
    if not features:
        raise ValueError("features must name at least one feature")
    records = as_tensor(serialized, dtypes.string)
    keys = sorted(features)
    settings: dict[str, Any] = {"keys": keys, "dtypes": []}
    results = []
    for index, key in enumerate(keys):
        try:
            spec, settings[f"default.{index}"] = _describe(features[key])
        except (TypeError, ValueError) as error:
            raise type(error)(f"feature {key!r}: {error}") from None
        settings[f"shape.{index}"] = np.array(spec.shape.as_list(), np.int64)
        settings["dtypes"].append(spec.dtype._code)
        results.append(TensorSpec([*records.shape, *spec.shape], spec.dtype))
    return dict(zip(keys, apply("parse_example", [records], results, settings), strict=True))


def parse_single_example(serialized: Any, features: Mapping[str, Any]) -> dict[str, Any]:
    """A tensor for each feature of one record."""
    record = as_tensor(serialized, dtypes.string)
    if record.shape != TensorShape(()):
        raise ValueError(f"expected one record, found {record}; parse_example takes a batch")
    return parse_example(record, features)


def decode_raw(
    input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: int | None = None
) -> Any:
    """Each string's bytes as a vector. `fixed_length` cuts or zero-pads strings to that size."""
    strings, dtype = as_tensor(input_bytes, dtypes.string), dtypes.as_dtype(out_type)
    length = None if fixed_length is None else operator.index(fixed_length)
    if length is not None and length < 1:
        raise ValueError(f"fixed_length must be positive, not {length}")
    spec = TensorSpec([*strings.shape, length and length // dtype.size], dtype)
    settings = {"dtype": dtype._code, "little_endian": bool(little_endian), "fixed_length": length}
    return apply("decode_raw", [strings], [spec], settings)[0]
