"""Loops that run inside one executable, and may take an element from an infeed in each iteration.

A body is called as `body(*carried, *element)`; an element that is a dict arrives as keywords. It
returns the new carried values, each an array or any pytree of arrays. What `enqueue` and `log`
return may follow them.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from stoker._device import foreign, running
from stoker._device.queues import InfeedQueue
from stoker._device.streams import Stream

__all__ = ["repeat", "while_loop"]

_Infeed = InfeedQueue | Stream | None
_Carried = tuple[Any, ...]


def repeat(
    n: Any,
    body: Callable[..., Any],
    inputs: Any = None,
    infeed_queue: _Infeed = None,
) -> Any:
    """Runs `body` n times. Returns the list of carried values, or the value if there is one."""
    if door := foreign.door.get():
        return _tensorflow_loop(door, None, body, inputs, infeed_queue, ("n", n))
    _check_count("n", n)
    step = _step(body, infeed_queue)
    with running.on_device():
        return _unwrap(lax.fori_loop(0, n, lambda _, carried: step(carried), _wrap(inputs)))


def while_loop(
    condition: Callable[..., Any],
    body: Callable[..., Any],
    inputs: Any = None,
    infeed_queue: _Infeed = None,
    maximum_iterations: Any = None,
) -> Any:
    """Runs `body` as long as `condition(*carried)`, which is tested first. Returns as `repeat`."""
    if door := foreign.door.get():
        most = "maximum_iterations", maximum_iterations
        return _tensorflow_loop(door, condition, body, inputs, infeed_queue, most)
    if maximum_iterations is not None:
        _check_count("maximum_iterations", maximum_iterations)
    step = _step(body, infeed_queue)

    def goes_on(state: tuple[Any, _Carried]) -> Any:
        wanted = condition(*state[1])
        if maximum_iterations is None:
            return wanted
        return jnp.logical_and(wanted, state[0] < maximum_iterations)

    with running.on_device():
        start = (0, _wrap(inputs))
        return _unwrap(lax.while_loop(goes_on, lambda s: (s[0] + 1, step(s[1])), start)[1])


def _tensorflow_loop(
    door: foreign.Door,
    condition: Callable[..., Any] | None,
    body: Callable[..., Any],
    inputs: Any,
    infeed: Any,
    limit: tuple[str, Any],
) -> Any:
    tf, (name, most) = sys.modules["tensorflow"], limit
    if not tf.is_tensor(most) and (most is not None or condition is None):
        _check_count(name, most)
    step = _step(door.with_autograph(body), infeed)

    def goes_on(done: Any, carried: _Carried) -> Any:
        below = True if most is None else done < tf.cast(most, tf.int32)
        if condition is None:
            return below
        return tf.logical_and(below, door.with_autograph(condition)(*carried))

    start = (0, _wrap(inputs))
    return _unwrap(tuple(door.while_loop(goes_on, lambda n, x: (n + 1, step(x)), start)[1]))


def _check_count(name: str, count: Any) -> None:
    foreign.refuse_symbolic("a loop", count)
    if jnp.ndim(count) or not jnp.issubdtype(jnp.result_type(count), jnp.integer):
        raise TypeError(f"{name} must be an integer, not {count!r}")
    if not isinstance(count, jax.core.Tracer) and count < 0:
        raise ValueError(f"{name} must not be negative, but is {count}")


def _is_sequence(value: Any) -> bool:
    """A named tuple, such as an optimiser's state, is one value."""
    return type(value) in (list, tuple)


def _wrap(values: Any) -> _Carried:
    if values is None:
        return ()
    return tuple(values) if _is_sequence(values) else (values,)


def _unwrap(carried: _Carried) -> Any:
    return carried[0] if len(carried) == 1 else list(carried)


def _step(body: Callable[..., Any], infeed: _Infeed) -> Callable[[_Carried], _Carried]:
    if infeed is not None and not (hasattr(infeed, "dequeue") and hasattr(infeed, "__next__")):
        raise TypeError(f"infeed_queue must be an InfeedQueue, not {type(infeed).__name__}")

    def step(carried: _Carried) -> _Carried:
        element = () if infeed is None else infeed.dequeue()
        if isinstance(element, Mapping):
            return _next_carried(carried, body(*carried, **element))
        parts = element if isinstance(element, tuple) else (element,)
        return _next_carried(carried, body(*carried, *parts))

    return step


def _next_carried(carried: _Carried, returned: Any) -> _Carried:
    structure: Callable[[Any], object] = jax.tree.structure
    if len(carried) == 1 and structure(returned) == structure(carried[0]):
        return (returned,)
    values = _wrap(returned)
    while len(values) > len(carried) and values[-1] is None:
        values = values[:-1]
    if len(values) != len(carried):
        raise TypeError(f"the loop carries {len(carried)} values, but its body gave {len(values)}")
    return values
