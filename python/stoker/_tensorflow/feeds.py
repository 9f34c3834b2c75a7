"""Iterators and datasets, TensorFlow's and Stoker's, as infeeds of a traced function."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from stoker import _nest, data, errors
from stoker._device import feed, foreign, replication, running, streams
from stoker._tensorflow import door, graphs
from stoker._tensorflow.private import control_flow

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
        _refuse_loop_over_iterator()


def _refuse_loop_over_iterator(*_: Any) -> NoReturn:
    raise errors.UnimplementedError(
        "the device cannot loop over an iterator: loop over the dataset, or call next(iterator) "
        "in a loop over tf.range(steps)"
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


def take(iterator: Any) -> Any:
    """`next` of an iterator that is no argument."""
    return next(_Source(lambda: lend(iterator), lend(iterator)).stream)


def _marked_passes(dataset: data.Dataset) -> data.Dataset:
    """Pass after pass of (True, *tensors), each ended by one element with False."""
    blank = [np.zeros(shape, dtype) for dtype, shape in feed.static_layout(dataset)]
    spec = dataset.element_spec
    is_spread = type(spec) is tuple
    marked = dataset.map(lambda *parts: (True, *_nest.flatten(parts if is_spread else parts[0])))
    return marked.concatenate(data.Dataset.from_tensors((False, *blank))).repeat()


def _loop_over_dataset(
    dataset: Any,
    extra_test: Any,
    body: Callable[[Any], None],
    get_state: Callable[[], tuple[Any, ...]],
    set_state: Callable[[Any], None],
    names: tuple[str, ...],
    options: Any,
) -> None:
    """AutoGraph's `for` statement."""
    if extra_test is not None or replication.current().local > 1:
        raise errors.UnimplementedError(
            "on the device, a loop over a dataset cannot break, return or have replicas: use "
            "dataset.take(steps), or call next(iterator) in a loop over tf.range(steps)"
        )
    if tf.is_symbolic_tensor(getattr(dataset, "_variant_tensor", None)):
        raise errors.UnimplementedError(
            "the device cannot run a dataset's stages: make the whole dataset, with any take or "
            "enumerate, outside the function"
        )
    with tf.init_scope():
        dataset = feed.adopt(dataset)
        passes = feed.Feed(_marked_passes(dataset), feed.DEFAULT_DEPTH, running.find_device().id)
    lent = _stream_of(passes.dataset, passes.number)

    def restart() -> streams.Stream:
        passes.start_dataset()
        return lent

    stream, pack = _Source(restart, lent).stream, _nest.packer(dataset.element_spec)
    element = list(next(stream))

    def step() -> None:
        body(pack(element[1:]))
        element[:] = next(stream)

    def set_all(state: Any) -> None:
        element[:] = state[: len(element)]
        set_state(state[len(element) :])

    own_names = [f"<element {i}>" for i in range(len(element))]
    control_flow.while_stmt(
        lambda: element[0],
        step,
        lambda: (*element, *get_state()),
        set_all,
        (*own_names, *names),
        options,
    )


class Passes:
    """What a traced function sees of a dataset among its arguments."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.element_spec = dataset, dataset.element_spec

    def __iter__(self) -> NoReturn:
        raise errors.UnimplementedError(
            "on the device a dataset only goes in a plain `for` statement: make the whole dataset, "
            "or an iterator, outside the function"
        )


def _on_device(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (ours if foreign.door.get() else theirs)(*args)


def install() -> None:
    """Changes nothing for functions that are not traced for the device."""
    owned = type(iter(tf.data.Dataset.range(0)))
    for cls in (owned, data.Iterator):
        for name in ("__next__", "get_next"):
            setattr(cls, name, _on_device(take, getattr(cls, name)))
    loops = control_flow.for_loop_registry._registry
    for cls in (data.Dataset, data.Iterator):
        loops[cls] = control_flow._py_for_stmt
    for cls, theirs in loops.items():
        if issubclass(cls, data.Dataset | tf.data.Dataset):
            loops[cls] = _on_device(_loop_over_dataset, theirs)
        elif issubclass(cls, data.Iterator | tf.data.Iterator):
            loops[cls] = _on_device(_refuse_loop_over_iterator, theirs)
    loops[Passes] = lambda passes, *rest: _loop_over_dataset(passes.dataset, *rest)
