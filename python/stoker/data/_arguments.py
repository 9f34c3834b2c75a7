"""The traced values that an interleave function's datasets use.

They are computed by a map before the interleave, and reach each dataset as its argument.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

from stoker.ops._tensor import Traced
from stoker.ops._tracing import values as traced_values

_used: contextvars.ContextVar[list[Traced] | None] = contextvars.ContextVar("used", default=None)


@contextlib.contextmanager
def collected() -> Iterator[list[Traced]]:
    """Around the tracing of an interleave function: the components of its datasets' argument."""
    used: list[Traced] = []
    outer = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(outer)


def column(tensor: Traced) -> int:
    """Where the argument has this value."""
    used = _used.get()
    if used is None:
        raise TypeError(
            f"{tensor} belongs to another function: only the function of an interleave or a "
            "flat_map can make a dataset from its arguments, or read a window"
        )
    for index, known in enumerate(used):
        if known is tensor:
            return index
    used.append(tensor)
    return len(used) - 1


def captured(params: Sequence[Traced], results: Sequence[Traced]) -> list[Traced]:
    """The parameters of enclosing functions on which `results` depend."""
    own = set(map(id, params))
    return [x for x in traced_values.parameters(results) if id(x) not in own]
