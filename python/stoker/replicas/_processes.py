"""What the processes of a job do outside their programs. All must make the same calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from stoker import _core
from stoker._device import replication, running
from stoker.replicas._collectives import all_reduce

if TYPE_CHECKING:
    from stoker.data import Dataset


def process_count() -> int:
    """How many processes the launcher started; 1 without one. Does not load MPI."""
    return _core.processes()[0]


def process_index() -> int:
    """This process's number among them."""
    return _core.processes()[1]


def shard(dataset: Dataset) -> Dataset:
    """This process's share: each element goes to one process, whatever shuffles came before. Apply
    it early, best to the list of files."""
    count = process_count()
    return dataset._shard_together(count, process_index()) if count > 1 else dataset


_all_reduce = jax.jit(all_reduce, static_argnums=1)


def reduce_over_processes(arrays: Any, reducer: str) -> Any:
    device = running.find_device()
    with jax.default_device(device), running.own_errors(), replication.local_count(1):
        return jax.device_get(_all_reduce(arrays, reducer))


def barrier() -> None:
    """Returns when all processes have called it."""
    if process_count() > 1:
        reduce_over_processes(np.int32(0), "first")


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _to_host(leaf: Any) -> np.ndarray[Any, Any]:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    if array.dtype.hasobject or array.dtype.kind in "SU":
        raise TypeError(f"only numbers can be broadcast, not {type(leaf).__name__}")
    return array


def _like(leaf: Any, array: np.ndarray[Any, Any], raw: np.ndarray[Any, Any]) -> Any:
    received = np.array(raw).view(array.dtype).reshape(array.shape)
    if not isinstance(leaf, jax.Array):
        return received if isinstance(leaf, np.ndarray) else type(leaf)(received[()])
    placed = jax.device_put(received, leaf.sharding)
    return (
        jax.random.wrap_key_data(placed, impl=jax.random.key_impl(leaf))
        if _is_key(leaf)
        else placed
    )


def broadcast(values: Any) -> Any:
    """The first process's values, bit for bit. All give a pytree with the same types and shapes."""
    leaves, structure = jax.tree.flatten(values)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise TypeError("broadcast works outside traced functions")
    arrays = list(map(_to_host, leaves))
    if process_count() == 1:
        return values
    # As bytes, since JAX would narrow 64-bit numbers.
    received = reduce_over_processes([array.ravel().view(np.uint8) for array in arrays], "first")
    return jax.tree.unflatten(structure, map(_like, leaves, arrays, received))
