"""JAX in a dataset's function. What JAX does to its tensors is noted, and when Stoker needs a
result, lowered to one program for src/data/ops/programs/stablehlo.c.

A size that is not fixed is one of JAX's symbols. The program is then made definite for each set of
sizes that arrives, which runs none of the user's code again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.extend import mlir as portable
from jax.extend.mlir import ir
from jax.interpreters import mlir

from stoker import _arrays, _core, dtypes, ops
from stoker._jax import modules, plugin, private
from stoker.ops._functions.control import failure
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._tracing import foreign, recording
from stoker.ops._tracing.values import map_values, operand, required

_PROGRAMS_KEPT = 128  # as in cache.h


@dataclass(eq=False)
class _Step:
    """A primitive applied to values, or without one, a tensor that JAX was given."""

    primitive: Any
    inputs: Sequence[Any]
    params: dict[str, Any]
    serial: int = field(default_factory=itertools.count().__next__)


class _Value(jax.core.Tracer):  # type: ignore[type-arg]
    __slots__ = ("index", "step")

    def __init__(self, trace: _Trace, aval: Any, step: _Step, index: int = 0) -> None:
        super().__init__(trace, aval)
        self.step, self.index = step, index

    def _as_traced(self) -> Traced:
        return self._trace.tensors([self])[0]  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self._as_traced())


def _steps(values: Sequence[_Value]) -> list[_Step]:
    found, waiting = set(), [value.step for value in values]
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += [x.step for x in step.inputs if isinstance(x, _Value)]
    return sorted(found, key=lambda step: step.serial)


def _replay(steps: Sequence[_Step], values: Sequence[_Value], *args: Any) -> list[Any]:
    given = iter(args)
    results: dict[_Step, Any] = {}
    for step in steps:
        if step.primitive is None:
            results[step] = [next(given)]
            continue
        inputs = [results[x.step][x.index] if isinstance(x, _Value) else x for x in step.inputs]
        made = step.primitive.bind(*inputs, **step.params)
        results[step] = made if step.primitive.multiple_results else [made]
    return [results[value.step][value.index] for value in values]


def _lowered(function: Any, types: Sequence[Any]) -> Any:
    traced = jax.jit(function, keep_unused=True).trace(*types)
    return traced.lower(lowering_platforms=(plugin.PLATFORM,)).compiler_ir("stablehlo")


def _specialiser(exported: Any) -> Callable[[Any], Any]:
    """From the sizes of all arguments, laid end to end, to the bytecode."""

    @functools.lru_cache(_PROGRAMS_KEPT)
    def bytecode(*sizes: int) -> bytes:
        each = iter(sizes)
        types = [x.update(shape=tuple(itertools.islice(each, x.ndim))) for x in exported.in_avals]
        text = mlir.module_to_bytecode(_lowered(exported.call, list(map(_type, types))))
        refined = portable.refine_polymorphic_shapes(
            text, enable_shape_assertions=True, validate_static_shapes=True, enable_shardy=True
        )
        with mlir.make_ir_context():
            return modules.write(ir.Module.parse(refined))

    def run(sizes: Any) -> Any:
        try:
            with core.take_current_trace():
                return [_arrays.export(_arrays.as_array(bytecode(*sizes.tolist())))]
        except BaseException as error:
            return failure(error)

    return run


def _type(aval: Any) -> Any:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype)  # type: ignore[no-untyped-call]


class _Trace(jax.core.Trace):
    """With `shares_sizes`, all open sizes of one axis are taken for equal, and checked."""

    def __init__(self, shares_sizes: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shares_sizes, self._scope = shares_sizes, jax.export.SymbolicScope()
        self._given: dict[Any, _Value] = {}
        self._sizes: dict[
            str, list[tuple[Traced, int]]
        ] = {}  # the axes that each symbol stands for

    def _symbol(self, name: str) -> Any:
        return jax.export.symbolic_shape(name, scope=self._scope)[0]

    def take(self, x: Any) -> Any:
        if not isinstance(x, Traced):
            return x
        if x.dtype is dtypes.string or not x.shape:
            raise TypeError(f"JAX takes numbers of a known rank, unlike {x}; see ensure_shape")
        if x._output not in self._given:
            dims = x.shape.as_list()
            for axis in (axis for axis, size in enumerate(dims) if size is None):
                name = f"size_{0 if self._shares_sizes else len(self._given)}_{axis}"
                self._sizes.setdefault(name, []).append((x, axis))
                dims[axis] = self._symbol(name)
            aval = jax.core.ShapedArray(dims, jax.dtypes.canonicalize_dtype(x.dtype.dtype))
            step = _Step(None, (), {"tensor": Traced(x._spec, x._output), "aval": aval})
            self._given[x._output] = _Value(self, aval, step)
        return self._given[x._output]

    def stage_value(self, value: Any) -> Any:
        if isinstance(value, Traced | _Value):
            return self.take(value)
        with core.take_current_trace():
            return jax.numpy.asarray(value)

    def process_primitive(self, primitive: Any, args: Any, params: Any, /) -> Any:
        inputs = list(map(self.take, args))
        avals, effects = primitive.abstract_eval(*map(jax.typeof, inputs), **params)
        if effects:
            raise TypeError("JAX cannot print, call back or use references in a dataset's function")
        step = _Step(primitive, inputs, params)
        if primitive.multiple_results:
            return [_Value(self, aval, step, i) for i, aval in enumerate(avals)]
        return _Value(self, avals, step)

    def _call(self, function: Any, args: Any) -> Any:
        with core.set_current_trace(self):  # type: ignore[no-untyped-call]
            return getattr(function, "call_wrapped", function)(*map(self.take, args))

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any, /) -> Any:
        return self._call(function, args)

    def process_custom_jvp_call(self, primitive: Any, function: Any, *more: Any, **_: Any) -> Any:
        return self._call(function, more[-1])

    process_custom_vjp_call = process_custom_jvp_call

    def _carrier(self, name: str) -> Any:
        """An empty tensor that tells a program the value of a symbol."""
        first, *others = (operand(ops.shape(x)[axis]) for x, axis in self._sizes[name])
        for size in others:
            message = "JAX needs the open sizes of one axis to be equal here; use ensure_shape"
            first = required(first, size == first, message)
        first = required(first, first > 0, "JAX cannot take an empty axis whose size is not fixed")
        return ops.zeros([first, 0], dtypes.bool)

    def tensors(self, values: Sequence[_Value]) -> list[Traced]:
        """Computes the values with one program."""
        made = [value for value in values if value.step.primitive is not None]
        with core.take_current_trace(), recording.setting(recording.in_operation, True):
            results = iter(self._program(made) if made else ())
        return [next(results) if x.step.primitive else x.step.params["tensor"] for x in values]

    def _program(self, values: Sequence[_Value]) -> list[Traced]:
        steps = _steps(values)
        given = [step.params for step in steps if step.primitive is None]
        operands = [ops.cast(x["tensor"], x["aval"].dtype) for x in given]
        types = [_type(x["aval"]) for x in given]
        specs = [
            TensorSpec([None if jax.export.is_symbolic_dim(n) else n for n in x.shape], x.dtype)
            for x in values
        ]
        function = functools.partial(_replay, steps, values)
        described = str([(x.params, [getattr(y, "aval", 0) for y in x.inputs]) for x in steps])
        names = [name for name in self._sizes if re.search(rf"\b{name}\b", described)]
        if names:
            operands += map(self._carrier, names)
            types += [jax.ShapeDtypeStruct((self._symbol(name), 0), np.bool_) for name in names]  # type: ignore[no-untyped-call]
            bytecode = _open_program(function, types, operands)
        else:
            bytecode = operand(modules.write(_without_places(_lowered(function, types))))
        return recording.apply("stablehlo", [*operands, bytecode], specs)


def _without_places(module: Any) -> Any:
    """So that a pipeline's fingerprint does not depend on where its source lies."""
    with module.context:
        return ir.Module.parse(module.operation.get_asm(enable_debug_info=False))


