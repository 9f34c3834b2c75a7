"""TensorFlow's functions on the device. This file imports neither TensorFlow nor JAX."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stoker._device import synthetic


def claims(fn: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Whether this is a tf.function, or a plain function with an argument of TensorFlow's."""
    tf = sys.modules.get("tensorflow")
    if tf is None:
        return False
    return isinstance(fn, tf.types.experimental.Callable) or any(
        isinstance(arg, tf.Tensor | tf.Variable | tf.data.Dataset | tf.data.Iterator)
        for arg in args
    )


class Runner:
    """Runs functions on one device, and keeps what it has compiled."""

    def __init__(self, device: int, has_jax: bool) -> None:
        self._device, self._has_jax = device, has_jax
        self._traces: Any = None

    def run(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if synthetic.replaces("parameters"):
            warnings.warn("synthetic data has no effect on a TensorFlow function", stacklevel=3)
        if self._traces is None:
            from stoker._tensorflow.tracing import Traces

            self._traces = Traces(self._device, self._has_jax)
        return self._traces.run(fn, args, kwargs)
