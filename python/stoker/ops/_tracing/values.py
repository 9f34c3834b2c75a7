"""Between Python's values and traced tensors: constants going in, and results coming out."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker import _arrays, _core, _nest
from stoker import _dtypes as dtypes
from stoker.ops._eager import Array
from stoker.ops._tensor import Composite, Tensor, Traced
from stoker.ops._tracing import foreign, graph
from stoker.ops._tracing.graph import Node
from stoker.ops._tracing.recording import IMPURE, apply, apply_one, in_operation, setting


def is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(is_traced(item) for item in value)
    return isinstance(value, Traced) or foreign.is_foreign(value)


def _first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, list | tuple):
        return next((found for found in map(_first_tensor, value) if found is not None), None)
    return value if isinstance(value, Tensor) else None


def _expect(value: Any, dtype: dtypes.DType) -> None:
    """Other values are converted, but a tensor never changes its type unasked."""
    if isinstance(value, list | tuple):
        for item in value:
            _expect(item, dtype)
    elif isinstance(value, Tensor) and dtype != value.dtype:
        found = value if isinstance(value, Traced) else f"one of {dtypes.as_dtype(value.dtype)}"
        raise TypeError(f"expected a tensor of {dtype}, found {found}; convert it with cast")


def operand(value: Any, dtype: dtypes.DType | None = None) -> Traced:
    """A traced tensor as it is, a list with some in it stacked, and anything else as a constant."""
    value = foreign.native(value) if foreign.take.get() else value
    if (first := _first_tensor(value)) is not None:
        dtype = dtype or dtypes.as_dtype(first.dtype)
        _expect(value, dtype)
    if isinstance(value, Traced):
        return value
    if isinstance(value, Composite):
        raise TypeError(f"expected a dense tensor, found {value}; see to_dense and to_tensor")
    if is_traced(value):
        return stacked(alike(value, dtype), 0)
    array = np.array(_arrays.as_array(value, dtype))
    tensor = apply_one("constant", (), array.shape, array.dtype, value=array)
    if tensor.dtype.is_integer and array.ndim <= 1 and array.size <= 64:
        tensor._known = tuple(array.ravel().tolist())
    return tensor


def alike(values: Sequence[Any], dtype: dtypes.DType | None = None) -> list[Traced]:
    """Tensors of one type: that of the first tensor, or failing that, of the first array."""
    typed = itertools.chain(
        filter(is_traced, values),
        (value for value in values if _first_tensor(value) is not None),
        (value for value in values if isinstance(value, np.ndarray)),
        (value for value in values if hasattr(value, "dtype")),
        (value for value in values if isinstance(value, float)),
        values,
    )
    if not len(values):
        raise ValueError("expected at least one tensor")
    dtype = dtype or operand(next(typed)).dtype
    return [operand(value, dtype) for value in values]


def stacked(rows: Sequence[Traced], axis: int) -> Traced:
    shape = functools.reduce(lambda shape, row: shape.merge_with(row.shape), rows, rows[0].shape)
    if shape:
        at = resolve_axis(axis, len(shape) + 1)
        shape = shape[:at] + [len(rows)] + shape[at:]
    tensor = apply_one("concat", rows, shape, rows[0].dtype, axis=axis, stack=True)
    if shape.rank == 1 and tensor.dtype.is_integer:
        tensor._known = tuple(known_values(row)[0] for row in rows)
    return tensor


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} among {rank}")
    return axis % rank


def evaluate(tensors: Sequence[Traced]) -> tuple[Any, ...]:
    """The values of tensors that depend on no parameter."""
    outputs = [tensor._output for tensor in tensors]
    if all(output.node.op == "constant" for output in outputs):
        return tuple(output.node.settings["value"].copy()[()] for output in outputs)
    return _core.evaluate(graph.build((), outputs), 0)


def nodes_of(tensors: Sequence[Traced]) -> list[Node]:
    return graph.walk([tensor._output for tensor in tensors], lambda output: False)


def may_draw(tensors: Sequence[Traced]) -> bool:
    """Whether computing them may take random numbers."""
    return any(
        node.op in ("random", "cond", "map_rows", "while_loop") for node in nodes_of(tensors)
    )


def parameters(tensors: Sequence[Traced]) -> list[Traced]:
    """Those that the tensors depend on."""
    return [node.settings["tensor"] for node in nodes_of(tensors) if node.op == "parameter"]


def fixed_value(tensor: Traced) -> Any:
    """The tensor's value if that is settled now, or else None."""
    node = (tensor := operand(tensor))._output.node
    if not node.closed or any(x.op in IMPURE or x.attachments for x in nodes_of([tensor])):
        return None
    return evaluate([tensor])[0]


