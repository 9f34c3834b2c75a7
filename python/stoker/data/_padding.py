"""The arguments of padded_batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker import _arrays, _nest, dtypes
from stoker.data._generator import flatten_like
from stoker.ops._spec import TensorSpec


def _padded_dims(spec: TensorSpec, shape: Any) -> list[int | None]:
    if shape is None:
        if spec.shape.rank is None:
            raise ValueError(f"padded_batch needs padded_shapes for {spec}, whose rank is unknown")
        return spec.shape.as_list()
    sizes = [shape] if isinstance(shape, int | np.integer) else shape
    dims = [None if size is None or size == -1 else int(size) for size in sizes]
    if spec.shape.rank is not None:
        pairs = zip(spec.shape, dims, strict=False)
        if len(dims) != spec.shape.rank or any(a and b is not None and a > b for a, b in pairs):
            raise ValueError(f"the padded shape {dims} does not fit {spec}")
    return dims


def _padding(spec: TensorSpec, value: Any) -> _arrays.Array:
    if value is None:
        value = b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.dtype)
    array = _arrays.as_array(value, spec.dtype)
    if array.ndim:
        raise ValueError(f"a padding value must be a scalar, not {value!r}")
    return array


def plan(element_spec: Any, padded_shapes: Any, padding_values: Any) -> tuple[Any, dict[str, Any]]:
    """The spec of a padded row, and the settings of src/data/columns/padding.h."""
    leaves = _nest.flatten(element_spec)
    if any(type(leaf) is not TensorSpec for leaf in leaves):
        raise TypeError(f"padded_batch takes only dense tensors, not {element_spec}")
    shapes = (
        [None] * len(leaves) if padded_shapes is None else flatten_like(element_spec, padded_shapes)
    )
    values = [padding_values] * len(leaves)
    if isinstance(padding_values, Mapping | tuple):
        values = flatten_like(element_spec, padding_values, spreads_none=True)
    rows, settings = [], {}
    for index, (leaf, shape, value) in enumerate(zip(leaves, shapes, values, strict=True)):
        dims = _padded_dims(leaf, shape)
        rows.append(TensorSpec(dims, leaf.dtype))
        settings[f"shape.{index}"] = np.array([-1 if n is None else n for n in dims], np.int64)
        settings[f"padding.{index}"] = _padding(leaf, value)
    return _nest.packer(element_spec)(rows), settings
