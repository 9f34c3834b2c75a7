"""Sparse tensors, with the names of tf.sparse."""

from typing import Any

from stoker.ops._boxes import SparseTensor
from stoker.ops._trace import operation

__all__ = ["SparseTensor", "to_dense"]


@operation
def to_dense(sp_input: Any, default_value: Any = None, validate_indices: bool = True) -> Any:
    """A parsed feature is decoded straight into the result. Indices may be in any order, and one
    outside the shape is always an error."""
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"expected a SparseTensor, found {sp_input!r}")
    return sp_input._dense(default_value)
