"""Keeps Keras on a backend that Stoker does not serve from running off the device unnoticed.

A model that is made or compiled in a strategy's scope is meant for the device, also after the scope
ends. Such a model can still be called in a function that is given to `Strategy.run`.
"""

import contextlib
import contextvars
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from stoker._keras import private

_strategy: contextvars.ContextVar[Any] = contextvars.ContextVar("strategy", default=None)
# An attribute of the model. A weak table would never let go, since the strategy holds the model.
_OWNER = "_stoker_strategy"
served_backends = {"jax"}  # whose trainers run on the device


@contextlib.contextmanager
def guarding(strategy: Any) -> Iterator[None]:
    outer = _strategy.set(strategy)
    try:
        yield
    finally:
        _strategy.reset(outer)


def _claim(model: Any, *_: Any) -> None:
    if (strategy := _strategy.get()) is not None:
        vars(model)[_OWNER] = strategy


def owner_of(model: Any) -> Any:
    """The strategy in scope, or else the one in whose scope the model was made or compiled."""
    return _strategy.get() or vars(model).get(_OWNER)


def _refuse(model: Any, *_: Any) -> None:
    backend = sys.modules["keras"].config.backend()
    if backend not in served_backends and owner_of(model) is not None:
        way_out = "run `pip install jax`" if backend == "tensorflow" else "set KERAS_BACKEND=jax"
        raise RuntimeError(
            f"Keras's trainer for {backend} does not run on the stoker device here: {way_out}"
        )


def _warn_if_eager(model: Any, *args: Any) -> None:
    keras = sys.modules["keras"]
    symbolic = any(isinstance(x, keras.KerasTensor) for x in keras.tree.flatten(args))
    if symbolic or owner_of(model) is None:
        return
    backend = keras.config.backend()
    if backend != "tensorflow" or sys.modules["tensorflow"].executing_eagerly():
        warnings.warn(
            f"{backend} runs this call, not the stoker device: use predict, or call the model in a "
            "tf.function that you give to Strategy.run",
            stacklevel=3,
        )


def _precede(cls: type, name: str, check: Callable[..., None]) -> None:
    method = getattr(cls, name)

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(*args)
        return method(*args, **kwargs)

    setattr(cls, name, checked)


def patch(models: Any) -> None:
    """Takes the module that defines keras.Model."""
    if private.config.backend() == "jax":
        return
    _precede(models.Trainer, "__init__", _claim)
    _precede(models.Model, "compile", _claim)
    _precede(models.Model, "__call__", _warn_if_eager)
    for name in ("fit", "evaluate", "predict"):
        _precede(models.Trainer, name, _refuse)
    for name in ("train", "test", "predict"):
        _precede(models.Trainer, f"{name}_on_batch", _refuse)
