"""Where a pipeline's time goes, and what to do about it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from stoker import _core

CONSUMER = "the consumer"
_INTERNAL = ("argument", "capture", "options")
_CACHES = ("cache", "file_cache")
_READERS = ("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset")  # by stk_framing


class Clocks(NamedTuple):
    wall: float
    cpu: float

    @classmethod
    def now(cls) -> Clocks:
        return cls(time.perf_counter(), time.process_time())


@dataclass(frozen=True)
class Stage:
    """One stage's totals. Those of an interleave's function are summed over all its datasets."""

    name: str
    depth: int  # of branches: 0 for the main line
    elements: int
    bytes: int
    errors: int
    busy_seconds: float  # summed over threads
    waiting_seconds: float  # with nothing to give when asked


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it. The stages are in the order in which data flows."""

    stages: tuple[Stage, ...]
    seconds: float
    threads: int
    bottleneck: str
    advice: tuple[str, ...]
    warnings: tuple[str, ...]
    ignored_errors: int

    def __repr__(self) -> str:
        busy = sum(stage.busy_seconds for stage in self.stages) or 1
        rows = [("stage", "elements", "elements/s", "MB/s", "CPU share", "waiting")]
        rows += [
            (
                "  " * stage.depth + stage.name,
                f"{stage.elements:,}",
                f"{stage.elements / self.seconds:,.0f}",
                f"{stage.bytes / self.seconds / 1e6:,.1f}",
                f"{stage.busy_seconds / busy:.0%}",
                f"{min(stage.waiting_seconds / self.seconds, 1):.0%}",
            )
            for stage in self.stages
        ]
        width = max(len(row[0]) for row in rows)
        lines = [name.ljust(width) + "".join(c.rjust(13) for c in cells) for name, *cells in rows]
        lines.append(f"Ran for {self.seconds:.2f} s on up to {self.threads} threads.")
        lines.append(f"Bottleneck: {self.bottleneck}.")
        return "\n".join([*lines, *self.advice, *(f"Warning: {text}" for text in self.warnings)])


class _Node:
    """A dataset of the plan, as _core.Iterator.report gives it."""

    def __init__(self, report: Any) -> None:
        self.address, self.kind, self.settings, counters, inputs = report
        self.elements, self.bytes, self.errors, self.ignored = counters[:4]
        self.drive, self.jobs, self.waiting = (ns / 1e9 for ns in counters[4:])
        is_source = self.kind == "global_shuffle"  # its inputs only hold its index
        self.inputs = [] if is_source else [_Node(each) for each in inputs]

    @property
    def busy(self) -> float:
        return float(self.drive + self.jobs)

    @property
    def name(self) -> str:
        if self.kind == "records" and "_label" not in self.settings:
            return _READERS[self.settings.get("framing", 0)]
        return str(self.settings.get("_label", self.kind.encode()).decode(errors="replace"))

    def walk(self, depth: int = 0) -> Iterator[tuple[_Node, int]]:
        for index, source in enumerate(self.inputs):
            yield from source.walk(depth + (index > 0))
        yield self, depth


def _reshuffles(node: _Node) -> bool:
    return node.kind in ("shuffle", "global_shuffle") and bool(node.settings.get("reshuffle"))


def _frozen_shuffles(node: _Node) -> Iterator[str]:
    """Those that no later shuffle makes up for."""
    if node.kind in _CACHES:
        for shuffle in (below for below, _ in node.walk() if _reshuffles(below)):
            yield (
                f"{node.name} freezes the first order of {shuffle.name}: every epoch will repeat "
                "it. Shuffle after the cache."
            )
    elif not _reshuffles(node):
        for source in node.inputs:
            yield from _frozen_shuffles(source)


def _warnings(root: _Node, nodes: list[_Node]) -> Iterator[str]:
    yield from _frozen_shuffles(root)
    if ignored := sum(node.ignored for node in nodes):
        yield f"ignore_errors has skipped {ignored:,} bad records or elements."


