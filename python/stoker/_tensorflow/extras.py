"""What a traced function can do where JAX is installed: use queues, Stoker's ops and tf.print."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import tensorflow as tf

from stoker._device import foreign, replication
from stoker._tensorflow import door, feeds
from stoker._tensorflow.feeds import Passes, Stream, is_dataset, is_iterator, lend, preparations
from stoker._tensorflow.private import autograph_config

__all__ = [
    "Passes",
    "Stream",
    "is_dataset",
    "is_iterator",
    "lend",
    "preparations",
    "replicas",
    "tracing",
]

replicas = replication.current


def _printing(plain: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow still does the formatting, on the host."""

    @functools.wraps(plain)
    def either(*inputs: Any, **options: Any) -> Any:
        if foreign.door.get() is None:
            return plain(*inputs, **options)
        leaves = tf.nest.flatten(inputs)
        tensors = {i: x for i, x in enumerate(leaves) if tf.is_tensor(x)}
        texts = {i: tf.get_static_value(x) for i, x in tensors.items() if x.dtype == tf.string}
        if any(text is None for text in texts.values()):
            return plain(*inputs, **options)  # which the lowering refuses by name

        def show(arrays: dict[int, Any]) -> None:
            given = {i: tf.constant(x) for i, x in (arrays | texts).items()}
            filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
            with foreign.opened(None):
                plain(*tf.nest.pack_sequence_as(inputs, filled), **options)

        numbers = {i: x for i, x in tensors.items() if i not in texts}
        return door.call(functools.partial(jax.debug.callback, show), numbers, exact=True)

    return either


@functools.cache
def _install() -> None:
    own_code = (autograph_config.DoNotConvert(name) for name in ("stoker", "jax"))
    autograph_config.CONVERSION_RULES = (*own_code, *autograph_config.CONVERSION_RULES)
    feeds.install()
    tf.print = _printing(tf.print)


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    _install()
    with foreign.opened(door):
        yield
