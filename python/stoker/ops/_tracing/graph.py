"""The graph that tracing records, and how it becomes a function in C."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stoker import _arrays, _core
from stoker import _dtypes as dtypes

_serials = itertools.count()


def next_serial() -> int:
    """Nodes made from now on have a higher serial."""
    return next(_serials)


class Output(NamedTuple):
    """One of a node's results."""

    node: Node
    number: int


@dataclass(eq=False)
class Node:
    """A parameter, an op of src/data/ops, or with a `term_dtype` a term of a formula."""

    op: str
    operands: tuple[Output, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    result_count: int = 1
    attachments: tuple[object, ...] = ()
    term_dtype: dtypes.DType | None = None
    closed: bool = False  # its value can be computed now
    digest: int = 0  # equal for nodes that were recorded alike, in any run of the function
    serial: int = field(default_factory=next_serial)


def walk(results: Iterable[Output], stop: Callable[[Output], bool]) -> list[Node]:
    """The nodes that the results need, each after its operands, short of where `stop` holds."""
    ordered: dict[Node, None] = {}
    stack = [output.node for output in results if not stop(output)][::-1]
    while stack:
        needed = [x.node for x in stack[-1].operands if x.node not in ordered and not stop(x)]
        if needed:
            stack += reversed(needed)
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def _levels(nodes: Sequence[Node]) -> dict[Node, int]:
    """An op lies above its operands. A term lies as high as its users allow, and may share their
    level if they are terms too."""
    levels: dict[Node, int] = {}
    for node in nodes:
        below = max((levels.get(x.node, 0) for x in node.operands), default=0)
        levels[node] = below + (node.term_dtype is None)
    limits: dict[Node, int] = {}
    for node in reversed(nodes):
        if node.term_dtype:
            levels[node] = limits.get(node, levels[node])
        limit = levels[node] - (node.term_dtype is None)
        for x in node.operands:
            limits[x.node] = min(limits.get(x.node, limit), limit)
    return levels


def _groups(nodes: Sequence[Node]) -> list[list[Node]]:
    """Joins terms of one level that feed each other. Each group comes after all that it needs."""
    levels = _levels(nodes)
    groups: dict[Node, list[Node]] = {}
    for node in nodes:
        sources = [x.node for x in node.operands if x.node in levels]
        group = groups[node] = [node]
        for source in sources if node.term_dtype else ():
            if source.term_dtype and levels[source] == levels[node] and groups[source] is not group:
                joined, group = group, groups[source]
                group += joined
                groups.update(dict.fromkeys(joined, group))
    ordered: dict[int, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: (levels[node], node.term_dtype is not None)):
        ordered.setdefault(id(groups[node]), []).append(node)
    return list(ordered.values())


def _is_number(output: Output) -> bool:
    return output.node.op == "constant" and output.node.settings["value"].ndim == 0


def _formula(terms: Sequence[Node], results: Sequence[Output]) -> Node:
    """One op for a group of terms. Constant numbers become terms too."""
    inside = set(terms)
    inputs = list(dict.fromkeys(x for term in terms for x in term.operands if x.node not in inside))
    params = [x for x in inputs if not _is_number(x)] or inputs
    numbers = {output: number for number, output in enumerate(params)}
    settings: dict[str, Any] = {"names": [], "dtypes": []}
    for index, node in enumerate([*(x.node for x in inputs if x not in numbers), *terms]):
        dtype = node.term_dtype or dtypes.as_dtype(node.settings["value"].dtype)
        settings["names"].append(node.op if node.term_dtype else "scalar")
        settings["dtypes"].append(dtype._code)
        settings[f"operands.{index}"] = np.array([numbers[x] for x in node.operands], np.int64)
        settings |= {f"{name}.{index}": value for name, value in node.settings.items()}
        numbers[Output(node, 0)] = len(params) + index
    settings["results"] = [numbers[output] for output in results]
    return Node("compute", tuple(params), settings, len(results))


def _fused(nodes: Sequence[Node], results: Sequence[Output]) -> list[tuple[Node, list[Output]]]:
    """The ops to run, each with the outputs that it provides."""
    groups = _groups(nodes)
    wanted = set(results)
    steps = []
    for group in reversed(groups):
        node = group[0]
        outputs = [Output(member, i) for member in group for i in range(member.result_count)]
        if node.term_dtype:
            outputs = [output for output in outputs if output in wanted]
            node = _formula(group, outputs)
        if wanted.intersection(outputs):
            wanted.update(node.operands)
            steps.append((node, outputs))
    return steps[::-1]


def build(params: Sequence[Output], results: Sequence[Output]) -> _core.MapFn:
    """The function from `params` to `results`, without the ops that these do not need."""
    numbers = {param: number for number, param in enumerate(params)}
    nodes = walk(results, numbers.__contains__)
    if any(node.op == "parameter" for node in nodes):
        raise ValueError("the function uses an argument of another function than the one traced")
    counter = itertools.count(len(params))
    ops = []
    for node, outputs in _fused(nodes, results):
        operands = tuple(numbers[operand] for operand in node.operands)
        settings = _arrays.settings(node.settings)
        ops.append((node.op, settings, operands, node.result_count, node.attachments))
        numbers.update(zip(outputs, counter, strict=False))
    return _core.map_fn(len(params), tuple(ops), tuple(numbers[result] for result in results))