def _open_program(function: Any, types: Sequence[Any], operands: Sequence[Any]) -> Traced:
    jitted = jax.jit(function, keep_unused=True)
    exported = jax.export.export(jitted, platforms=[plugin.PLATFORM])(*types)
    with mlir.make_ir_context():
        text = ir.Module.parse(exported.mlir_module()).operation.get_asm(enable_debug_info=False)
    sizes = ops.concat([ops.shape(x, dtypes.int64) for x in operands], 0)
    callback = _core.map_callback(_specialiser(exported))
    settings = {"program": hashlib.sha256(str(text).encode()).digest()}
    spec = TensorSpec((), dtypes.string)
    return recording.apply("ask_for_program", [sizes], [spec], settings, (callback,))[0]


def _taken(x: Traced) -> Any:
    if (take := foreign.take.get()) is None:
        raise TypeError(f"JAX can take {x} only within its dataset's function")
    return take(x)


@functools.cache
def _register() -> None:
    plugin.register()
    private.pytype_aval_mappings[Traced] = lambda x: _taken(x).aval
    private.register_canonicalize_value_handler(Traced, _taken)


@contextlib.contextmanager
def _tracing(shares_sizes: bool) -> Iterator[_Trace]:
    _register()
    trace = _Trace(shares_sizes)
    with core.set_current_trace(trace), recording.setting(foreign.take, trace.take):  # type: ignore[no-untyped-call]
        yield trace


def call(function: Callable[..., Any], args: Any, shares_sizes: bool, converts: bool) -> Any:
    """Within it JAX takes Stoker's tensors. With `converts`, the arguments are JAX's at once."""

    def converted(x: Any) -> Any:
        fits = isinstance(x, Traced) and x.dtype is not dtypes.string and x.shape
        return trace.take(x) if fits and converts else x

    with _tracing(shares_sizes) as trace:
        result = function(*map_values(converted, args))
        values: list[Any] = []
        map_values(lambda x: isinstance(x, _Value) and values.append(x), result)  # type: ignore[func-returns-value]
        tensors = iter(trace.tensors(values))
    return map_values(lambda x: next(tensors) if isinstance(x, _Value) else x, result)
