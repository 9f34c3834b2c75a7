"""Keeps a model's variables safe from Ctrl-C and from errors while its steps run."""

from __future__ import annotations

import contextlib
import functools
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import jax

from stoker._device import replication as _replication
from stoker._device import running
from stoker._jax import primitives
from stoker._keras.infeed import Batches


@jax.jit
def _copy(state: Any) -> Any:
    return jax.tree.map(jax.numpy.copy, state)


class Spare:
    """A program that fails has used up its donated state. So one that holds a check, a callback or
    a custom op, as its lowering shows, runs with a copy put by."""

    # Not by function: after `compile`, JAX may reuse what it has lowered.
    _fallible_models: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()

    def __init__(self, model: Any, names: list[str]) -> None:
        self._model, self._names = model, names

    def run(self, function: Callable[..., Any], state: Any, *args: Any) -> Any:
        copies = [_copy(state)] if self._model in self._fallible_models else []

        def put_by() -> None:
            self._fallible_models.add(self._model)
            if not copies:
                copies.append(_copy(state))

        token = primitives.on_fallible_call.set(put_by)
        try:
            return function(state, *args)
        except StopIteration:
            raise
        except BaseException:
            for copy in copies:
                vars(self._model)["_jax_state"] = dict(zip(self._names, copy, strict=True))
                self._model.jax_state_sync()
            raise
        finally:
            primitives.on_fallible_call.reset(token)


class Call:
    """One call of fit, evaluate or predict on the device.

    A step has given up the model's variables while it runs, so an exception would lose them. The
    first Ctrl-C therefore only asks the step's loop to end, and is raised once they are back.
    """

    def __init__(self, model: Any, scope: running.Scope) -> None:
        self.model = model
        self.scope = scope
        self.awaits_fit = False  # until fit's own iterator is ready
        self.grouped: Any = None  # fit's own iterator, if its batches go in groups
        self.has_own_depth = False  # given as an argument of the call
        self.checks_batches = False  # at its first step, that each process has its own
        self._handler: Any = None
        self._is_stepping = False
        self._batches: Batches | None = None
        self._deferred: tuple[int, Any] | None = None

    @functools.cached_property
    def replication(self) -> _replication.Replication:
        return _replication.current()

    @contextlib.contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        self._handler = signal.getsignal(signal.SIGINT)
        catches = callable(self._handler) and threading.current_thread() is threading.main_thread()
        if catches:
            signal.signal(signal.SIGINT, self._on_ctrl_c)
        try:
            yield
        finally:
            if catches and signal.getsignal(signal.SIGINT) == self._on_ctrl_c:
                signal.signal(signal.SIGINT, self._handler)

    def _on_ctrl_c(self, number: int, frame: Any) -> None:
        if self._deferred or not self._is_stepping:
            self._deferred = None
            self._handler(number, frame)
            return
        self._deferred = number, frame
        if self._batches is not None:
            self._batches.pause(True)

    def keep(self, names: list[str], state: Any) -> None:
        """Puts the state where the trainer looks for it after an exception."""
        vars(self.model)["_jax_state"] = dict(zip(names, state, strict=True))

    def step(self, names: list[str], batches: Batches | None, run: Callable[[], Any]) -> Any:
        self._batches, self._is_stepping = batches, True
        try:
            results = run()
            self.keep(names, results[1])
            return results
        finally:
            self._is_stepping = False
            deferred, self._deferred = self._deferred, None
            if deferred:
                if batches is not None:
                    batches.pause(False)
                self._handler(*deferred)
