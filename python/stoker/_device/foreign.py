"""Lets functions of JAX's arrays serve a tf.function that is being traced for the device."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, ParamSpec, Protocol, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Door(Protocol):
    """What `stoker._tensorflow` does for the layers below it."""

    def call(self, function: Callable[..., Any], *args: Any, exact: bool = False) -> Any:
        """Records a JAX function in the graph. TensorFlow's tensors and variables in `args` reach
        it as arrays. An `exact` one keeps 64-bit types and has no gradient."""

    def while_loop(
        self, condition: Callable[..., Any], body: Callable[..., Any], start: Sequence[Any]
    ) -> Sequence[Any]: ...

    def with_autograph(self, function: Callable[..., Any]) -> Callable[..., Any]: ...


door: contextvars.ContextVar[Door | None] = contextvars.ContextVar("door", default=None)


@contextlib.contextmanager
def opened(to: Door | None) -> Iterator[None]:
    outer = door.set(to)
    try:
        yield
    finally:
        door.reset(outer)


def refuse(name: str) -> NoReturn:
    raise TypeError(
        f"{name} works only on the stoker device: pass the outermost tf.function to Strategy.run, "
        "and do not call it directly"
    )


def refuse_symbolic(name: str, values: Any) -> None:
    """For values that arrive while no door is open."""
    tf = sys.modules.get("tensorflow")
    if tf is None or tf.executing_eagerly():
        return
    if any(map(tf.is_symbolic_tensor, tf.nest.flatten(values))):
        refuse(name)


def also_tensorflow(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorates a function of arrays, which then takes TensorFlow's too, with gradients."""

    @functools.wraps(function)
    def either(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if (open_door := door.get()) is None:
            refuse_symbolic(function.__name__, (args, kwargs))
            return function(*args, **kwargs)
        return open_door.call(lambda a, k: function(*a, **k), args, kwargs)  # type: ignore[no-any-return]

    return either
