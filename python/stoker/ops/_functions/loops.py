"""Loops whose length depends on the data, and the arrays that they fill."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

from stoker import _dtypes as dtypes
from stoker.ops import nest
from stoker.ops._functions import control, parcels, shapes, slicing
from stoker.ops._functions.elementwise import cast, pointwise
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tensor import Composite, Traced
from stoker.ops._tracing import effects, paths, recording
from stoker.ops._tracing.values import as_plain_tensor, computed, operand, operation


class _ArraySpec(TensorSpec):
    """Of a TensorArray's parcels."""

    _array: TensorArray

    def _open(self, column: Any) -> Any:
        if isinstance(column, Traced):
            column = Traced(TensorSpec(self.shape, dtypes.string), column._output)
        return self._array._with(column)


class TensorArray(Composite):
    """A list of tensors that a loop or a condition can carry. A write gives a new array."""

    def __init__(
        self,
        dtype: Any,
        size: Any = 0,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        """A tensor can always be read again, whatever `clear_after_read` permits."""
        self.dtype, self.element_shape = dtypes.as_dtype(dtype), TensorShape(element_shape)
        self.dynamic_size, self._infers = bool(dynamic_size), infer_shape
        self._parcels = shapes.zeros([size], dtypes.string)

    def _with(self, values: Any, shape: TensorShape | None = None) -> Self:
        array = copy.copy(self)
        array._parcels = values
        if shape is not None:
            merged = self.element_shape.merge_with(shape)
            array.element_shape = merged if self._infers else self.element_shape
        return array

    def _column(self) -> Traced:
        values = operand(self._parcels)
        spec = _ArraySpec([None] if self.dynamic_size else values.shape, dtypes.string)
        return Traced(spec._replace(_array=self), values._output)

    def _computed(self) -> Self:
        return self._with(computed(self._parcels))

    def _unwrapped(self, values: Any) -> Any:
        return parcels.unwrap(values, TensorSpec(self.element_shape, self.dtype))

    @operation
    def size(self) -> Any:
        return shapes.shape(self._parcels)[0]

    @operation
    def write(self, index: Any, value: Any) -> Any:
        x = operand(value, self.dtype)
        return self._put(shapes.stack([index]), shapes.stack([parcels.wrap(x)]), x.shape)

    def _put(self, indices: Any, new: Any, shape: TensorShape) -> Self:
        places, values = cast(indices, dtypes.int32), self._parcels
        if self.dynamic_size:
            last = recording.term("reduce", [places], (), places.dtype, [3, False, True], -1)
            missing = pointwise("maximum", last + 1 - self.size(), operand(0))
            values = shapes.pad(values, [[0, missing]])
        return self._with(slicing.tensor_scatter_nd_update(values, places[:, None], new), shape)

    @operation
    def scatter(self, indices: Any, value: Any) -> Any:
        x = operand(value, self.dtype)
        return self._put(indices, control.map_fn(parcels.wrap, x), x.shape[1:])

    @operation
    def unstack(self, value: Any) -> Any:
        return self.scatter(shapes.range(shapes.shape(value)[0]), value)

    @operation
    def read(self, index: Any) -> Any:
        """What was never written is zeros."""
        return self._unwrapped(slicing.gather(self._parcels, index))

    @operation
    def gather(self, indices: Any) -> Any:
        return self._unwrapped(slicing.gather(self._parcels, indices))

    @operation
    def stack(self) -> Any:
        return self._unwrapped(self._parcels)

    @operation
    def concat(self) -> Any:
        """Joins the tensors along their first axis, in which they may differ."""
        return parcels.joined(self._parcels, TensorSpec(self.element_shape, self.dtype))[0]

    def identity(self) -> Self:
        return self

    def close(self, name: str | None = None) -> None:
        """There is nothing to free."""


def _as_state(returned: Any, loop_vars: Sequence[Any]) -> Any:
    """A body may give its only variable bare, and a list for a tuple."""
    if not isinstance(returned, list | tuple) or (len(loop_vars) == 1 and len(returned) != 1):
        returned = [returned]
    nest.assert_same_structure(list(loop_vars), list(returned), check_types=False)
    return nest.pack_sequence_as(loop_vars, nest.flatten(returned))


def _first_specs(start: Sequence[Traced], invariants: Any) -> list[TensorSpec]:
    stated = [x.shape for x in start] if invariants is None else nest.flatten(invariants)
    specs = []
    for x, shape in zip(start, stated, strict=True):
        if type(x._spec) is TensorSpec:
            shape = TensorShape(getattr(shape, "shape", shape))
            x.shape.merge_with(shape)
            specs.append(TensorSpec(x.shape.most_specific_compatible_shape(shape), x.dtype))
        else:
            specs.append(x._spec)
    return specs


def carried(leaf: Any, spec: TensorSpec) -> tuple[Traced, TensorSpec]:
    """The next value of what a loop carries, and a spec that both it and those before fit."""
    x = as_plain_tensor(leaf, spec.dtype)
    if type(x._spec) is not type(spec) or x._spec._form() != spec._form():
        raise TypeError(f"the loop carries {spec}, and its body gives {leaf}")
    return x, x._spec._replace(shape=x.shape.most_specific_compatible_shape(spec.shape))


def _traced_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Any], invariants: Any
) -> Any:
    def on(function: Callable[..., Any], params: Sequence[Traced]) -> Any:
        return function(*paths.repack(loop_vars, params))

    def step(*state: Any) -> Any:
        return _as_state(body(*state), loop_vars)

    start = [as_plain_tensor(leaf) for leaf in paths.leaves(loop_vars)]
    specs, trace = _first_specs(start, invariants), recording.current_trace.get()
    position, before = trace.position if trace else 0, None
    while specs != before:  # shapes that change from turn to turn are opened up
        if trace:
            trace.position = position
        with paths.body_scope() as serial:
            params = [Traced(spec) for spec in specs]
            verdict, check = paths.explore(functools.partial(on, cond, params))
            verdict = cast(operand(verdict), dtypes.bool)
            verdict = verdict if check is None else effects.after(check, verdict)
            returned, effect = paths.explore(functools.partial(on, step, params))
            pairs = [carried(*pair) for pair in zip(paths.leaves(returned), specs, strict=True)]
            results = [x for x, _ in pairs]
            tokens = [] if effect is None and check is None else [paths.token(effect)]
        before, specs = specs, [spec for _, spec in pairs]
    if tokens:
        start, params = [*start, operand(True)], [*params, Traced(tokens[0]._spec)]
        specs, results = [*specs, tokens[0]._spec], results + tokens
    shared = paths.captures([verdict, *results], serial)
    bodies = tuple(paths.build([*params, *shared], side) for side in ([verdict], results))
    columns = recording.apply(
        "while_loop", [*start, *shared], specs, {}, bodies, [verdict, *results]
    )
    if tokens:
        effects.add_effect(columns[-1])
    return paths.repack(loop_vars, columns)


