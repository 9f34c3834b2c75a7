"""Runs a function once, and keeps how it updated some state, to apply that to another state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from stoker._jax import private


class Update:
    """The ops between the old state and the new, with the other values that they read."""

    def __init__(self, program: Any, values: list[Any]) -> None:
        self._program = program
        self._values = values

    def __call__(self, state: list[Any]) -> list[Any]:
        return list(core.jaxpr_as_fun(self._program)(*self._values, *state))

    def only_adds(self) -> bool:
        """Whether each array of the state gains an amount that does not depend on the state."""
        jaxpr = self._program.jaxpr
        old = jaxpr.invars[len(self._values) :]
        origin = {id(variable): variable for variable in old}
        for op in jaxpr.eqns:
            carried = [x for x in op.invars if id(x) in origin]
            if len(carried) != 1 or not _keeps_sum(op, carried[0]):
                return False
            origin[id(op.outvars[0])] = origin[id(carried[0])]
        return all(origin.get(id(new)) is x for new, x in zip(jaxpr.outvars, old, strict=True))


def _keeps_sum(op: Any, carried: Any) -> bool:
    name = op.primitive.name
    if name == "convert_element_type":
        return bool(op.outvars[0].aval.dtype == carried.aval.dtype)
    return name == "add" or (name == "sub" and op.invars[0] is carried)


def _first_results(program: Any, count: int) -> Any:
    """Unlike JAX's own pruning this drops callbacks too, which have already run."""
    results = program.jaxpr.outvars[:count]
    needed, ops = set(map(id, results)), []
    for op in reversed(program.jaxpr.eqns):
        if needed.intersection(map(id, op.outvars)):
            needed.update(map(id, op.invars))
            ops.append(op)
    jaxpr = program.jaxpr.replace(eqns=ops[::-1], outvars=results, effects=set())
    return program.replace(jaxpr=jaxpr)


def record(
    function: Callable[[list[Any]], tuple[list[Any], Any]], state: list[Any]
) -> tuple[Update, Any]:
    """`function(state)` gives the new state and any other results. Returns the update and those."""
    count = len(state)
    program, shapes = jax.make_jaxpr(function, return_shape=True)(state)
    is_state = [i < count for i in range(len(program.out_avals))]
    free, bound, is_bound, _ = private.partial_eval_jaxpr_nounits(program, [True] * count, is_state)
    computed = core.jaxpr_as_fun(free)()
    values = computed[is_bound.count(False) :]
    sources = iter(computed), iter(core.jaxpr_as_fun(bound)(*values, *state))
    results = [next(sources[depends]) for depends in is_bound]
    others = jax.tree.unflatten(jax.tree.structure(shapes[1]), results[count:])
    return Update(_first_results(bound, count), values), others
