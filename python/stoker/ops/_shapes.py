"""Constants and shapes."""

import math
import operator
from typing import Any

from stoker import _arrays, dtypes
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._trace import Tensor, apply, as_tensor


def constant(value: Any, dtype: Any = None) -> Any:
    """A NumPy array with TensorFlow's choice of type: int32 and float32 for Python's numbers."""
    return _arrays.as_array(value, None if dtype is None else dtypes.as_dtype(dtype))


def shape(input: Any, out_type: Any = dtypes.int32) -> Any:
    """The dimensions that a tensor has when the function runs."""
    tensor, dtype = as_tensor(input), dtypes.as_dtype(out_type)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"out_type must be int32 or int64, not {dtype}")
    spec = TensorSpec([tensor.shape.rank], dtype)
    (result,) = apply("shape", [tensor], [spec], {"dtype": dtype._code})
    if isinstance(result, Tensor):
        result._known = tuple(tensor.shape)
    return result


def take_row(tensor: Tensor, index: Any) -> Any:
    if isinstance(index, bool | Tensor) or not hasattr(index, "__index__"):
        raise TypeError(f"a traced tensor takes one integer as its index, not {index!r}")
    row = operator.index(index)
    length = tensor.shape[0] if tensor.shape.rank else 0
    if length is not None and not -length <= row < length:
        raise IndexError(f"index {row} is outside {tensor}")
    spec = TensorSpec(tensor.shape[1:], tensor.dtype)
    (result,) = apply("take_row", [tensor], [spec], {"index": row})
    if isinstance(result, Tensor) and tensor._known:
        result._known = (tensor._known[row],)
    return result


def _reshaped(tensor: Tensor, target: tuple[int | None, ...]) -> list[int | None]:
    fixed = [size for size in target if size is not None and size != -1]
    if target.count(-1) > 1 or any(size < 0 for size in fixed):
        raise ValueError(f"reshape: {list(target)} is not a shape")
    total, part = tensor.shape.num_elements(), math.prod(fixed)
    if total is None or None in target:
        return [None if size == -1 else size for size in target]
    dims = [total // max(part, 1) if size == -1 else size for size in target]
    if TensorShape(dims).num_elements() != total:
        raise ValueError(f"reshape: {tensor} cannot take the shape {list(target)}")
    return dims


def reshape(tensor: Any, shape: Any) -> Any:
    """The same values in another shape, without a copy. One dimension may be -1."""
    values = as_tensor(tensor)
    if isinstance(shape, TensorShape):
        shape = shape.as_list()
    elif isinstance(shape, int):
        shape = [shape]
    is_empty = isinstance(shape, list | tuple) and not shape
    dims = as_tensor(shape, dtypes.int32 if is_empty else None)
    if dims.dtype not in (dtypes.int32, dtypes.int64) or dims.shape.rank != 1 or None in dims.shape:
        raise TypeError(f"reshape: the shape must be a fixed number of integers, not {shape!r}")
    target = dims._known or (None,) * dims.shape[0]
    spec = TensorSpec(_reshaped(values, target), values.dtype)
    return apply("reshape", [values, dims], [spec])[0]
