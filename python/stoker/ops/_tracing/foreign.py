"""A function that is written for JAX or Keras fails on Stoker's tensors, and is then traced again
with JAX listening. stoker/_jax/maps.py does that."""

import contextvars
import functools
import itertools
import traceback
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

Runner = Callable[[Callable[..., Any], Any], Any]

# Once JAX is loaded, its one entry is the `call` of stoker/_jax/maps.py.
callers: list[Callable[..., Any]] = []
# While JAX listens: what gives it a tensor.
take: contextvars.ContextVar[Callable[[Any], Any] | None]
take = contextvars.ContextVar("take", default=None)

_PACKAGES = ("jax", "jaxlib", "keras")


def is_foreign(value: Any) -> bool:
    return hasattr(type(value), "_as_traced")


def native(value: Any) -> Any:
    """With Stoker's tensors in the place of JAX's."""
    if type(value) in (list, tuple):
        return type(value)(map(native, value))
    return value._as_traced() if is_foreign(value) else value


def _home(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _speaks_jax(frame: FrameType) -> bool:
    home = frame.f_globals.get("__name__", "").partition(".")[0]
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    named += [x for x in frame.f_locals.values() if isinstance(x, ModuleType)]
    return home in _PACKAGES or (home != "stoker" and any(_home(x) in _PACKAGES for x in named))


class Listener:
    """For one trace. The arguments keep TensorFlow's rules, and their open sizes stay apart, unless
    the function fails so."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._ways = itertools.product((False, True), repeat=2)
        self._runner: Runner | None = None

    def __call__(self, error: Exception) -> bool:
        """Whether there is another way to try."""
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        is_jaxs = any(map(_speaks_jax, frames)) or _home(type(self._function)) in _PACKAGES
        if not callers or not (self._runner or is_jaxs):
            return False
        for converts, shares in self._ways:
            self._runner = functools.partial(callers[0], shares_sizes=shares, converts=converts)
            return True
        return False

    def run(self, args: Any) -> Any:
        return self._runner(self._function, args) if self._runner else self._function(*args)
