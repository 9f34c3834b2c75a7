"""A parcel is one string that holds a whole tensor: see src/data/ops/parcels.c."""

from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._functions import control, reductions, shapes, slicing
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply, apply_one
from stoker.ops._tracing.values import as_tensor, checked, operand


def wrap(value: Any) -> Traced:
    return apply_one("wrap", [as_tensor(value)], (), dtypes.string)


def wrap_column(value: Any) -> Traced:
    """Of a part of an element, as its dataset holds it."""
    return wrap(getattr(value, "_opened_from", value))


def unwrap(parcels: Any, spec: TensorSpec, padding: Any = None, dims: Any = None) -> Any:
    """Stacks what one parcel or a vector of them holds, each of which fits `spec`. With `padding`
    they may be smaller than `dims`, in which -1 stands for the longest."""
    x, is_dense = operand(parcels), type(spec) is TensorSpec
    filler = (
        operand(padding)
        if padding is not None
        else shapes.zero(spec.dtype if is_dense else dtypes.string)
    )
    any_rank = not (is_dense and spec.shape)
    if dims is None:
        dims = np.array([] if any_rank else [-1 if n is None else n for n in spec.shape], np.int64)
    result = spec._batched(x.shape[0]) if x.shape.rank else spec
    settings = {"pads": padding is not None, "any_rank": any_rank}
    return result._open(apply("unwrap", [x, filler, operand(dims)], [result], settings)[0])


def joined(parcels: Any, spec: TensorSpec) -> tuple[Any, Any]:
    """What a vector of them holds, joined along the first axis; and the length of each."""
    one = TensorSpec([None] + spec.shape[1:], spec.dtype)
    dims = control.map_fn(lambda x: shapes.shape(unwrap(x, one), dtypes.int64), parcels)
    rows = unwrap(parcels, one, shapes.zero(spec.dtype))
    if not one.shape[1:].is_fully_defined():
        fits = reductions.reduce_all(dims[:, 1:] == dims[:1, 1:])
        rows = checked(rows, fits, "tensors that are joined may differ only in their first axis")
    return slicing.boolean_mask(rows, shapes.sequence_mask(dims[:, 0])), dims[:, 0]
