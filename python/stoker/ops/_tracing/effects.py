"""Checks and calls of Python, which must run in order even if no result needs them."""

from __future__ import annotations

import copy

from stoker import _dtypes as dtypes
from stoker.ops._tensor import Traced
from stoker.ops._tracing.recording import apply_one, current_path, term
from stoker.ops._tracing.values import evaluate, nodes_of, required


def last_effect() -> list[Traced]:
    """What must run before an effect that is recorded now: one tensor or none."""
    path = current_path.get()
    return [path.effect] if path and path.effect is not None else []


def after(effect: Traced, tensor: Traced) -> Traced:
    """The same tensor, but it needs `effect`."""
    if effect._output.node in nodes_of([tensor]):
        return tensor
    dims = apply_one("shape", [effect], [effect.shape.rank], dtypes.int32)
    always = term("compare", [dims, dims], dims.shape, dtypes.bool, [0])
    return required(tensor, always, "")


def add_effect(effect: Traced) -> None:
    """Has it computed whether or not the function's results need it. Outside a function, that is
    for whoever uses it."""
    if path := current_path.get():
        path.effect = copy.copy(effect) if path.effect is None else after(path.effect, effect)


def finish(effect: Traced) -> None:
    """As add_effect, for what nobody will use."""
    if current_path.get():
        add_effect(effect)
    else:
        evaluate([effect])


def add_check(condition: Traced, message: str) -> None:
    """Makes the function fail where `condition` is not all true."""
    finish(required(condition, condition, message))
