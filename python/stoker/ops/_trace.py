"""Tracing: a function is called on stand-ins, and what it does to them is recorded."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import itertools
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from stoker import _arrays, _core, _nest, dtypes
from stoker.ops import _graph, _live
from stoker.ops._eager import Array
from stoker.ops._graph import Node, Output
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Composite, Tensor
from stoker.ops._tensor import Traced as Traced

T = TypeVar("T")

# Ops that are never computed ahead for a traced function, even on constants.
_IMPURE = frozenset({"random", "call_host", "read_file"})
_MOST_DECISIONS, _MOST_RUNS, _TOSSES = 24, 2048, 16
_TOO_MANY_PATHS = (
    "the function loops or branches on traced tensors too often to follow every path; use cond "
    "for conditions in a row, and map_fn or numpy_function for loops"
)


@dataclass
class _Path:
    """One run of a function, in which its conditions on tensors come out in a given way."""

    decisions: Iterator[bool]
    asked: list[int] = field(default_factory=list)  # the digests of its conditions
    effect: Traced | None = None  # the latest check or call of Python, which needs those before it


class Outcome(NamedTuple):
    """What user code gives, and a tensor that must be computed even if nothing uses it."""

    result: Any
    effect: Traced | None


@dataclass
class _Trace:
    # Recording the same again gives the same node, so paths share all that precedes their fork.
    nodes: dict[Hashable, Node] = field(default_factory=dict)
    position: int = 0  # tells apart ops that look alike and are not, such as two random ones
    runs: int = 0


class _Undecided(BaseException):
    """Ends a run at a condition that its path does not settle."""


_trace: contextvars.ContextVar[_Trace | None] = contextvars.ContextVar("trace", default=None)
_path: contextvars.ContextVar[_Path | None] = contextvars.ContextVar("path", default=None)
_in_operation = contextvars.ContextVar("in_operation", default=False)


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


tracing = _trace.get  # true while a function is traced


def next_position() -> int:
    trace = _trace.get() or _Trace()
    trace.position += 1
    return trace.position


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        content = tuple(value.flat) if value.dtype == object else value.tobytes()
        return value.dtype.str, value.shape, content
    return tuple(value) if isinstance(value, list) else value


def _record(
    node: Node, results: Sequence[TensorSpec], pure: bool = True, inner: Sequence[Traced] = ()
) -> list[Traced]:
    trace = _trace.get()
    node.closed = (pure or not trace) and all(x.node.closed for x in node.operands)
    if trace:
        settings = tuple((name, _hashable(value)) for name, value in node.settings.items())
        position = next_position() if node.attachments else 0
        sources = _digest([*node.operands, *(x._output for x in inner)])
        node.digest = hash((node.op, sources, settings, node.term_dtype))
        key = node.op, node.operands, settings, node.term_dtype, position
        node = trace.nodes.setdefault(key, node)
    return [Traced(spec, Output(node, index)) for index, spec in enumerate(results)]


def _digest(outputs: Sequence[Output]) -> int:
    return hash(tuple((output.node.digest, output.number) for output in outputs))


def apply(
    op: str,
    operands: Sequence[Traced],
    results: Sequence[TensorSpec],
    settings: Mapping[str, Any] | None = None,
    attachments: tuple[object, ...] = (),
    inner: Sequence[Traced] = (),
) -> list[Traced]:
    """Records an op of src/data/ops. `inner` are the results of the bodies that are attached."""
    outputs = tuple(operand._output for operand in operands)
    node = Node(op, outputs, settings or {}, len(results), attachments)
    return _record(node, results, op not in _IMPURE and not attachments, inner)


def apply_one(
    op: str, operands: Sequence[Traced], shape: Any, dtype: Any, /, **settings: Any
) -> Traced:
    return apply(op, operands, [TensorSpec(shape, dtype)], settings)[0]


def term(
    name: str,
    operands: Sequence[Traced],
    shape: Any,
    dtype: dtypes.DType,
    numbers: Sequence[int] = (),
    value: Any = None,
) -> Traced:
    """Records a term of src/data/ops/formula.c. Terms that feed each other become one program."""
    if any(operand.dtype is dtypes.string for operand in operands) or dtype is dtypes.string:
        raise TypeError(f"{name} does not apply to strings")
    settings = {"numbers": np.array(numbers, np.int64)} if numbers else {}
    if value is not None:
        settings["value"] = np.array(value, dtype.dtype)
    node = Node(name, tuple(operand._output for operand in operands), settings, term_dtype=dtype)
    return _record(node, [TensorSpec(shape, dtype)])[0]


def is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(is_traced(item) for item in value)
    return isinstance(value, Traced)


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
    return _core.evaluate(_graph.build((), outputs), 0)


def _nodes(tensors: Sequence[Traced]) -> list[Node]:
    return _graph.walk([tensor._output for tensor in tensors], lambda output: False)


def may_draw(tensors: Sequence[Traced]) -> bool:
    """Whether computing them may take random numbers."""
    return any(node.op in ("random", "cond", "map_rows") for node in _nodes(tensors))


def parameters(tensors: Sequence[Traced]) -> list[Traced]:
    """Those that the tensors depend on."""
    return [node.settings["tensor"] for node in _nodes(tensors) if node.op == "parameter"]


def fixed_value(tensor: Traced) -> Any:
    """The tensor's value if that is settled now, or else None."""
    node = tensor._output.node
    if not node.closed or any(x.op in _IMPURE or x.attachments for x in _nodes([tensor])):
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


def operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a public operation. Within one, all values stay traced; for its caller, those that can
    be are computed. TensorFlow's `name` is accepted: it labels a graph that is not shown here."""

    @functools.wraps(function)
    def run(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        if _in_operation.get():
            return function(*args, **kwargs)
        with _setting(_in_operation, True):
            return computed(function(*args, **kwargs))

    return run


def as_tensor(value: Any, dtype: dtypes.DType | None = None) -> Traced:
    """A function's result, as the column that a dataset holds."""
    if isinstance(value, Traced):
        return operand(value, dtype)
    return value._column() if isinstance(value, Composite) else operand(value, dtype)


def required(tensor: Traced, condition: Traced, message: str) -> Traced:
    """The same tensor, but an element fails where `condition` is not all true."""
    return apply("require", [tensor, condition], [tensor._spec], {"_message": message})[0]


def last_effect() -> list[Traced]:
    """What must run before an effect that is recorded now: one tensor or none."""
    path = _path.get()
    return [path.effect] if path and path.effect is not None else []


def _after(effect: Traced, tensor: Traced) -> Traced:
    """The same tensor, but it needs `effect`."""
    if effect._output.node in _nodes([tensor]):
        return tensor
    dims = apply_one("shape", [effect], [effect.shape.rank], dtypes.int32)
    always = term("compare", [dims, dims], dims.shape, dtypes.bool, [0])
    return required(tensor, always, "")


def add_effect(effect: Traced) -> None:
    """Has it computed whether or not the function's results need it. Outside a function, that is
    for whoever uses it."""
    if path := _path.get():
        path.effect = copy.copy(effect) if path.effect is None else _after(path.effect, effect)


def finish(effect: Traced) -> None:
    """As add_effect, for what nobody will use."""
    if _path.get():
        add_effect(effect)
    else:
        evaluate([effect])


def add_check(condition: Traced, message: str) -> None:
    """Makes the function fail where `condition` is not all true."""
    finish(required(condition, condition, message))


def decide(condition: Traced) -> bool:
    """The outcome of `if condition` on the current path."""
    if condition._output.node.closed:
        return bool(evaluate([condition])[0])
    path = _path.get()
    if path is None:
        condition._has_no_value()
    decision = next(path.decisions, None)
    if decision is None:
        raise _Undecided(condition)
    path.asked.append(_digest([condition._output]))
    if len(path.asked) > _MOST_DECISIONS:
        raise TypeError(_TOO_MANY_PATHS)
    return decision


def _run(function: Callable[[], Any], decisions: Iterator[bool]) -> tuple[Outcome, Hashable]:
    """With the outcome comes what was recorded, for comparison, if the function branched."""
    path = _Path(decisions)
    with _setting(_path, path), _setting(_in_operation, False):
        outcome = Outcome(function(), path.effect)
    if not path.asked:
        return outcome, None
    tensors = [as_tensor(leaf) for leaf in leaves(tuple(outcome)) if _is_value(leaf)]
    return outcome, (tuple(path.asked), _digest([tensor._output for tensor in tensors]))


def _is_value(leaf: Any) -> bool:
    """As opposed to the dataset of an interleave function, or a sparse tensor put together."""
    return not hasattr(leaf, "element_spec") and getattr(leaf, "_boxes", ()) is not None


def _global_draws() -> Hashable:
    numpys = sys.modules["numpy.random"].get_state(False) if "numpy.random" in sys.modules else {}
    return random.getstate(), pickle.dumps(numpys)


def _follow(
    function: Callable[[], Any], trace: _Trace, decisions: Sequence[bool], first: Hashable
) -> Outcome:
    """Traces every path that starts with `decisions`. Each path runs at least twice, and must
    record the same: else the function has state, of which each path would see another value.
    `first` is what the path recorded on which every condition holds."""
    trace.runs += 1
    if trace.runs > _MOST_RUNS:
        raise TypeError(_TOO_MANY_PATHS)
    start, draws = trace.position, _global_draws()

    def again(*decision: bool) -> Outcome:
        trace.position = start
        return _follow(function, trace, [*decisions, *decision], first)

    try:
        outcome, recorded = _run(function, iter(decisions))
    except _Undecided as fork:
        condition = fork.args[0]
    else:
        seen = {recorded, first} if all(decisions) else {recorded}
        # A coin that Python tosses may well fall the same way twice.
        for _ in range(_TOSSES if draws != _global_draws() else not all(decisions)):
            trace.position = start
            with body_scope():
                seen.add(_run(function, itertools.chain(decisions, itertools.repeat(True)))[1])
        if len(seen) > 1:
            raise TypeError(
                "an `if` on a tensor calls the function once for each outcome, and this one uses "
                "Python state that changes from call to call; use cond, or compute that outside"
            )
        return outcome
    return branch(condition, lambda: again(True), lambda: again(False))


def explore(function: Callable[[], Any]) -> Outcome:
    """Traces user code. Where that branches on a tensor, it runs again for each outcome."""
    trace = _trace.get()
    if trace is None:
        with _setting(_trace, _Trace()):
            return explore(function)
    start, count = trace.position, len(trace.nodes)
    outcome, recorded = _run(function, itertools.repeat(True))
    if recorded is None:
        return outcome
    trace.position = start
    while len(trace.nodes) > count:
        trace.nodes.popitem()
    return _follow(function, trace, [], recorded)


@contextlib.contextmanager
def body_scope() -> Iterator[int]:
    """For what runs in a function of its own. Gives the serial that its nodes lie above."""
    trace = _trace.get()
    with _setting(_trace, trace or _Trace()):
        count = len(trace.nodes) if trace else 0
        try:
            yield _graph.next_serial()
        finally:
            while trace and len(trace.nodes) > count:
                trace.nodes.popitem()


def captures(results: Sequence[Traced], serial: int) -> list[Traced]:
    """What a body's results use of the values made before it."""

    def is_outside(output: Output) -> bool:
        return output.node.serial < serial and output.node.op != "constant"

    outputs = [tensor._output for tensor in results]
    outputs += [x for node in _graph.walk(outputs, is_outside) for x in node.operands]
    return [Traced(TensorSpec(None), x) for x in dict.fromkeys(filter(is_outside, outputs))]


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_values(found.append, value)
    return found


def repack(structure: Any, columns: Sequence[Traced]) -> Any:
    values = iter(columns)
    return map_values(lambda _: (column := next(values))._spec._open(column), structure)


def _joined(a: Any, b: Any) -> tuple[Traced, Traced, TensorSpec]:
    pair = isinstance(a, Composite) or isinstance(b, Composite)
    x, y = (as_tensor(a), as_tensor(b)) if pair else alike([a, b])
    if x._spec._replace(shape=y.shape) != y._spec:
        raise TypeError(f"one branch gives {a} where the other gives {b}")
    return x, y, x._spec._replace(shape=x.shape.most_specific_compatible_shape(y.shape))


def token(effect: Traced | None) -> Traced:
    """A body's extra result, which stands for its effects."""
    return operand(True) if effect is None else _after(effect, operand(True))


def branch(
    condition: Traced, if_true: Callable[[], Outcome], if_false: Callable[[], Outcome]
) -> Outcome:
    """Traces both functions; each element then runs through only one."""
    if condition.dtype is not dtypes.bool:
        condition = term("convert", [condition], condition.shape, dtypes.bool)
    trace, serial = _trace.get() or _Trace(), _graph.next_serial()
    with body_scope():
        first, first_effect = if_true()
        # Copies, since a later set_shape would change a tensor that both branches return.
        first = map_values(lambda x: copy.copy(x) if isinstance(x, Traced) else x, first)
    reached = trace.position
    with body_scope():
        second, second_effect = if_false()
    trace.position = max(trace.position, reached)
    if map_values(lambda _: 0, first) != map_values(lambda _: 0, second):
        raise TypeError(f"one branch gives {first} where the other gives {second}")
    has_effects = first_effect is not None or second_effect is not None
    with body_scope():
        pairs = [_joined(a, b) for a, b in zip(leaves(first), leaves(second), strict=True)]
        if has_effects:
            pairs.append(_joined(token(first_effect), token(second_effect)))
    if not pairs:
        return Outcome(first, None)
    sides = [x for x, _, _ in pairs], [y for _, y, _ in pairs]
    shared = captures(sides[0] + sides[1], serial)
    bodies = tuple(build(shared, side) for side in sides)
    specs = [spec for _, _, spec in pairs]
    columns = apply("cond", [condition, *shared], specs, {}, bodies, sides[0] + sides[1])
    return Outcome(repack(first, columns), columns[-1] if has_effects else None)


def build(params: Sequence[Traced], results: Sequence[Traced]) -> _core.MapFn:
    """The function from `params` to `results`, without the ops that these do not need."""
    return _graph.build([x._first_output for x in params], [x._output for x in results])


def _with_effect(result: Any, effect: Traced, keep: Callable[[Traced], object]) -> Any:
    if hasattr(result, "element_spec"):
        keep(token(effect))
        return result
    parts = tuple(result) if isinstance(result, list) else result
    columns = [as_tensor(leaf) for leaf in _nest.flatten(parts) if _is_value(leaf)]
    if not columns:
        raise TypeError("a function that checks values or calls Python must return a tensor")
    if effect._output.node in _nodes(columns):
        return result
    columns[0] = _after(effect, columns[0])
    return _nest.packer(parts)([column._spec._open(column) for column in columns])


def call(function: Callable[..., Any], element: Any, keep: Callable[[Traced], object]) -> Any:
    """As tf.data calls a function: a plain tuple is spread over its parameters. Its checks and
    calls of Python become part of the result, or if that is a dataset, go to `keep`."""
    params = [(param, param._spec) for param in _nest.flatten(element)]

    def run() -> Any:
        for param, spec in params:  # undoes an earlier run's set_shape
            param._spec, param._output = spec, param._first_output
        args = _nest.map_leaves(lambda param: param._spec._open(param), element)
        return function(*args) if type(args) is tuple else function(args)

    with _setting(_trace, _Trace()), _live.refused():
        result, effect = explore(run)
        return result if effect is None else _with_effect(result, effect, keep)
