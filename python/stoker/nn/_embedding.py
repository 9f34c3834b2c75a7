"""Rows of a table that is on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stoker._device.foreign import also_tensorflow
from stoker._jax.checks import checked_ids


def as_indices(ids: Any) -> jax.Array:
    indices = jnp.asarray(ids)
    if not jnp.issubdtype(indices.dtype, jnp.integer):
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    return indices


@also_tensorflow
def embedding_lookup(params: Any, ids: Any, clip_indices: bool = False) -> jax.Array:
    """The rows `ids` of `params`. An id outside the table is an error, or if indices are clipped
    takes the nearest row."""
    params, ids = jnp.asarray(params), as_indices(ids)
    if not params.ndim or not len(params):
        raise ValueError(f"a table of shape {params.shape} has no rows")
    if not clip_indices:
        ids = checked_ids(ids, len(params))
    # A gather clamps by itself, but the scatter of its gradient would drop such ids.
    last = min(len(params) - 1, np.iinfo(ids.dtype).max)
    return jnp.take(params, jnp.clip(ids, 0, last), axis=0, mode="clip")
