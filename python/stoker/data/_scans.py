"""Stages that carry a state from one element to the next."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _nest, _seeds, dtypes, ops
from stoker.data import _arguments, _stages
from stoker.ops._functions.loops import carried
from stoker.ops._tensor import Traced
from stoker.ops._tracing import paths
from stoker.ops._tracing.values import as_plain_tensor, as_tensor, evaluate, may_draw


def scan(
    source: _stages.Stage,
    initial: Any,
    function: Callable[[Any, Any], Any],
    reduces: bool,
    **settings: Any,
) -> _stages.Stage:
    """`function` gives the next state and a result. `reduces` asks for the last state alone."""
    start = _nest.map_leaves(as_plain_tensor, initial)
    state, before = _stages.specs_of(start), None
    while state != before:  # shapes that change from element to element are opened up
        holder = _stages.Stage()
        holder._spec = state, source._spec
        traced = _stages.trace(holder, function)
        if not isinstance(traced.returned, tuple | list) or len(traced.returned) != 2:
            raise TypeError(
                f"the function must return a state and a result, not {traced.returned!r}"
            )
        after, result = traced.returned
        after = tuple(after) if isinstance(after, list) and isinstance(state, tuple) else after
        if _nest.map_leaves(lambda _: 0, after) != _nest.map_leaves(lambda _: 0, state):
            raise TypeError(f"the state is {state}, and the function gives {after}")
        pairs = list(map(carried, _nest.flatten(after), _nest.flatten(state)))
        before, state = state, _nest.packer(state)([spec for _, spec in pairs])
    result = _nest.map_leaves(as_tensor, result)
    columns = [x for x, _ in pairs] + _nest.flatten(result)
    if _arguments.captured(traced.params, columns + _nest.flatten(start)):
        raise TypeError(
            "a scan cannot use the arguments of the function around it; map them in first"
        )
    if may_draw(columns):
        settings |= _seeds.of_map(traced.function)
    settings |= {f"state.{i}": value for i, value in enumerate(evaluate(_nest.flatten(start)))}
    spec = state if reduces else _stages.specs_of(result)
    return _stages.stage(
        "scan", [source], spec, paths.build(traced.params, columns), reduces=reduces, **settings
    )


def rejection_resample(
    dataset: Any,
    class_func: Callable[..., Any],
    target: Any,
    initial: Any,
    seed: int | None,
    name: str | None,
) -> Any:
    """Keeps an element with a chance in proportion to how much its class is wanted, over how common
    that is. Without `initial`, that is estimated from the elements so far."""
    wanted = ops.cast(target, dtypes.float32)

    def classify(*element: Any) -> Any:
        return class_func(*element), _nest.packer(dataset.element_spec)(_nest.flatten(element))

    def chance(kind: Traced, shares: Any) -> Any:
        ratios = ops.math.divide_no_nan(wanted, shares)
        return ops.gather(ratios, kind) / ops.reduce_max(ratios)

    def estimate(counts: Any, pair: Any) -> Any:
        counts += ops.one_hot(pair[0], len(wanted), dtype=dtypes.int64)
        return counts, (chance(pair[0], ops.cast(counts, dtypes.float32)), pair)

    pairs = dataset.map(classify)
    if initial is None:
        rated = pairs.scan(np.full(len(wanted), 10, np.int64), estimate)
    else:
        rated = pairs.map(lambda *pair: (chance(pair[0], ops.cast(initial, dtypes.float32)), pair))
    kept = rated.filter(lambda odds, pair: ops.random.uniform((), seed=seed) < odds, name)
    return kept.map(lambda odds, pair: pair)
