"""Seeds, and how an operation's own combines with the global one. See docs/randomness.md.

The settings that this module makes are described in src/data/plan/orders.h.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import hashlib
import itertools
import operator
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from stoker import _core

SEEDED_LAYERS = "seeded layers"  # the one unseeded operation that all of these share


def _hash(*parts: object) -> int:
    digest = hashlib.sha256(" ".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


@dataclass
class _Seeding:
    """The global seed, and all that starts again when it is set."""

    seed: int | None = None
    reader: Hashable = None  # sets apart what has no seed of its own
    first_turn: int | None = None
    unseeded: Iterator[int] = field(default_factory=itertools.count)
    calls: collections.defaultdict[Hashable, Iterator[int]] = field(
        default_factory=lambda: collections.defaultdict(itertools.count)
    )


@dataclass
class Function:
    """A dataset's function, while it is traced."""

    number: int = field(default_factory=itertools.count(1).__next__)
    ranks: dict[Hashable, int] = field(default_factory=dict)
    # For each seeded layer, the number of its call at each position in the trace.
    calls: collections.defaultdict[int, dict[int, int]] = field(
        default_factory=lambda: collections.defaultdict(dict)
    )

    def rank(self, operation: Hashable) -> int:
        """Counts its unseeded operations. One that is traced again keeps its rank."""
        return self.ranks.setdefault(operation, len(self.ranks))


_of_process = _Seeding()
_of_reader: contextvars.ContextVar[_Seeding | None] = contextvars.ContextVar("of", default=None)
function: contextvars.ContextVar[Function | None] = contextvars.ContextVar("fn", default=None)


def _current() -> _Seeding:
    return _of_reader.get() or _of_process


def set_seed(seed: int | None) -> None:
    """Makes random calls, and datasets that are built from now on, repeatable. None undoes it."""
    global _of_process
    before, _of_process = _of_process, _Seeding(None if seed is None else operator.index(seed))
    if _of_process.seed is not None:
        _core.seed_rng(_of_process.seed)
    elif before.seed is not None:
        _core.seed_rng(entropy())
    if reader := _of_reader.get():
        _of_reader.set(_Seeding(_of_process.seed, reader.reader, reader.first_turn))


def global_seed() -> int | None:
    return _current().seed


def is_set() -> bool:
    return global_seed() is not None


@contextlib.contextmanager
def reading(seed: int | None, reader: Hashable, first_turn: int) -> Iterator[None]:
    """For one of several readers that build the same pipeline anew for each epoch."""
    token = _of_reader.set(_Seeding(seed, reader, first_turn))
    try:
        yield
    finally:
        _of_reader.reset(token)


@contextlib.contextmanager
def in_function() -> Iterator[Function]:
    token = function.set(traced := Function())
    try:
        yield traced
    finally:
        function.reset(token)


def mixed(seed: int) -> int:
    """For an operation that has a seed. The global one alters it."""
    seed = operator.index(seed)
    return seed % 2**63 if global_seed() is None else _hash(global_seed(), seed)


def entropy() -> int:
    """Another number in every call, process and run."""
    return int.from_bytes(os.urandom(8)) >> 1


def _derived(*parts: object) -> int:
    seeding = _current()
    if seeding.reader is None:
        return entropy() if seeding.seed is None else _hash(seeding.seed, *parts)
    # A reader's orders that do not reshuffle must outlast the epoch, also without a seed.
    return _hash(seeding.seed, seeding.reader, *(parts if is_set() else [next(seeding.unseeded)]))


def next_entropy() -> int:
    """For an operation that has no seed: the next of the global seed's sequence, if that is set."""
    traced = function.get()
    if traced:
        return _derived("in a function", traced.rank(object()))
    return _derived("unseeded", next(_current().unseeded))


def next_call(seed: int | None, kind: Hashable) -> dict[str, int]:
    """For an op outside a dataset. Calls of one kind and seed go through one sequence."""
    if seed is None:
        return {"key": _hash(next_entropy(), _current().first_turn)}
    return {"key": mixed(seed), "number": next(_current().calls[kind, operator.index(seed)])}


def _unseeded(value: int) -> dict[str, int | None]:
    return {"_entropy": value, "_global": _derived("global") if is_set() else None}


def of_stage(seed: int | None, *, is_traced: bool = False) -> dict[str, int | None]:
    """For a shuffle or the like. One whose seed `is_traced` has that setting already."""
    traced = function.get()
    settings = {"_made_in": traced.number if traced else None, "_first_turn": _current().first_turn}
    if is_traced:
        return settings
    return settings | (_unseeded(next_entropy()) if seed is None else {"seed": mixed(seed)})


def of_map(traced: Function) -> dict[str, int | None]:
    """For a map that may draw. Under a global seed, all maps of the same age draw alike."""
    if not traced.ranks:
        return {"_entropy": 0}
    if list(traced.ranks) == [SEEDED_LAYERS] and not is_set():
        return {"_entropy": 1, "_global": 1, "_first_turn": _current().first_turn}
    return _unseeded(_derived("map")) | {"_first_turn": _current().first_turn}
