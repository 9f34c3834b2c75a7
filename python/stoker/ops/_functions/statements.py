"""Runs the `for` and `while` statements that _tracing/rewriting.py has made into calls.

A loop over Python's values stays Python's. One over tensors becomes a `while_loop`, which carries
what the body assigns to. Each runner gives whether the loop ended without a `break`.
"""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops import nest
from stoker.ops._functions import control, loops, shapes
from stoker.ops._functions.elementwise import cast, pointwise
from stoker.ops._tensor import Composite, NotFixedError, Tensor, Traced
from stoker.ops._tracing import effects, paths, recording
from stoker.ops._tracing.values import as_tensor, operand

# A variable, or an item or attribute of one: its source, and how to read and to assign it.
Place = tuple[str, Callable[[], Any], Callable[[Any], None]]
_DECISIONS_TRIED = 4


class _Unset:
    """The value of a variable that a loop cannot carry."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _fail(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            f"a loop over tensors assigns `{self._name}`, so to be used in the next turn or after "
            "the loop, it must hold tensors of the same type before the loop"
        )

    __getattr__ = __bool__ = __array__ = __iter__ = __getitem__ = __call__ = __eq__ = _fail
    __add__ = __sub__ = __mul__ = __truediv__ = __lt__ = __gt__ = _fail


class _Rows(NamedTuple):
    length: Any
    row: Callable[[Any], Any]


def _as_rows(value: Any) -> _Rows:
    if isinstance(value, _Rows):
        return value
    if isinstance(value, Composite):
        ragged: Any = value
        return _Rows(cast(ragged.nrows(), dtypes.int32), ragged.__getitem__)
    x = operand(value)
    return _Rows(shapes.shape(x)[0], x.__getitem__)


def _is_of_tensors(value: Any) -> bool:
    return isinstance(value, _Rows | Tensor | Composite)


def rows(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For `range`, `enumerate` and `zip`."""
    if function is builtins.range and any(isinstance(x, Traced) for x in args):
        return shapes.range(*args)
    if function is builtins.enumerate and _is_of_tensors(args[0]):
        length, row = _as_rows(args[0])
        start = args[1] if len(args) > 1 else kwargs.get("start", 0)
        return _Rows(length, lambda i: (i + start, row(i)))
    if function is builtins.zip and all(map(_is_of_tensors, args)) and args:
        parts = list(map(_as_rows, args))
        length = operand(parts[0].length)
        for part in parts[1:]:
            if kwargs.get("strict"):
                effects.add_check(length == part.length, "zip: the lengths differ")
            length = pointwise("minimum", length, operand(part.length))
        return _Rows(length, lambda i: tuple(part.row(i) for part in parts))
    if any(isinstance(x, _Rows) for x in args):
        raise NotFixedError(f"{function.__name__} cannot mix Python's sequences with tensors")
    return function(*args, **kwargs)


def _read(place: Place) -> Any:
    try:
        return nest.map_structure(lambda leaf: leaf, place[1]())
    except (NameError, LookupError, AttributeError):
        return _Unset(place[0])


def _assign(places: Sequence[Place], values: Sequence[Any]) -> None:
    for (_, _, put), value in zip(places, values, strict=True):
        put(nest.map_structure(lambda leaf: leaf, value))


def _tried(function: Callable[[], Any], decisions: Sequence[bool] = ()) -> tuple[Any, bool]:
    """What it gives on one path, and whether it has others. The trace stays as it was."""
    trace = recording.current_trace.get() or recording.Trace()
    position = trace.position
    with paths.body_scope():
        outcome, recorded = paths.run_once(function, decisions)
    trace.position = position
    return outcome.result, recorded is not None


_CARRIED = Tensor, Composite, np.ndarray, np.generic, int, float, str, bytes


