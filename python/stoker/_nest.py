"""The structure of an element: tuples, named tuples, attrs classes and dicts around its tensors.

As in tf.data, a list is a tensor and not a structure, None is empty, and a dict's tensors are in
the order of its sorted keys.
"""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

Packer = Callable[[Sequence[Any]], Any]


def _attributes(structure: Any) -> dict[str, Any] | None:
    """Of an object whose class is made by the package attrs."""
    fields = getattr(type(structure), "__attrs_attrs__", None)
    return fields and {field.name: getattr(structure, field.name) for field in fields}


def flatten(structure: Any) -> list[Any]:
    if attributes := _attributes(structure):
        structure = tuple(attributes.values())
    if isinstance(structure, Mapping):
        return [leaf for key in sorted(structure) for leaf in flatten(structure[key])]
    if isinstance(structure, tuple):
        return [leaf for part in structure for leaf in flatten(part)]
    return [] if structure is None else [structure]


def _is_leaf(structure: Any) -> bool:
    return not (
        structure is None or isinstance(structure, Mapping | tuple) or _attributes(structure)
    )


def _packer(structure: Any, indices: Iterator[int]) -> Packer:
    if structure is None:
        return lambda flat: None
    if isinstance(structure, Mapping):
        by_key = {key: _packer(structure[key], indices) for key in sorted(structure)}
        items = [(key, by_key[key]) for key in structure]
        if isinstance(structure, OrderedDict):
            return lambda flat: OrderedDict((key, pack(flat)) for key, pack in items)
        if isinstance(structure, defaultdict):
            factory = structure.default_factory
            return lambda flat: defaultdict(factory, {key: pack(flat) for key, pack in items})
        return lambda flat: {key: pack(flat) for key, pack in items}
    if attributes := _attributes(structure):
        inner = _packer(tuple(attributes.values()), indices)
        return lambda flat: type(structure)(*inner(flat))
    if not isinstance(structure, tuple):
        return itemgetter(next(indices))
    if type(structure) is tuple and len(structure) > 1 and all(map(_is_leaf, structure)):
        return itemgetter(*[next(indices) for _ in structure])
    parts = [_packer(part, indices) for part in structure]
    make = getattr(structure, "_make", tuple)
    return lambda flat: make([pack(flat) for pack in parts])


def packer(structure: Any) -> Packer:
    """A function that gives a flat sequence this structure."""
    return _packer(structure, itertools.count())


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    return packer(structure)([function(leaf) for leaf in flatten(structure)])