def checked(tensor: Traced, condition: Traced, message: str) -> Traced:
    """As `required`, but what is settled now costs nothing later, or fails now."""
    holds = fixed_value(condition)
    if holds is not None and not np.all(holds):
        raise ValueError(message)
    return required(tensor, condition, message) if holds is None else tensor


def distinct_axes(axes: Sequence[int], rank: int | None) -> list[int]:
    resolved = [axis if rank is None else resolve_axis(axis, rank) for axis in axes]
    if len(set(resolved)) != len(resolved):
        raise ValueError(f"an axis is named twice in {list(axes)}")
    return resolved


def known_values(tensor: Traced) -> tuple[int | None, ...]:
    """Of a few integers whose number is fixed, those that are fixed too."""
    if tensor._known is not None:
        return tensor._known
    value = fixed_value(tensor)
    if value is not None:
        return tuple(np.ravel(value).tolist())
    return (None,) * (tensor.shape.num_elements() or 0)


def map_values(function: Callable[[Any], Any], value: Any) -> Any:
    """As _nest.map_leaves, but a list is a structure too."""
    if isinstance(value, list):
        return [map_values(function, item) for item in value]
    return _nest.map_leaves(
        lambda leaf: map_values(function, leaf) if isinstance(leaf, list) else function(leaf), value
    )


def computed(result: Any) -> Any:
    """Puts NumPy values in the place of the tensors that have them."""
    ready: list[Traced] = []

    def collect(leaf: Any) -> None:
        if isinstance(leaf, Traced) and leaf._output.node.closed:
            ready.append(leaf)

    map_values(collect, result)
    values = dict(zip(map(id, ready), map(Array._of, evaluate(ready)), strict=True))
    return map_values(
        lambda leaf: (
            leaf._computed() if isinstance(leaf, Composite) else values.get(id(leaf), leaf)
        ),
        result,
    )


# For an operation, what it does instead when it is given a sparse or ragged tensor.
composite_forms: dict[Callable[..., Any], Callable[..., Any]] = {}


def _has_composite(values: Any) -> bool:
    return any(
        isinstance(x, Composite) or (type(x) in (list, tuple) and _has_composite(x[:64]))
        for x in values
    )


def operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a public operation. Within one, all values stay traced; for its caller, those that can
    be are computed. TensorFlow's `name` is accepted: it labels a graph that is not shown here."""

    @functools.wraps(function)
    def run(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        chosen = function
        if foreign.take.get():
            args, kwargs = foreign.native(args), {k: foreign.native(x) for k, x in kwargs.items()}
        if run in composite_forms and _has_composite((*args, *kwargs.values())):
            chosen = composite_forms[run]
        if in_operation.get():
            return chosen(*args, **kwargs)
        with setting(in_operation, True):
            return computed(chosen(*args, **kwargs))

    return run


def as_tensor(value: Any, dtype: dtypes.DType | None = None) -> Traced:
    """A function's result, as the column that a dataset holds."""
    if isinstance(value, Traced):
        return operand(value, dtype)
    return value._column() if isinstance(value, Composite) else operand(value, dtype)


def as_plain_tensor(value: Any, dtype: dtypes.DType | None = None) -> Traced:
    """For a column whose values come from several places, and so must have one form."""
    return value._plain_column() if isinstance(value, Composite) else operand(value, dtype)


def as_rows(value: Any) -> Traced:
    return value._rows() if isinstance(value, Composite) else operand(value)


def required(tensor: Traced, condition: Traced, message: str) -> Traced:
    """The same tensor, but an element fails where `condition` is not all true."""
    tensor, condition = operand(tensor), operand(condition)
    return apply("require", [tensor, condition], [tensor._spec], {"_message": message})[0]
