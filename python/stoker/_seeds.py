"""The global seed, and how it combines with an operation's own, by TensorFlow's rules."""

import hashlib
import itertools
import operator
import os

_global_seed: int | None = None
_unseeded = itertools.count()


def _hash(*parts: object) -> int:
    digest = hashlib.sha256(" ".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def set_seed(seed: int | None) -> None:
    """Makes the random order of datasets that are built from now on repeatable. None undoes it."""
    global _global_seed, _unseeded
    _global_seed = None if seed is None else operator.index(seed)
    _unseeded = itertools.count()


def is_set() -> bool:
    return _global_seed is not None


def mixed(seed: int) -> int:
    """For an operation that has a seed. The global one alters it."""
    seed = operator.index(seed)
    return seed % 2**63 if _global_seed is None else _hash(_global_seed, seed)


def entropy() -> int:
    """For one that has none: the next of the global seed's sequence, or else anything."""
    if _global_seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    return _hash(_global_seed, "unseeded", next(_unseeded))


def settings(seed: int | None) -> dict[str, int]:
    """For a stage."""
    return {"_entropy": entropy()} if seed is None else {"seed": mixed(seed)}
