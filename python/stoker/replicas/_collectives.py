"""What replicas do together. Each function takes an array or any pytree of arrays."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from stoker._device import replication as _replication
from stoker._device import running
from stoker._device.foreign import also_tensorflow
from stoker._jax import collectives

# Each op of reduce_scatter, and the runtime's reducer for it.
_REDUCERS = {
    "add": "add",
    "mean": "add",
    "square_add": "add",
    "mul": "multiply",
    "min": "minimum",
    "max": "maximum",
    "logical_and": "and",
    "logical_or": "or",
    "local": "",
}


def count() -> int:
    """The replicas of all processes, on the device in use."""
    return _replication.current().total


def local_count() -> int:
    """The replicas in this process."""
    return _replication.current().local


@also_tensorflow
def index() -> Any:
    """In a traced function, the replica's number among those of all processes, as an int32."""
    replication = _replication.current()
    first = replication.process_index * replication.local
    if replication.local == 1:
        return jnp.int32(first)
    with running.on_device():
        return collectives.member.bind(options=replication.options)[0].astype("int32") + first


def exchange(primitive: Any, reducer: str, tree: Any, group_size: int | None) -> Any:
    """One call of a collective on all the leaves."""
    replication = _replication.current()
    size = replication.group_size(group_size)
    leaves, structure = jax.tree.flatten(tree)
    if not leaves:
        return tree
    group = replication.group_options(size)
    with running.on_device():
        arrays = map(jnp.asarray, leaves)
        return jax.tree.unflatten(
            structure, primitive.bind(*arrays, reducer=reducer, group=group, size=size)
        )


def all_reduce(tree: Any, reducer: str, group_size: int | None = None) -> Any:
    if _replication.current().group_size(group_size) == 1:
        return jax.tree.map(jnp.asarray, tree)
    return exchange(collectives.all_reduce, reducer, tree, group_size)


def _countable(x: Any) -> Any:
    return jnp.asarray(x, "int32") if jnp.result_type(x) == jnp.bool_ else x


@also_tensorflow
def cross_replica_sum(x: Any, group_size: int | None = None) -> Any:
    """The elementwise sum over the group, with the same bits on all its replicas."""
    return all_reduce(jax.tree.map(_countable, x), "add", group_size)


@also_tensorflow
def cross_replica_mean(x: Any, group_size: int | None = None) -> Any:
    """The elementwise mean over the group."""
    size = _replication.current().group_size(group_size)

    def is_narrow(leaf: Any) -> bool:
        return bool(jnp.result_type(leaf) == jnp.float16)  # whose sum could overflow

    totals = cross_replica_sum(jax.tree.map(lambda a: a / size if is_narrow(a) else a, x), size)
    return jax.tree.map(lambda a: a if is_narrow(a) else a / size, totals)


@also_tensorflow
def all_gather(x: Any, group_size: int | None = None) -> Any:
    """The group's values, in its order, on a new first axis."""
    if _replication.current().group_size(group_size) == 1:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], x)
    return jax.tree.map(lambda a: exchange(collectives.all_gather, "", a, group_size), x)


@also_tensorflow
def reduce_scatter(x: Any, group_size: int | None = None, op: str = "add") -> Any:
    """Reduces vectors of length n over a group of k, and gives its member i part i of the result.

    Parts have ceil(n / k) elements, with zeros at the end. `op` is add, mean, square_add, mul, min,
    max, logical_and, logical_or, or local, which takes the part from the replica's own vector.
    """
    if op not in _REDUCERS:
        raise ValueError(f"op must be one of {', '.join(_REDUCERS)}, not {op!r}")
    size = _replication.current().group_size(group_size)

    def rows_of(leaf: Any) -> Any:
        vector = jnp.asarray(_countable(leaf) if _REDUCERS[op] == "add" else leaf)
        if vector.ndim != 1:
            raise ValueError(f"reduce_scatter takes vectors, not the shape {vector.shape}")
        if op.startswith("logical") and vector.dtype != jnp.bool_:
            raise TypeError(f"{op} takes booleans, not {vector.dtype}")
        padded = jnp.pad(
            vector * vector if op == "square_add" else vector, (0, -len(vector) % size)
        )
        return padded.reshape(size, len(padded) // size)

    rows = jax.tree.map(rows_of, x)
    if op == "local" or size == 1:
        parts = jax.tree.map(lambda leaf: leaf[index() % size], rows)
    else:
        parts = exchange(collectives.reduce_scatter, _REDUCERS[op], rows, size)
    return jax.tree.map(lambda part: part / size, parts) if op == "mean" else parts


@also_tensorflow
def assume_equal_across_replicas(x: Any, *, check: bool = False) -> Any:
    """Returns `x`, which must be the same on all replicas. With `check`, the run fails if not."""
    if not check or count() == 1:
        return x
    leaves = [jnp.asarray(lax.stop_gradient(leaf)) for leaf in jax.tree.leaves(x)]
    same = jnp.bool_(True)
    for own, first in zip(leaves, all_reduce(leaves, "first"), strict=True):
        same &= jnp.array_equal(own, first, equal_nan=True)
    with running.on_device():
        message = "a value that is assumed equal across replicas differs from the first one's"
        collectives.require.bind(all_reduce(same, "and"), message=message)
    return x
