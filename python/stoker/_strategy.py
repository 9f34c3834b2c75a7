"""Strategy: puts arrays, models and compiled functions on one device."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from stoker import _tensorflow, data
from stoker._device import feed, foreign, replication, retracing, running, streams, synthetic
from stoker._keras import guard
from stoker._tensorflow.keras import hook as keras_hook
from stoker.ops._tracing import live, recording

_FUNCTIONS_KEPT = 32
_FROZEN_ITERATOR = (
    "the function is traced once, so every run would get the same element of this iterator: "
    "pass the iterator to strategy.run as an argument"
)


def _jit(fn: Callable[..., Any]) -> Any:
    @functools.wraps(fn, updated=())
    def traced(*args: Any, **kwargs: Any) -> Any:
        with recording.setting(live.iterator_refusal, _FROZEN_ITERATOR):
            return fn(*args, **kwargs)

    return jax.jit(traced)


class Strategy:
    """Runs work on the device of this number. `prefetch_depth` is for the infeeds of Keras."""

    def __init__(self, device_ordinal: int = 0, *, prefetch_depth: int | None = None) -> None:
        self._scope = running.Scope(
            running.find_device(device_ordinal).id, feed.check_depth(prefetch_depth)
        )
        self._compile = functools.lru_cache(_FUNCTIONS_KEPT)(_jit)
        self._tensorflow = _tensorflow.Runner(self._scope.ordinal, has_jax=True)
        self._stand_ins: dict[Any, Any] = {}
        keras_hook.install()
        if "keras" not in sys.modules:
            os.environ.setdefault("KERAS_BACKEND", "jax")

    @property
    def device(self) -> Any:
        """The `jax.Device`."""
        return self._scope.device

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        outer = running.scope.set(self._scope)
        try:
            with jax.default_device(self.device), running.own_errors():
                yield
        finally:
            running.scope.reset(outer)

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Inside, on this thread, JAX's arrays and Keras's models live and run on the device."""
        with self._entered(), guard.guarding(self):
            yield self
        if running.scope.get() is None:
            for hook in list(running.hooks):
                hook.end()

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Compiles `fn` into one executable, as `jax.jit` does, runs it and returns its results.

        A function that is already jitted keeps its own static and donated arguments. A dataset's
        iterator among the arguments becomes an infeed, which `next` reads. A tf.function is
        compiled through TensorFlow, and its variables are updated.
        """
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple or a list, not {type(args).__name__}")
        if foreign.door.get():  # the function that is being traced is on the device already
            return fn(*args, **kwargs or {})
        if _tensorflow.claims(fn, args):
            return self._run_tensorflow(fn, args, kwargs or {})
        compiled = fn if isinstance(fn, jax.stages.Wrapped) else self._compile(fn)
        place = self._replace if synthetic.replaces("parameters") else self._place
        with self._entered():
            args, keywords = jax.tree.map(place, (args, dict(kwargs or {})))
            results = retracing.call(compiled, args, keywords)
        running.after_run()
        return results

    def _replication(self) -> replication.Replication:
        with self._entered():
            return replication.current()

    def _run_tensorflow(
        self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        with self._entered():
            key = fn if isinstance(fn, Hashable) else type(fn)
            results = retracing.call(self._tensorflow.run, (fn, args, kwargs), {}, key)
        running.after_run()
        return results

    def _place(self, value: Any) -> Any:
        """An array that is committed to another device would take the whole run there."""
        if isinstance(value, data.Iterator):
            return streams.lend(value, self._scope.ordinal)
        is_array = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
        if is_array and value.committed and value.devices() != {self.device}:
            return jax.device_put(value, self.device)
        return value

    def _replace(self, value: Any) -> Any:
        """For synthetic parameters: a host array's stand-in goes to the device only once."""
        if not isinstance(value, np.ndarray):
            return self._place(value)
        key = value.shape, value.dtype, synthetic.initializer()
        if key not in self._stand_ins or self._stand_ins[key].is_deleted():
            self._stand_ins[key] = jax.device_put(synthetic.array(value.shape, value.dtype))
        return self._stand_ins[key]
