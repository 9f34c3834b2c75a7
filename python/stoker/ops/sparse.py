"""Sparse tensors, with the names of tf.sparse."""

from typing import Any

from stoker.ops._boxes import SparseTensor
from stoker.ops._functions import shapes, slicing
from stoker.ops._tracing.values import operand, operation, required

__all__ = ["SparseTensor", "from_dense", "to_dense"]


def _without_repeats(sparse: SparseTensor) -> SparseTensor:
    """Of two entries in one place, only one reads its own number back."""
    numbers = shapes.range(shapes.size(sparse.values))
    kept = slicing.gather_nd(sparse.with_values(numbers)._dense(None), sparse.indices)
    values = required(operand(sparse.values), kept == numbers, "to_dense: an index is repeated")
    return sparse.with_values(values)


@operation
def to_dense(sp_input: Any, default_value: Any = None, validate_indices: bool = True) -> Any:
    """A parsed feature is decoded straight into the result. Indices may be in any order. One
    outside the shape is an error, and with `validate_indices` so is one that is repeated."""
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"expected a SparseTensor, found {sp_input!r}")
    if validate_indices and sp_input._boxes is None:
        sp_input = _without_repeats(sp_input)
    return sp_input._dense(default_value)


@operation
def from_dense(tensor: Any) -> SparseTensor:
    x = operand(tensor)
    indices = slicing.where(x != shapes.zero(x.dtype))
    return SparseTensor(indices, slicing.gather_nd(x, indices), shapes.shape(x))
