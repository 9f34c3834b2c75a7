"""Traces functions into the tasks of one "stoker.pipeline" call: see src/ir/parallel/pipeline.h."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import mlir
from jax.interpreters import partial_eval as pe

from stoker._jax import private
from stoker._jax.primitives import array_type, custom_call, device_primitive, tensor_types

_VERSION = 1


class _Kind(enum.IntEnum):  # stk_port_kind
    OPERAND = 0
    OPERAND_ROW = 1
    PASSED = 2
    KEPT = 3
    RESULT_ROW = 4


@dataclasses.dataclass(eq=False)
class Port:
    """Stands for an array as one micro-batch sees it."""

    kind: _Kind
    aval: Any
    value: Any = None  # an operand, or what a kept result starts as; None for zeros


@dataclasses.dataclass(frozen=True)
class Place:
    stage: int
    unit: int
    backward: bool = False


@dataclasses.dataclass
class _Task:
    place: Place
    jaxpr: Any
    params: list[Port]
    results: list[Port]


def _operand(value: Any) -> Port:
    return Port(_Kind.OPERAND, jax.typeof(value), value)


def operands(tree: Any) -> Any:
    """Values that are the same for every micro-batch."""
    return jax.tree.map(lambda leaf: _operand(jnp.asarray(leaf)), tree)


def rows(tree: Any) -> Any:
    """Arrays with a row for each micro-batch."""

    def row(array: Any) -> Port:
        return Port(_Kind.OPERAND_ROW, jax.typeof(array).update(shape=array.shape[1:]), array)

    return jax.tree.map(row, tree)


def carried(tree: Any) -> Any:
    """Values that one task hands from each micro-batch to the next."""
    return jax.tree.map(lambda port: dataclasses.replace(port, kind=_Kind.KEPT), operands(tree))


def zeros(shape: tuple[int, ...], dtype: Any) -> Port:
    """As `carried`, starting from zeros."""
    return Port(_Kind.KEPT, array_type(shape, dtype))


def spec(port: Port) -> Any:
    describe: Any = jax.ShapeDtypeStruct
    return describe(port.aval.shape, port.aval.dtype, weak_type=port.aval.weak_type)


def _trace(function: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, Any]:
    return jax.make_jaxpr(function, return_shape=True)(*jax.tree.map(spec, args))


def find_used(function: Callable[..., Any], *args: Any) -> set[Port]:
    """Those of the ports in `args` that the function's results or effects depend on."""
    _, used = pe.dce_jaxpr(_trace(function, args)[0].jaxpr, True)
    return {port for port, is_used in zip(jax.tree.leaves(args), used, strict=True) if is_used}


