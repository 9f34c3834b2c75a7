"""Iterators and datasets, TensorFlow's and Stoker's, as infeeds of a traced function."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import jax
import numpy as np
import tensorflow as tf

from stoker import data, errors, replicas
from stoker._device import feed, foreign, replication, running, streams
from stoker._jax import queues as jax_queues
from stoker._keras import infeed
from stoker._tensorflow import door, graphs
from stoker._tensorflow.private import control_flow, py_builtins
from stoker.replicas._collectives import all_reduce

_STAGES = ("batch", "enumerate", "filter", "map", "prefetch", "repeat", "shuffle", "skip", "take")
_feed_by_iterator: weakref.WeakKeyDictionary[Any, feed.Feed] = weakref.WeakKeyDictionary()
_source_by_handle: weakref.WeakValueDictionary[int, _Source] = weakref.WeakValueDictionary()


def is_iterator(value: Any) -> bool:
    return isinstance(value, data.Iterator | tf.data.Iterator)


def is_dataset(value: Any) -> bool:
    return isinstance(value, data.Dataset | tf.data.Dataset)


def _elements(iterator: weakref.ref[Any]) -> Iterator[Any]:
    while (element := next(iterator() or iter(()), None)) is not None:
        yield element


def _stream_of(dataset: data.Dataset, number: int) -> streams.Stream:
    structure = streams.structure_of(dataset.element_spec)
    return streams.Stream(np.int32(number), feed.static_layout(dataset), structure)


def lend(iterator: Any) -> streams.Stream:
    """Nothing is read ahead, so the host can go on with the iterator after a run."""
    device = running.find_device().id
    if isinstance(iterator, data.Iterator):
        return streams.lend(iterator, device)
    if iterator not in _feed_by_iterator:
        elements = functools.partial(_elements, weakref.ref(iterator))
        dataset = feed.from_tensorflow(elements, iterator.element_spec)
        feed.static_layout(dataset)
        _feed_by_iterator[iterator] = feed.Feed(dataset, feed.NO_STAGING, device)
        _feed_by_iterator[iterator].start()
    lent = _feed_by_iterator[iterator]
    return _stream_of(lent.dataset, lent.number)


class Stream:
    """What a traced function sees of an iterator. `queue` is a tensor."""

    def __init__(self, lent: streams.Stream, queue: Any) -> None:
        self._layout, self._structure, self._queue = lent.layout, lent.structure, queue

    def __next__(self) -> Any:
        def dequeue(queue: Any) -> Any:
            return streams.Stream(queue, self._layout, self._structure).dequeue()

        return door.call(dequeue, self._queue, exact=True)

    dequeue = get_next = next = __next__

    def __iter__(self) -> NoReturn:
        _refuse_python_loop()

    def has_more(self, wanted: Any) -> Any:
        """It reads ahead only if more is wanted."""

        def ask(queue: Any, wanted: Any) -> Any:
            return jax_queues.continues(queue, wanted, f"{replication.current().options},to_end")

        return door.call(ask, self._queue, tf.convert_to_tensor(wanted), exact=True, acts=True)

    def deal(self) -> tuple[Any, Any]:
        """The next element, and whether each replica has one of its own."""

        def take(queue: Any) -> Any:
            _, tensors, is_own = infeed.dequeue(queue, self._layout, replicated=True)
            is_whole = all_reduce(is_own, "and", replication.current().local)
            return streams.pack(self._structure, tensors), is_whole

        return door.call(take, self._queue, exact=True, acts=True)  # type: ignore[no-any-return]


def _refuse_python_loop() -> NoReturn:
    raise errors.UnimplementedError(
        "on the device a dataset or an iterator goes only in a `for` statement that AutoGraph "
        "converts, or in its enumerate: otherwise make an iterator outside the function, and call "
        "next on it"
    )


class _Source:
    """An infeed that a function reaches through no argument. A variable holds its number, so the
    captures of any function that uses it lead back here."""

    def __init__(self, start: Callable[[], streams.Stream], lent: streams.Stream) -> None:
        self._start = start
        self._number = graphs.hidden_variable(lent.queue)
        self.stream = Stream(lent, self._number)
        _source_by_handle[id(self._number.handle)] = self
        graphs.keep(self)

    def prepare(self) -> None:
        self._number.assign(self._start().queue)


def preparations(captures: list[Any]) -> list[Callable[[], None]]:
    """What to call before each run of a function with these captures."""
    return [source.prepare for x in captures if (source := _source_by_handle.get(id(x)))]


def _stream_behind(iterator: Any) -> Stream:
    """For an iterator that is no argument."""
    return _Source(lambda: lend(iterator), lend(iterator)).stream


def _new_pass(dataset: Any) -> Stream:
    """The program itself restarts the infeed, each time that it comes here."""
    if tf.is_symbolic_tensor(getattr(dataset, "_variant_tensor", None)):
        raise errors.UnimplementedError(
            "the device cannot make a dataset from the function's tensors: make it outside the "
            "function, or end the loop with break"
        )
    with tf.init_scope():
        dataset = feed.adopt(dataset)
        passes = feed.Feed(dataset, feed.DEFAULT_DEPTH, running.find_device().id)
    lent, local = _stream_of(dataset, passes.number), replication.current().local

    def restart(index: Any) -> None:
        if index % local == 0:
            passes.start_dataset()

    door.call(lambda: jax.debug.callback(restart, replicas.index()), exact=True)
    return Stream(lent, tf.constant(lent.queue))


@dataclasses.dataclass
class _Numbered:
    """What `enumerate` gives."""

    elements: Any
    start: Any = 0


class Passes:
    """What a traced function sees of a dataset among its arguments."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dataset, name)

    def __iter__(self) -> NoReturn:
        _refuse_python_loop()


