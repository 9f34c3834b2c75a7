"""A training step as a file, for `stoker run` and the C API. See src/trainer/saved_step.h."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stoker import _core, _nest, errors
from stoker._device import feed, replication
from stoker._jax import queues as jax_queues
from stoker.data import Dataset

_VERSION = 1


def save_step(
    path: str | os.PathLike[str],
    step: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    dataset: Dataset,
) -> None:
    """Writes the step, its first state and the dataset's recipe, but not its records, to one file.

    `step(state, element)` returns the new state and its metrics: a dict of scalars, one scalar,
    which is named "loss", or None. The state is any pytree of arrays.
    """
    layout = feed.static_layout(dataset)
    plan = _core.encode_plan(dataset._plan)
    pack = _nest.packer(dataset.element_spec)
    leaves, tree = jax.tree.flatten(state)
    arrays = [_stored(leaf) for leaf in leaves]
    names: list[str] = []

    def saved_step(queue: Any, *stored: Any) -> tuple[Any, ...]:
        queue, tensors = jax_queues.dequeue_threaded(queue, layout)
        returned = step(jax.tree.unflatten(tree, map(_revived, stored, leaves)), pack(tensors))
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise TypeError("a step must return a pair: the new state, and its metrics or None")
        metrics = _named_scalars(returned[1])
        names[:] = metrics
        return *_next_state(returned[0], tree, stored), *metrics.values(), queue

    program = jax.jit(saved_step, donate_argnums=range(1, len(arrays) + 1), keep_unused=True)
    with replication.local_count(1):
        bytecode = jax_queues.standalone_bytecode(program.trace(np.int32(0), *arrays))
    sections = {
        "step": struct.pack("<II", _VERSION, len(layout))
        + "".join(f"{n}\0" for n in names).encode(),
        "dataset": plan,
        "layout": _describe(arrays).encode(),
        "state": b"".join(array.tobytes() for array in arrays),
    }
    _core.save_executable(os.fsencode(path), bytecode, sections)


def load_state(path: str | os.PathLike[str], like: Any) -> Any:
    """The state in a checkpoint or a saved step, in the structure of `like`, the first state."""
    layout, data = _core.read_state(os.fsencode(path))
    shown = _core.show_path(os.fsencode(path))
    leaves, tree = jax.tree.flatten(like)
    templates = [_stored(leaf) for leaf in leaves]
    if layout.decode(errors="replace") != _describe(templates):
        found, given = layout.decode(errors="replace").split(), _describe(templates).split()
        raise ValueError(f"{shown} holds {found}, not {given}")
    if len(data) != sum(template.nbytes for template in templates):
        raise errors.DataLossError(f"{shown}: its state is malformed")
    arrays, offset = [], 0
    for template in templates:
        arrays.append(np.ndarray(template.shape, template.dtype, data, offset).copy())
        offset += template.nbytes
    return jax.tree.unflatten(tree, map(_revived, arrays, leaves))


def _is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def _plain(value: Any) -> Any:
    return jax.random.key_data(value) if _is_key(value) else jnp.asarray(value)


def _stored(value: Any) -> Any:
    return np.asarray(_plain(value))


def _revived(stored: Any, like: Any) -> Any:
    if not _is_key(like):
        return stored
    return jax.random.wrap_key_data(stored, impl=jax.random.key_impl(like))


def _describe(arrays: Any) -> str:
    return "".join(f"{a.dtype}[{','.join(map(str, a.shape))}]\n" for a in arrays)


def _next_state(state: Any, tree: Any, before: Any) -> list[Any]:
    leaves, new_tree = jax.tree.flatten(state)
    if new_tree != tree:
        raise TypeError(f"the step takes the state {tree}, but returns {new_tree}")
    after = [_plain(leaf) for leaf in leaves]
    if _describe(after) != _describe(before):
        takes, gives = _describe(before).split(), _describe(after).split()
        raise TypeError(f"the step takes the state {takes}, but returns {gives}")
    return after


def _named_scalars(metrics: Any) -> dict[str, Any]:
    if not isinstance(metrics, Mapping):
        metrics = {} if metrics is None else {"loss": metrics}
    for name, value in metrics.items():
        if not isinstance(name, str) or "\0" in name or jnp.ndim(value):
            raise TypeError(f"a metric must be a scalar with a name, not {name!r}: {value}")
    return {name: jnp.asarray(value, np.float32) for name, value in metrics.items()}