def _advice(node: _Node, threads: int, cores_used: float, saturated: bool) -> str:
    if node.kind == "generator":
        return "A generator runs in Python, on one thread. Yield whole batches, or write records."
    if node.kind == "map" and node.settings.get("parallelism", threads) < threads:
        return f"num_parallel_calls holds it to fewer than the {threads} threads: pass AUTOTUNE."
    if node.kind == "records" and not saturated:
        if cores_used < 0.5:
            return "It waits for storage. Read more files at once, or cache() what was read."
        return "One file is read by one thread. Interleave more files, or set num_parallel_reads."
    if node.kind == "records":
        return "Reading takes the most time. cache() the records, or store them uncompressed."
    if node.kind == "global_shuffle":
        return "It reads each record by itself. Use a faster disk, or shuffle files and a buffer."
    if node.kind == "map":
        return "Do less in the function, or cache() its results if they are not random and fit."
    if node.kind == "file_cache":
        return "Put the cache on a faster disk, or in memory."
    if node.kind == "shuffle":
        return "A large buffer is copied on one thread. Shuffle the files, and use a smaller one."
    if node.kind == "interleave":
        return "Its work is on one thread. Give it longer datasets, or a larger block_length."
    return "Its work is on one thread. Batch earlier, so that it has fewer elements to handle."


def explain(iterator: _core.Iterator, since: Clocks) -> Explanation:
    threads, waited_ns, report = iterator.report()
    now, root = Clocks.now(), _Node(report)
    seconds = max(now.wall - since.wall, 1e-9)
    walked = {node.address: (node, depth) for node, depth in root.walk()}.values()
    nodes = [node for node, _ in walked]
    if waited_ns / 1e9 < 0.25 * seconds:
        bottleneck = CONSUMER
        advice = f"It waited for input {waited_ns / 1e9 / seconds:.0%} of the time."
        if root.elements > 1e5 * seconds:
            advice += " Python takes the elements one by one: batch them."
    else:
        busiest = max(nodes, key=lambda node: node.busy)
        saturated = sum(node.busy for node in nodes) > 0.75 * threads * seconds
        bottleneck = busiest.name
        advice = _advice(busiest, threads, (now.cpu - since.cpu) / seconds, saturated)
    stages = tuple(
        Stage(node.name, depth, node.elements, node.bytes, node.errors, node.busy, node.waiting)
        for node, depth in walked
        if node.kind not in _INTERNAL
    )
    warnings = tuple(_warnings(root, nodes))
    ignored = sum(node.ignored for node in nodes)
    return Explanation(stages, seconds, threads, bottleneck, (advice,), warnings, ignored)


class Trial(NamedTuple):
    iterator: _core.Iterator
    since: Clocks
    elements: int


def run_trial(plan: _core.Plan, seconds: float | None, elements: int | None = None) -> Trial:
    """Reads until either limit or the end. It does not count as an iteration for reshuffling."""
    since = Clocks.now()
    iterator = _core.Iterator(plan, None, None, True)
    deadline = since.wall + (float("inf") if seconds is None else seconds)
    count = 0
    while count != elements and next(iterator, None) is not None:
        count += 1
        if time.perf_counter() > deadline:
            break
    return Trial(iterator, since, count)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """Records are what the files or other sources gave, and bytes are theirs, decompressed."""

    seconds: float
    elements: int
    records: int
    bytes: int

    @property
    def elements_per_second(self) -> float:
        return self.elements / self.seconds

    @property
    def records_per_second(self) -> float:
        return self.records / self.seconds

    @property
    def bytes_per_second(self) -> float:
        return self.bytes / self.seconds

    def __repr__(self) -> str:
        return (
            f"{self.records_per_second:,.0f} records/s, {self.bytes_per_second / 1e6:,.1f} MB/s, "
            f"{self.elements_per_second:,.0f} elements/s, over {self.seconds:.2f} s"
        )


def _sources(node: _Node) -> Iterator[_Node]:
    """Where the records come from. Names of files and choices among datasets are not records."""
    if node.kind == "records" or not node.inputs or node.settings.get("_is_source"):
        yield node
    elif node.kind in _CACHES and node.inputs[0].elements < node.elements:
        rows = node.inputs[0]
        yield node if not rows.elements else _scaled(node, list(_sources(rows)))
    else:
        skips_first = node.kind in ("interleave", "choose") or node.settings.get("_counts_first")
        for source in node.inputs[1 if skips_first else 0 :]:
            yield from _sources(source)


def _scaled(cache: _Node, sources: list[_Node]) -> _Node:
    """The cache, as if it gave again the records from which it was filled."""
    passes = cache.elements / cache.inputs[0].elements
    cache.elements = round(passes * sum(source.elements for source in sources))
    cache.bytes = round(passes * sum(source.bytes for source in sources))
    return cache


def measure(trial: Trial) -> Benchmark:
    seconds = max(time.perf_counter() - trial.since.wall, 1e-9)
    sources = {node.address: node for node in _sources(_Node(trial.iterator.report()[2]))}.values()
    records, size = (sum(getattr(node, name) for node in sources) for name in ("elements", "bytes"))
    return Benchmark(seconds, trial.elements, records, size)