def _open(elements: Any) -> Stream:
    if isinstance(elements, Stream):
        return elements
    if is_iterator(elements):
        return _stream_behind(elements)
    return _new_pass(elements.dataset if isinstance(elements, Passes) else elements)


def _loop(
    elements: Any,
    extra_test: Callable[[], Any] | None,
    body: Callable[[Any], None],
    get_state: Callable[[], tuple[Any, ...]],
    set_state: Callable[[Any], None],
    names: tuple[str, ...],
    options: Any,
) -> None:
    """AutoGraph's `for` statement. `extra_test` is false after a break or a return."""
    is_numbered, local = isinstance(elements, _Numbered), replication.current().local
    stream = _open(elements.elements if is_numbered else elements)

    def has_more() -> Any:
        return stream.has_more(True if extra_test is None else extra_test())

    own = [has_more(), tf.cast(elements.start if is_numbered else 0, tf.int64)]

    def visit(element: Any) -> None:
        body((own[1], element) if is_numbered else element)

    def step() -> None:
        if local == 1:
            visit(next(stream))
        else:
            element, is_whole = stream.deal()
            control_flow.if_stmt(
                is_whole, lambda: visit(element), tuple, get_state, set_state, names, len(names)
            )
        own[:] = has_more(), own[1] + 1

    def set_all(state: Any) -> None:
        own[:] = state[:2]
        set_state(state[2:])

    all_names = ("<has more>", "<count>", *names)
    control_flow.while_stmt(
        lambda: own[0], step, lambda: (*own, *get_state()), set_all, all_names, options
    )


def _on_device(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (ours if foreign.door.get() else theirs)(*args)


def _on_host(stage: Callable[..., Any]) -> Callable[..., Any]:
    """A stage that is added to a dataset while tracing, with none of the function's tensors."""

    @functools.wraps(stage)
    def either(dataset: Any, *args: Any, **kwargs: Any) -> Any:
        given = tf.nest.flatten([getattr(dataset, "_variant_tensor", None), args, kwargs])
        if foreign.door.get() is None or any(map(tf.is_symbolic_tensor, given)):
            return stage(dataset, *args, **kwargs)
        with tf.init_scope(), foreign.opened(None):
            return stage(dataset, *args, **kwargs)

    return either


def install() -> None:
    """Changes nothing for functions that are not traced for the device."""
    for cls in (type(iter(tf.data.Dataset.range(0))), data.Iterator):
        for name in ("__next__", "get_next"):
            setattr(cls, name, _on_device(lambda x: next(_stream_behind(x)), getattr(cls, name)))
    for name in _STAGES:
        setattr(tf.data.Dataset, name, _on_host(getattr(tf.data.Dataset, name)))
    for registry, ours, plain in (
        (control_flow.for_loop_registry._registry, _loop, control_flow._py_for_stmt),
        (py_builtins.enumerate_registry._registry, _Numbered, enumerate),
    ):
        for cls in (data.Dataset, data.Iterator, tf.data.Dataset, tf.data.Iterator):
            registry.setdefault(cls, plain)
        for cls, theirs in registry.items():
            if issubclass(cls, data.Dataset | tf.data.Dataset | data.Iterator | tf.data.Iterator):
                registry[cls] = _on_device(ours, theirs)
        registry.update(dict.fromkeys((Passes, Stream, _Numbered), ours))
