"""Tracing: a function is called once on stand-ins, and what it does to them is built in C."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from stoker import _arrays, _core, dtypes
from stoker.ops._spec import TensorShape, TensorSpec


@dataclass(eq=False)
class Node:
    """One use of an op of src/data/ops."""

    op: str
    operands: tuple[Tensor, ...]
    settings: _core.Settings
    result_count: int


class Tensor:
    """Stands for a value of every element, while a map or interleave function is traced."""

    __array_ufunc__ = None

    def __init__(self, spec: TensorSpec, node: Node | None = None, index: int = 0) -> None:
        self._spec = spec
        self._node = node  # None for a parameter
        self._index = index
        # For an integer scalar or vector that may be used as a shape, the values that are fixed.
        self._known: tuple[int | None, ...] | None = None

    @property
    def shape(self) -> TensorShape:
        return self._spec.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self._spec.dtype

    def __getitem__(self, index: Any) -> Any:
        from stoker.ops._shapes import take_row

        return take_row(self, index)

    def __iter__(self) -> Iterator[Any]:
        if not self.shape.rank or self.shape[0] is None:
            raise TypeError(f"cannot iterate over {self}: its length is not fixed")
        return (self[i] for i in range(self.shape[0]))

    def _has_no_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self} has no value: the function is traced once and then runs in C, so it can pass "
            "its arguments only to Stoker's own operations"
        )

    __bool__ = __index__ = __float__ = __array__ = __eq__ = __ne__ = numpy = _has_no_value
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{self.shape.as_list()}>"


def is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(is_traced(item) for item in value)
    return isinstance(value, Tensor)


def _record(
    op: str, operands: Sequence[Tensor], results: Sequence[TensorSpec], settings: Mapping[str, Any]
) -> list[Tensor]:
    node = Node(op, tuple(operands), _arrays.settings(settings), len(results))
    return [Tensor(spec, node, index) for index, spec in enumerate(results)]


def as_tensor(value: Any, dtype: dtypes.DType | None = None) -> Tensor:
    """A traced tensor as it is, a list with some in it stacked, and anything else as a constant."""
    if isinstance(value, Tensor):
        if dtype not in (None, value.dtype):
            raise TypeError(f"expected a tensor of {dtype}, found {value}")
        return value
    if is_traced(value):
        return _stack(value, dtype)
    array = _arrays.as_array(value, dtype)
    (tensor,) = _record("constant", (), [TensorSpec(array.shape, array.dtype)], {"value": array})
    if tensor.dtype.is_integer and array.ndim <= 1:
        tensor._known = tuple(array.ravel().tolist())
    return tensor


def _stack(values: Sequence[Any], dtype: dtypes.DType | None) -> Tensor:
    first = as_tensor(next(value for value in values if is_traced(value)), dtype)
    rows = [as_tensor(value, first.dtype) for value in values]
    (tensor,) = _record("stack", rows, [TensorSpec([len(rows), *first.shape], first.dtype)], {})
    if not first.shape.rank:
        tensor._known = tuple(row._known[0] if row._known else None for row in rows)
    return tensor


def apply(
    op: str,
    operands: Sequence[Tensor],
    results: Sequence[TensorSpec],
    settings: Mapping[str, Any] | None = None,
) -> list[Any]:
    """Records an op; or, if all operands are constants, runs it and returns NumPy values."""
    tensors = _record(op, operands, results, settings or {})
    if not all(operand._node and operand._node.op == "constant" for operand in operands):
        return tensors
    once = _core.dataset("slices", (), _arrays.settings({"tensor.0": [0]}), None)
    function = build([Tensor(TensorSpec((), dtypes.int64))], tensors)
    return list(next(_core.Iterator(_core.dataset("map", (once,), _arrays.settings({}), function))))


def _nodes_in_order(results: Sequence[Tensor]) -> list[Node]:
    ordered: dict[Node, None] = {}
    stack = [tensor._node for tensor in reversed(results) if tensor._node]
    while stack:
        node = stack[-1]
        needed = [x._node for x in node.operands if x._node and x._node not in ordered]
        if needed:
            stack += needed
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def build(params: Sequence[Tensor], results: Sequence[Tensor]) -> _core.MapFn:
    """The function from `params` to `results`, without the ops that these do not need."""
    numbers: dict[int, int] = {id(param): number for number, param in enumerate(params)}

    def number(tensor: Tensor) -> int:
        source = id(tensor._node or tensor)
        if source not in numbers:
            raise ValueError(f"{tensor} is an argument of another function than the one traced")
        return numbers[source] + tensor._index

    nodes = []
    count = len(params)
    for node in _nodes_in_order(results):
        nodes.append((node.op, node.settings, tuple(map(number, node.operands)), node.result_count))
        numbers[id(node)] = count
        count += node.result_count
    return _core.map_fn(len(params), tuple(nodes), tuple(map(number, results)))


def call(function: Callable[..., Any], element: Any) -> Any:
    """As tf.data calls a function: a plain tuple is spread over its parameters."""
    return function(*element) if type(element) is tuple else function(element)