def _as_tensors(state: Any) -> Any:
    def convert(leaf: Any) -> Any:
        return leaf if leaf is None or isinstance(leaf, Composite) else shapes.identity(leaf)

    return nest.map_structure(convert, state)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Turns run one after another, so the arguments that tune TensorFlow's have nothing to act on.
    A shape may change without `shape_invariants`."""
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise ValueError(f"loop_vars must be a list or tuple of tensors, not {loop_vars!r}")
    if maximum_iterations is not None:
        most = shapes.ensure_shape(cast(maximum_iterations, dtypes.int64), ())
        return while_loop(
            lambda turn, state: control.cond(
                turn < most, lambda: cast(cond(*state), dtypes.bool), lambda: False
            ),
            lambda turn, state: (turn + 1, _as_state(body(*state), loop_vars)),
            (cast(0, dtypes.int64), loop_vars),
            None if shape_invariants is None else (TensorShape(()), shape_invariants),
        )[1]
    if recording.tracing():
        return _traced_loop(cond, body, loop_vars, shape_invariants)
    state = _as_tensors(loop_vars)
    while cond(*state):
        state = _as_tensors(_as_state(body(*state), loop_vars))
    return state


@operation
def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
) -> Any:
    """Each total of folding `fn` over the rows."""
    wholes = nest.map_structure(operand, elems)
    count = shapes.shape(nest.flatten(wholes)[0])[0]

    def place(turn: Any) -> Any:
        return count - 1 - turn if reverse else turn

    def row(turn: Any) -> Any:
        return nest.map_structure(lambda x: x[place(turn)], wholes)

    def step(turn: Any, total: Any, arrays: Any) -> Any:
        total = fn(total, row(turn))
        pairs = zip(arrays, nest.flatten(total), strict=True)
        return turn + 1, total, [array.write(place(turn), x) for array, x in pairs]

    first = row(0) if initializer is None else nest.map_structure(operand, initializer)
    arrays = [TensorArray(x.dtype, count, element_shape=x.shape) for x in nest.flatten(first)]
    if initializer is None:
        arrays = [a.write(place(0), x) for a, x in zip(arrays, nest.flatten(first), strict=True)]
    state = int(initializer is None), first, arrays
    arrays = _traced_loop(lambda turn, *_: turn < count, step, state, None)[2]
    return nest.pack_sequence_as(first, [array.stack() for array in arrays])
