"""TensorFlow knows no device "IPU", and would quietly run its ops on the CPU instead. Under that
name, each eager op and each call of a tf.function becomes a run of a strategy."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import keyword
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from stoker._device import foreign

# These only hold data, or hand it over.
_HOST_OPS = re.compile(
    r"Dataset|Iterator|Optional|^(VarHandle|ReadVariable|AssignVariable|DestroyResource)Op$"
)


class _Place(NamedTuple):
    strategy: Any
    takes_all: bool  # or only the functions with jit_compile=True


_place: contextvars.ContextVar[_Place | None] = contextvars.ContextVar("place", default=None)


@contextlib.contextmanager
def _placed(place: _Place | None) -> Iterator[None]:
    outer = _place.set(place)
    try:
        yield
    finally:
        _place.reset(outer)


def compiled_functions_on(strategy: Any) -> contextlib.AbstractContextManager[None]:
    return _placed(_Place(strategy, takes_all=False))


def _current() -> _Place | None:
    return None if foreign.door.get() else _place.get()


class _Handle:
    """Makes a variable's handle part of the trace, and no argument."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __hash__(self) -> int:
        return id(self.tensor)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handle) and other.tensor is self.tensor


@functools.cache
def _function_of(op: str) -> Any:
    """It takes the op's inputs, and then each attribute's name and value."""
    from stoker._tensorflow.private import op_def_registry

    tf = sys.modules["tensorflow"]
    names = [arg.name for arg in op_def_registry.get(op).input_arg]

    def call(*args: Any) -> Any:
        values = [x.tensor if isinstance(x, _Handle) else x for x in args]
        rest = values[len(names) :]
        pairs = [*zip(names, values, strict=False), *zip(rest[::2], rest[1::2], strict=True)]
        results = getattr(tf.raw_ops, op)(**{n + "_" * keyword.iskeyword(n): x for n, x in pairs})
        return None if isinstance(results, tf.Operation) else results

    call.__name__ = op
    return tf.function(call, autograph=False)


def _placing_ops(execute: Callable[..., Any]) -> Callable[..., Any]:
    tf = sys.modules["tensorflow"]

    def placed(context: Any, op: str, name: Any, *args: Any) -> Any:
        place = _current()
        if place is None or not place.takes_all or _HOST_OPS.search(op):
            return execute(context, op, name, *args)
        held = [_Handle(x) if getattr(x, "dtype", None) is tf.resource else x for x in args]
        with _placed(None):
            return place.strategy.run(_function_of(op), held)

    return placed


def _placing_calls(call: Callable[..., Any]) -> Callable[..., Any]:
    from stoker._tensorflow.private import record

    tf = sys.modules["tensorflow"]

    @functools.wraps(call)
    def placed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        place = _current()
        if not (place and tf.executing_eagerly() and (place.takes_all or function._jit_compile)):
            return call(function, *args, **kwargs)
        if not place.takes_all and record.could_possibly_record():
            warnings.warn("under a GradientTape, TensorFlow runs this function", stacklevel=2)
            return call(function, *args, **kwargs)
        with _placed(None):
            return place.strategy.run(function, args, kwargs)

    return placed


@functools.cache
def _install_ops() -> None:
    """Only once they are needed, since each eager op then passes through Python."""
    from stoker._tensorflow.private import pywrap_tfe

    pywrap_tfe.TFE_Py_FastPathExecute = _placing_ops(pywrap_tfe.TFE_Py_FastPathExecute)


def _ordinal_in(name: Any) -> int | None:
    """None for a name that is not the IPU's."""
    text = name.to_string() if hasattr(name, "to_string") else name
    found = re.search(r"\bIPU(?::(\d+))?", text, re.IGNORECASE) if isinstance(text, str) else None
    if found is None:
        return None
    if foreign.door.get() is None:
        return int(found[1] or 0)
    from stoker._device import running

    if (device := running.find_device().id) != int(found[1] or device):
        raise RuntimeError(f"the strategy runs this function on /device:IPU:{device}, not {text}")
    return int(device)


def _in_graph(device: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(device)
    def checked(graph: Any, name: Any) -> Any:
        if _ordinal_in(name) is not None and foreign.door.get() is None:
            raise RuntimeError(
                f"TensorFlow would run the ops under {name!r} itself, and not on the device: pass "
                "the outermost tf.function to strategy.run"
            )
        return device(graph, name)

    return checked


class _Both:
    """Unlike a generator's context, it can be entered again, as TensorFlow's can."""

    def __init__(self, theirs: Any, place: _Place | None) -> None:
        self._theirs, self._place = theirs, place
        self._outer: list[contextvars.Token[_Place | None]] = []

    def __enter__(self) -> None:
        self._theirs.__enter__()
        self._outer.append(_place.set(self._place))

    def __exit__(self, *exception: object) -> None:
        _place.reset(self._outer.pop())
        self._theirs.__exit__(*exception)


def _eagerly(device: Callable[..., Any], strategy_of: Callable[[int], Any]) -> Callable[..., Any]:
    @functools.wraps(device)
    def placed(context: Any, name: Any) -> Any:
        if (ordinal := _ordinal_in(name)) is not None:
            _install_ops()
            return _Both(device(context, "/CPU:0"), _Place(strategy_of(ordinal), takes_all=True))
        return _Both(device(context, name), None) if _place.get() else device(context, name)

    return placed


def install(strategy_of: Callable[[int], Any], tf: Any) -> None:
    from stoker._tensorflow.private import context

    tf.Graph.device = _in_graph(tf.Graph.device)
    context.Context.device = _eagerly(context.Context.device, functools.cache(strategy_of))
    function = type(tf.function(id))
    function.__call__ = _placing_calls(function.__call__)
