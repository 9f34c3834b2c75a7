"""Sends the steps of Keras's TensorFlow trainer to the device, for models that a strategy owns.
It imports neither Keras nor TensorFlow."""

from __future__ import annotations

import contextvars
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker import _imports
from stoker._device import feed
from stoker._keras import grouping, guard, private


class Call(NamedTuple):
    """One call of fit, evaluate or predict."""

    model: Any
    method: str
    strategy: Any
    prefetch_depth: int


_current_call: contextvars.ContextVar[Call | None] = contextvars.ContextVar("call", default=None)


def _strategy_of(model: Any) -> Any:
    strategy = guard.owner_of(model)
    if strategy is None or not model.run_eagerly:
        return strategy
    warnings.warn("with run_eagerly, TensorFlow runs the steps, not the device", stacklevel=1)
    return None


def _on_device(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def on_device(model: Any, *args: Any, prefetch_depth: int | None = None, **kwargs: Any) -> Any:
        strategy, call = _strategy_of(model), None
        if method.__name__ == "fit":
            grouping.show_fit(model, *args, **kwargs)
        if strategy is not None:
            depth = grouping.prefetch_depths.get(model, strategy._scope.prefetch_depth)
            depth = depth if prefetch_depth is None else prefetch_depth
            call = Call(model, method.__name__, strategy, feed.check_depth(depth))
        elif prefetch_depth is not None:
            raise ValueError("prefetch_depth needs a model on the stoker device")
        elif method.__name__ == "fit":
            grouping.refuse_off_device(model)
        token = _current_call.set(call)
        try:
            return method(model, *args, **kwargs)
        finally:
            _current_call.reset(token)

    return on_device


def _feeding(get_iterator: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(get_iterator)
    def get_batches(epochs: Any) -> Any:
        call = _current_call.get()
        if call is None or call.method == "predict":
            return get_iterator(epochs)
        from stoker._tensorflow.keras import steps

        trains = call.method == "fit"
        return steps.batches(call.model, call.strategy, epochs, trains, call.prefetch_depth)

    return get_batches


def _making(kind: str, make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def make_function(model: Any, *args: Any, **kwargs: Any) -> None:
        earlier = getattr(model, f"{kind}_function", None)
        make(model, *args, **kwargs)
        plain = getattr(model, f"{kind}_function")
        if plain is earlier:
            return

        @functools.cache
        def steps_on(strategy: Any, configuration: Any) -> Any:
            from stoker._tensorflow.keras import steps

            return steps.Steps(model, strategy, kind)

        def function(batches: Any) -> Any:
            strategy = _strategy_of(model)
            if strategy is None:
                return plain(batches)
            return steps_on(strategy, strategy._replication())(batches)

        setattr(model, f"{kind}_function", function)

    return make_function


def _patch(module: Any) -> None:
    trainer = getattr(module, "TensorFlowTrainer", None) or module.Trainer
    for name in ("fit", "evaluate", "predict"):
        setattr(trainer, name, _on_device(getattr(trainer, name)))
    for kind in ("train", "test", "predict"):
        name = f"make_{kind}_function"
        setattr(trainer, name, _making(kind, getattr(trainer, name)))
    module.TFEpochIterator._get_iterator = _feeding(module.TFEpochIterator._get_iterator)


def install() -> None:
    """A second call does nothing."""
    if "tensorflow" not in guard.served_backends:
        guard.served_backends.add("tensorflow")
        _imports.when_loaded(private.TENSORFLOW_TRAINER, _patch)
