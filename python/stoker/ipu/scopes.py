"""The IPU's scopes."""

import contextlib
from collections.abc import Iterator
from typing import Any

from stoker.ipu._config.names import warn_no_effect

__all__ = ["ipu_scope", "ipu_shard"]


def ipu_scope(device: str) -> Any:
    """As `tf.device`."""
    import tensorflow as tf

    return tf.device(device)


@contextlib.contextmanager
def ipu_shard(index: int) -> Iterator[None]:
    warn_no_effect("ipu_shard", stacklevel=3)
    yield
