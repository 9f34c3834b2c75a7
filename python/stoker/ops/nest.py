"""Structures of lists, tuples and dicts, with the names of tf.nest.

Unlike in a dataset's elements, a list is a structure here, and None is a leaf.
"""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]


def is_nested(seq: Any) -> bool:
    return isinstance(seq, Mapping | list | tuple)


def _parts(structure: Any) -> Sequence[Any]:
    if isinstance(structure, Mapping):
        return [structure[key] for key in sorted(structure)]
    return list(structure)


def flatten(structure: Any) -> list[Any]:
    """A dict's leaves are in the order of its sorted keys."""
    if not is_nested(structure):
        return [structure]
    return [leaf for part in _parts(structure) for leaf in flatten(part)]


def _packed(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    parts, kind = [_packed(part, leaves) for part in _parts(structure)], type(structure)
    if not isinstance(structure, Mapping):
        return getattr(kind, "_make", kind)(parts)
    by_key = dict(zip(sorted(structure), parts, strict=True))
    factory = [structure.default_factory] if isinstance(structure, collections.defaultdict) else []
    return kind(*factory, {key: by_key[key] for key in structure})


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, not {len(flat_sequence)}")
    return _packed(structure, iter(flat_sequence))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    def outline(part: Any) -> Any:
        return sorted(part) if isinstance(part, Mapping) else is_nested(part) and (len(part),)

    if outline(nest1) != outline(nest2):
        raise ValueError(f"the structures differ: {nest1!r:.200} and {nest2!r:.200}")
    if not is_nested(nest1):
        return
    if check_types and type(nest1) is not type(nest2) and not isinstance(nest1, Mapping):
        raise TypeError(f"one structure has a {type(nest1)} where the other has a {type(nest2)}")
    for pair in zip(_parts(nest1), _parts(nest2), strict=True):
        assert_same_structure(*pair, check_types)


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    if not structure:
        raise ValueError("map_structure needs a structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return pack_sequence_as(structure[0], list(map(func, *map(flatten, structure))))
