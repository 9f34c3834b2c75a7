"""Rows of differing lengths, with the names of tf.ragged."""

from collections.abc import Callable, Sequence
from typing import Any

from stoker.ops._boxes import RaggedTensor
from stoker.ops._functions import shapes
from stoker.ops._tracing.values import operation

__all__ = ["constant", "map_flat_values"]


@operation
def constant(pylist: Sequence[Any], dtype: Any = None) -> Any:
    """Of a list of rows, each a list of numbers or strings."""
    if not any(isinstance(row, list | tuple) for row in pylist):
        return shapes.constant(pylist, dtype)
    values = shapes.constant([value for row in pylist for value in row], dtype)
    return RaggedTensor.from_row_lengths(values, [len(row) for row in pylist])


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` on the values of the ragged arguments, which must have the same rows."""
    model = next((x for x in (*args, *kwargs.values()) if isinstance(x, RaggedTensor)), None)
    if model is None:
        return op(*args, **kwargs)
    flat = model._values_of
    return model.with_flat_values(
        op(*map(flat, args), **{key: flat(x) for key, x in kwargs.items()})
    )
