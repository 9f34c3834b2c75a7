"""Products and sums, with the IPU's arguments."""

from typing import Any

import jax
import jax.numpy as jnp

from stoker._device.foreign import also_tensorflow
from stoker.ipu._config.names import without_effect

__all__ = ["segment_sum", "serialized_matmul"]

_DIMENSIONS = ("a_columns", "a_rows_b_columns", "b_rows")


@also_tensorflow
def serialized_matmul(
    a: Any,
    b: Any,
    serialization_factor: int,
    serialization_dimension: str,
    transpose_a: bool = False,
    transpose_b: bool = False,
    name: str | None = None,
) -> jax.Array:
    """The compiler chooses its own blocks."""
    if serialization_dimension not in _DIMENSIONS:
        raise ValueError(f"serialization_dimension is one of {_DIMENSIONS}")
    without_effect(serialization_factor=(serialization_factor, 1))
    a, b = jnp.asarray(a), jnp.asarray(b)
    with jax.named_scope(name or "serialized_matmul"):
        return jnp.matmul(a.mT if transpose_a else a, b.mT if transpose_b else b)


@also_tensorflow
def segment_sum(data: Any, segment_ids: Any, num_segments: int, name: str | None = None) -> Any:
    with jax.named_scope(name or "segment_sum"):
        return jax.ops.segment_sum(data, segment_ids, num_segments)