def _start(before: Any, after: Any) -> Any:
    """`before` as tensors, of which Python's numbers take the type that a turn gives them; or None
    if a turn makes something else of it."""
    old, new = nest.flatten(before), nest.flatten(after)
    if not all(isinstance(leaf, _CARRIED) for leaf in old + new) or len(old) != len(new):
        return None
    try:
        columns = [as_tensor(x, as_tensor(y).dtype) for x, y in zip(old, new, strict=True)]
    except TypeError:
        return None
    return nest.pack_sequence_as(before, [x._spec._open(x) for x in columns])


def _sizes(turn: Any) -> list[int]:
    """Of the lists, dicts and sets that the loop's body can reach by name."""
    sizes = []
    for cell in turn.__closure__ or ():
        try:
            sizes.append(len(x) if isinstance(x := cell.cell_contents, list | dict | set) else 0)
        except ValueError:
            sizes.append(0)
    return sizes


def _after_a_turn(turn: Callable[[], Any], places: Sequence[Place], before: list[Any]) -> list[Any]:
    """What the places hold after it. A tensor that any of the first paths assigns is preferred."""
    found = list(before)
    for decisions in itertools.product((True, False), repeat=_DECISIONS_TRIED):
        _assign(places, before)
        _, branches = _tried(turn, decisions)
        for i, value in enumerate(map(_read, places)):
            pairs = zip(nest.flatten(found[i]), nest.flatten(value), strict=False)
            merged = [old if isinstance(old, Tensor | Composite) else new for old, new in pairs]
            is_alike = len(merged) == len(nest.flatten(value)) and not all(decisions)
            found[i] = nest.pack_sequence_as(value, merged) if is_alike else value
        if not branches:
            break
    return found


def _traced(
    test: Callable[[Any], Any], turn: Callable[[Any], Any], places: Sequence[Place], body: Any
) -> Any:
    """`test` and `turn` take the turn's number."""
    before = list(map(_read, places))
    number = Traced(operand(0)._spec)
    after = _after_a_turn(lambda: turn(number), places, before)
    sizes = _sizes(body)
    starts = list(map(_start, before, after))
    carried = [place for place, x in zip(places, starts, strict=True) if x is not None]
    others = [place for place in places if place not in carried]

    def on(state: Sequence[Any]) -> None:
        _assign(carried, state)
        _assign(others, [_Unset(place[0]) for place in others])

    def goes_on(count: Any, going: Any, state: Any) -> Any:
        def tested() -> Any:
            on(state)
            return cast(test(count), dtypes.bool)

        return control.cond(going, tested, lambda: False)

    def step(count: Any, going: Any, state: Any) -> Any:
        on(state)
        going = turn(count)
        if any(now > then for now, then in zip(_sizes(body), sizes, strict=True)):
            raise TypeError("a loop over tensors cannot add to a list or dict; use a TensorArray")
        values = [_read(place) for place in carried]
        return count + 1, going, nest.map_structure(_like, values, state, check_types=False)

    state = [x for x in starts if x is not None]
    _, going, state = loops.while_loop(goes_on, step, (0, True, state))
    on(state)
    return going


def _like(value: Any, model: Any) -> Any:
    return value if isinstance(model, Composite) else operand(value, model.dtype)


def run_for(source: Any, turn: Callable[[Any], bool], places: Sequence[Place]) -> Any:
    if not recording.tracing() or not _is_of_tensors(source):
        return all(map(turn, source))
    length, row = _as_rows(source)
    return _traced(lambda i: i < length, lambda i: turn(row(i)), places, turn)


def run_while(test: Callable[[], Any], turn: Callable[[], bool], places: Sequence[Place]) -> Any:
    while True:
        verdict, branches = _tried(test) if recording.tracing() else (test(), False)
        is_endless = recording.tracing() and not test.__code__.co_names + test.__code__.co_freevars
        if branches or isinstance(verdict, Traced) or (is_endless and _branches(turn, places)):
            return _traced(lambda _: test(), lambda _: turn(), places, turn)
        if not verdict or not turn():
            return not verdict


def _branches(turn: Callable[[], bool], places: Sequence[Place]) -> bool:
    before = list(map(_read, places))
    branches = _tried(turn)[1]
    _assign(places, before)
    return branches
