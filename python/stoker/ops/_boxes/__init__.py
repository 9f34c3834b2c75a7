"""Sparse and ragged tensors, and the strings in which a dataset holds them."""

from stoker.ops._boxes.forms import BoxSpec, has_rows, padded, unbatch_settings
from stoker.ops._boxes.ragged import RaggedTensor, RaggedTensorSpec
from stoker.ops._boxes.sparse import SparseTensor, SparseTensorSpec, SparseTensorValue

__all__ = [
    "BoxSpec",
    "RaggedTensor",
    "RaggedTensorSpec",
    "SparseTensor",
    "SparseTensorSpec",
    "SparseTensorValue",
    "has_rows",
    "padded",
    "unbatch_settings",
]
