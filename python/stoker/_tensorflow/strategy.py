"""`stoker.Strategy` where JAX is not installed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stoker import _tensorflow, config
from stoker._keras import guard, hook


class Strategy:
    """Runs TensorFlow's functions on the device of this number."""

    def __init__(self, device_ordinal: int = 0) -> None:
        if not 0 <= device_ordinal < (count := len(config.devices())):
            raise ValueError(f"there is no device {device_ordinal}: the configuration has {count}")
        hook.install()
        self._runner = _tensorflow.Runner(device_ordinal, has_jax=False)

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        with guard.guarding(self):
            yield self

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Compiles `fn` as a tf.function into one executable, runs it and returns its results."""
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple or a list, not {type(args).__name__}")
        return self._runner.run(fn, args, kwargs or {})
