"""Keeps Keras on another backend than JAX from running off the device unnoticed.

A model that is made or compiled in a strategy's scope is meant for the device, also after the scope
ends. Such a model can still be called in a function that is given to `Strategy.run`.
"""

import contextlib
import contextvars
import functools
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from stoker._keras import private

_in_scope = contextvars.ContextVar("in_scope", default=False)
_claimed: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_ADVICE = (
    "set KERAS_BACKEND=jax before importing Keras or TensorFlow, or call the model in a "
    "tf.function that you give to Strategy.run"
)


@contextlib.contextmanager
def guarding() -> Iterator[None]:
    outer = _in_scope.set(True)
    try:
        yield
    finally:
        _in_scope.reset(outer)


def _claim(model: Any, *_: Any) -> None:
    if _in_scope.get():
        _claimed[id(model)] = model


def _refuse(model: Any, *_: Any) -> None:
    if _in_scope.get() or id(model) in _claimed:
        backend = sys.modules["keras"].config.backend()
        raise RuntimeError(
            f"Keras uses the {backend} backend, whose trainer does not run on the stoker device: "
            + _ADVICE
        )


def _warn_if_eager(model: Any, *args: Any) -> None:
    keras = sys.modules["keras"]
    symbolic = any(isinstance(x, keras.KerasTensor) for x in keras.tree.flatten(args))
    if symbolic or not (_in_scope.get() or id(model) in _claimed):
        return
    backend = keras.config.backend()
    if backend != "tensorflow" or sys.modules["tensorflow"].executing_eagerly():
        warnings.warn(f"{backend} runs this call, not the stoker device: {_ADVICE}", stacklevel=3)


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
        _precede(models.Model, name, _refuse)
    for name in ("train", "test", "predict"):
        _precede(models.Model, f"{name}_on_batch", _refuse)
