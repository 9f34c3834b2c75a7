"""The trace in progress, and how an op is added to it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Traced
from stoker.ops._tracing.graph import Node, Output

T = TypeVar("T")

# Ops that are never computed ahead for a traced function, even on constants.
IMPURE = frozenset({"random", "call_host", "read_file"})


@dataclass
class Path:
    """One run of a function, in which its conditions on tensors come out in a given way."""

    decisions: Iterator[bool]
    asked: list[int] = field(default_factory=list)  # the digests of its conditions
    effect: Traced | None = None  # the latest check or call of Python, which needs those before it


@dataclass
class Trace:
    # Recording the same again gives the same node, so paths share all that precedes their fork.
    nodes: dict[Hashable, Node] = field(default_factory=dict)
    position: int = 0  # tells apart ops that look alike and are not, such as two random ones
    runs: int = 0


current_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)
current_path: contextvars.ContextVar[Path | None] = contextvars.ContextVar("path", default=None)
in_operation = contextvars.ContextVar("in_operation", default=False)


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


tracing = current_trace.get  # true while a function is traced


def next_position() -> int:
    trace = current_trace.get() or Trace()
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
    trace = current_trace.get()
    node.closed = (pure or not trace) and all(x.node.closed for x in node.operands)
    if trace:
        settings = tuple((name, _hashable(value)) for name, value in node.settings.items())
        position = next_position() if node.attachments else 0
        sources = digest([*node.operands, *(x._output for x in inner)])
        node.digest = hash((node.op, sources, settings, node.term_dtype))
        key = node.op, node.operands, settings, node.term_dtype, position
        node = trace.nodes.setdefault(key, node)
    return [Traced(spec, Output(node, index)) for index, spec in enumerate(results)]


def digest(outputs: Sequence[Output]) -> int:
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
    return _record(node, results, op not in IMPURE and not attachments, inner)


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
    """A term of src/data/ops/programs/formula.c. Terms that feed each other become one program."""
    if any(operand.dtype is dtypes.string for operand in operands) or dtype is dtypes.string:
        raise TypeError(f"{name} does not apply to strings")
    settings = {"numbers": np.array(numbers, np.int64)} if numbers else {}
    if value is not None:
        settings["value"] = np.array(value, dtype.dtype)
    node = Node(name, tuple(operand._output for operand in operands), settings, term_dtype=dtype)
    return _record(node, [TensorSpec(shape, dtype)])[0]
