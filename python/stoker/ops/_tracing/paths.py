"""User code that branches on tensors is run once for each outcome, and the paths are joined."""

from __future__ import annotations

import contextlib
import copy
import itertools
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from stoker import _core, _nest
from stoker import _dtypes as dtypes
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Composite, NotFixedError, Traced
from stoker.ops._tracing import foreign, graph, live, rewriting
from stoker.ops._tracing.effects import after
from stoker.ops._tracing.graph import Output
from stoker.ops._tracing.recording import (
    Path,
    Trace,
    apply,
    current_path,
    current_trace,
    digest,
    in_operation,
    setting,
    term,
)
from stoker.ops._tracing.values import (
    alike,
    as_plain_tensor,
    as_tensor,
    evaluate,
    map_values,
    nodes_of,
    operand,
)

_MOST_DECISIONS, _MOST_RUNS, _TOSSES = 24, 2048, 16
_TOO_MANY_PATHS = (
    "the function loops or branches on traced tensors too often to follow every path; use cond "
    "for conditions in a row, and map_fn or while_loop for loops"
)


class Outcome(NamedTuple):
    """What user code gives, and a tensor that must be computed even if nothing uses it."""

    result: Any
    effect: Traced | None


class _Undecided(BaseException):
    """Ends a run at a condition that its path does not settle."""


def decide(condition: Traced) -> bool:
    """The outcome of `if condition` on the current path."""
    if condition._output.node.closed:
        return bool(evaluate([condition])[0])
    path = current_path.get()
    if path is None:
        condition._has_no_value()
    decision = next(path.decisions, None)
    if decision is None:
        raise _Undecided(condition)
    path.asked.append(digest([condition._output]))
    if len(path.asked) > _MOST_DECISIONS or (current_trace.get() or Trace()).runs > _MOST_RUNS:
        raise NotFixedError(_TOO_MANY_PATHS)
    return decision


def _run(function: Callable[[], Any], decisions: Iterator[bool]) -> tuple[Outcome, Hashable]:
    """With the outcome comes what was recorded, for comparison, if the function branched."""
    path = Path(decisions)
    with setting(current_path, path), setting(in_operation, False):
        outcome = Outcome(function(), path.effect)
    if not path.asked:
        return outcome, None
    tensors = [as_tensor(leaf) for leaf in leaves(tuple(outcome)) if is_value(leaf)]
    return outcome, (tuple(path.asked), digest([tensor._output for tensor in tensors]))


def run_once(function: Callable[[], Any], first: Sequence[bool] = ()) -> tuple[Outcome, Hashable]:
    """On the path on which, after the `first` decisions, every condition holds."""
    return _run(function, itertools.chain(first, itertools.repeat(True)))


def is_value(leaf: Any) -> bool:
    """As opposed to the dataset of an interleave function."""
    return not hasattr(leaf, "element_spec")


def _global_draws() -> Hashable:
    numpys = sys.modules["numpy.random"].get_state(False) if "numpy.random" in sys.modules else {}
    return random.getstate(), pickle.dumps(numpys)


def _follow(
    function: Callable[[], Any], trace: Trace, decisions: Sequence[bool], first: Hashable
) -> Outcome:
    """Traces every path that starts with `decisions`. Each path runs at least twice, and must
    record the same: else the function has state, of which each path would see another value.
    `first` is what the path recorded on which every condition holds."""
    trace.runs += 1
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
    trace = current_trace.get()
    if trace is None:
        with setting(current_trace, Trace()):
            return explore(function)
    start, count = trace.position, len(trace.nodes)
    outcome, recorded = run_once(function)
    if recorded is None:
        return outcome
    trace.position = start
    while len(trace.nodes) > count:
        trace.nodes.popitem()
    return _follow(function, trace, [], recorded)


@contextlib.contextmanager
def body_scope() -> Iterator[int]:
    """For what runs in a function of its own. Gives the serial that its nodes lie above."""
    trace = current_trace.get()
    with setting(current_trace, trace or Trace()):
        count = len(trace.nodes) if trace else 0
        try:
            yield graph.next_serial()
        finally:
            while trace and len(trace.nodes) > count:
                trace.nodes.popitem()


def captures(results: Sequence[Traced], serial: int) -> list[Traced]:
    """What a body's results use of the values made before it."""

    def is_outside(output: Output) -> bool:
        return output.node.serial < serial and output.node.op != "constant"

    outputs = [tensor._output for tensor in results]
    outputs += [x for node in graph.walk(outputs, is_outside) for x in node.operands]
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
    if x._spec._form() != y._spec._form():
        x, y = as_plain_tensor(a), as_plain_tensor(b)
    if x._spec._replace(shape=y.shape) != y._spec or x._spec._form() != y._spec._form():
        raise TypeError(f"one branch gives {a} where the other gives {b}")
    return x, y, x._spec._replace(shape=x.shape.most_specific_compatible_shape(y.shape))


def token(effect: Traced | None) -> Traced:
    """A body's extra result, which stands for its effects."""
    return operand(True) if effect is None else after(effect, operand(True))


def branch(
    condition: Traced, if_true: Callable[[], Outcome], if_false: Callable[[], Outcome]
) -> Outcome:
    """Traces both functions; each element then runs through only one."""
    if condition.dtype is not dtypes.bool:
        condition = term("convert", [condition], condition.shape, dtypes.bool)
    trace, serial = current_trace.get() or Trace(), graph.next_serial()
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
    return graph.build([x._first_output for x in params], [x._output for x in results])


def _with_effect(result: Any, effect: Traced, keep: Callable[[Traced], object]) -> Any:
    if hasattr(result, "element_spec"):
        keep(token(effect))
        return result
    parts = tuple(result) if isinstance(result, list) else result
    columns = [as_tensor(leaf) for leaf in _nest.flatten(parts) if is_value(leaf)]
    if not columns:
        raise TypeError("a function that checks values or calls Python must return a tensor")
    if effect._output.node in nodes_of(columns):
        return result
    columns[0] = after(effect, columns[0])
    return _nest.packer(parts)([column._spec._open(column) for column in columns])


def call(function: Callable[..., Any], element: Any, keep: Callable[[Traced], object]) -> Any:
    """As tf.data calls a function: a plain tuple is spread over its parameters. Its checks and
    calls of Python become part of the result, or if that is a dataset, go to `keep`."""
    params = [(param, param._spec) for param in _nest.flatten(element)]

    def run() -> Any:
        for param, spec in params:  # undoes an earlier run's set_shape
            param._spec, param._output = spec, param._first_output
        args = _nest.map_leaves(lambda param: param._spec._open(param), element)
        return listener.run(args if type(args) is tuple else (args,))

    with live.refused(), contextlib.ExitStack() as stack:
        rewriter, listener = rewriting.Rewriter(stack), foreign.Listener(function)
        while True:
            try:
                with setting(current_trace, Trace()):
                    result, effect = explore(run)
                    return result if effect is None else _with_effect(result, effect, keep)
            except Exception as error:
                if not rewriter(error) and (live.is_refusal(error) or not listener(error)):
                    raise
