"""The IPU's scopes, for a function that is given to `strategy.run`."""

import contextlib
from collections.abc import Iterator

from stoker._tensorflow import placement
from stoker.ipu._config.names import warn_no_effect

__all__ = ["ipu_scope", "ipu_shard"]


@contextlib.contextmanager
def ipu_scope(device: str) -> Iterator[None]:
    """As `tf.device`: an error, unless the strategy is already tracing for that device."""
    placement.check(device)
    yield


@contextlib.contextmanager
def ipu_shard(index: int) -> Iterator[None]:
    warn_no_effect("ipu_shard", stacklevel=3)
    yield