class Builder:
    """Collects tasks in the order in which a micro-batch goes through them."""

    def __init__(self, schedule: int, micro_batches: int, units: int) -> None:
        self._header = (_VERSION, schedule, micro_batches, units)
        self._micro_batches = micro_batches
        self._tasks: list[_Task] = []

    def add(self, place: Place, function: Callable[..., Any], kept: Any, *args: Any) -> Any:
        """`function(kept, *args)` gives the new `kept`, and what it passes on. Returns the latter.

        What it passes on unchanged keeps its port, and so is never copied.
        """
        closed, (_, passed) = _trace(function, (kept, *args))
        jaxpr: Any = private.convert_constvars_jaxpr(closed.jaxpr)
        params = [*map(_operand, closed.consts), *jax.tree.leaves((kept, *args))]
        results, made = [], []
        for port, var in zip(jax.tree.leaves(kept), jaxpr.outvars, strict=False):
            if port.value is not None and var is jaxpr.invars[params.index(port)]:
                port.kind = _Kind.OPERAND
            else:
                results.append(port)
                made.append(var)
        rest = jaxpr.outvars[len(jax.tree.leaves(kept)) :]
        known = zip(jaxpr.invars, params, strict=True)
        ports = {id(var): port for var, port in known if port.kind is not _Kind.KEPT}
        for var in rest:
            if id(var) not in ports:
                ports[id(var)] = Port(_Kind.PASSED, var.aval)
                results.append(ports[id(var)])
                made.append(var)
        jaxpr = jaxpr.replace(outvars=made, debug_info=jaxpr.debug_info.with_unknown_names())
        self._tasks.append(_Task(place, jaxpr, params, results))
        return jax.tree.unflatten(jax.tree.structure(passed), [ports[id(var)] for var in rest])

    def collect(self, place: Place, tree: Any, *, every: bool) -> Any:
        """Makes results of ports: a row for `every` micro-batch, or the last one's value."""
        kind = _Kind.RESULT_ROW if every else _Kind.KEPT
        self.add(place, lambda _, values: ((), jax.tree.map(jnp.copy, values)), (), tree)
        task = self._tasks[-1]
        for port in task.results:
            port.kind = kind
        return jax.tree.unflatten(jax.tree.structure(tree), task.results)

    def _prune(self, wanted: list[Port]) -> list[_Task]:
        live = set(wanted)
        tasks = []
        for task in reversed(self._tasks):
            needed = [port in live or port.kind is _Kind.KEPT for port in task.results]
            jaxpr, used = pe.dce_jaxpr(task.jaxpr, needed)
            params = [port for port, is_used in zip(task.params, used, strict=True) if is_used]
            results = [port for port, keep in zip(task.results, needed, strict=True) if keep]
            live.update(params)
            if results or jaxpr.effects:
                tasks.append(_Task(task.place, jaxpr, params, results))
        return tasks[::-1]

    def run(self, wanted: Any) -> Any:
        """Runs all micro-batches, and gives the arrays of the kept and collected ports `wanted`."""
        tasks = self._prune(jax.tree.leaves(wanted))
        made = [port for task in tasks for port in task.results]
        passed = [port for port in made if port.kind is _Kind.PASSED]
        results = [port for port in made if port.kind is not _Kind.PASSED]
        read = dict.fromkeys([*(port for task in tasks for port in task.params), *results])
        given = [port for port in read if port.value is not None]
        operand_of = {port: i for i, port in enumerate(given)}
        index = operand_of | {port: i for some in (passed, results) for i, port in enumerate(some)}
        words = [*self._header, *(operand_of.get(port, -1) for port in results)]
        for task in tasks:
            words += [task.place.stage, task.place.backward, task.place.unit]
            words += [n for port in task.params + task.results for n in (port.kind, index[port])]
        arrays = _pipeline.bind(
            *(port.value for port in given),
            wiring=" ".join(str(int(word)) for word in words),
            tasks=tuple(private.close_jaxpr(task.jaxpr) for task in tasks),
            avals=tuple(map(self._whole, results)),
        )
        found = dict(zip(results, arrays, strict=True))
        return jax.tree.map(lambda port: found.get(port, port.value), wanted)

    def _whole(self, port: Port) -> Any:
        stacked = (self._micro_batches,) if port.kind is _Kind.RESULT_ROW else ()
        return port.aval.update(shape=(*stacked, *port.aval.shape))


def _abstract(*_: Any, wiring: str, tasks: Sequence[Any], avals: Sequence[Any]) -> Any:
    found = {effect for task in tasks for effect in task.effects}
    if private.ordered_effects.filter_in(found):
        raise ValueError("stages run side by side, so their prints and callbacks cannot be ordered")
    return avals, found


def _lower_task(ctx: Any, task: Any) -> str:
    """Gives the name of its function."""
    types = {"in_avals": task.in_avals, "out_avals": task.out_avals}
    taken = inspect.signature(mlir.lower_jaxpr_to_fun).parameters  # out_avals from JAX 0.12 on
    given = {name: avals for name, avals in types.items() if name in taken}
    lower: Any = mlir.lower_jaxpr_to_fun
    return str(lower(ctx.module_context, "task", task, (), num_const_args=0, **given).name.value)


def _lower(ctx: Any, *values: Any, wiring: str, tasks: Sequence[Any], avals: Any) -> Any:
    return custom_call(
        "stoker.pipeline",
        values,
        tensor_types(ctx, avals),
        wiring,
        acts=any(task.effects for task in tasks),
        functions=[_lower_task(ctx, task) for task in tasks],
    ).results


_pipeline = device_primitive("stoker_pipeline", _abstract, _lower, lambda _: "a pipeline runs")
