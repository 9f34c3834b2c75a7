"""The queues between the host and a running program."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from stoker import _core, _nest, errors
from stoker._arrays import Layout
from stoker._device import feed, foreign, running, synthetic
from stoker._device import replication as _replication
from stoker._jax import queues as jax_queues
from stoker._jax.primitives import is_tracing
from stoker._queues import OutfeedMode as OutfeedMode
from stoker.data import Dataset


class _Static:
    """Passes through `jax.jit` as an argument, and is itself inside."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)


class InfeedQueue(_Static):
    """Streams a dataset into compiled programs. Its position carries over from run to run.

    Every shape must be static. `prefetch_depth` elements, from 1 to 255, are kept ready. The queue
    is for the device of the strategy in scope, unless `device_ordinal` names another.
    """

    def __init__(
        self,
        dataset: Dataset,
        prefetch_depth: int | None = None,
        *,
        device_ordinal: int | None = None,
    ) -> None:
        dataset = feed.adopt(dataset)
        self._layout = feed.static_layout(dataset)
        depth = feed.check_depth(prefetch_depth)
        self._feed = feed.Feed(dataset, depth, running.find_device(device_ordinal).id)
        self._pack = _nest.packer(dataset.element_spec)
        self._feed.start()

    @property
    def element_spec(self) -> Any:
        return self._feed.dataset.element_spec

    @property
    def prefetch_depth(self) -> int:
        return self._feed.depth

    @property
    def position(self) -> int:
        """How many elements programs have taken since the queue was made, reset or set."""
        return _core.infeed_counters(self._feed.handle)[0]

    @property
    def seconds_waited(self) -> float:
        """How long programs have waited for those elements."""
        return _core.infeed_counters(self._feed.handle)[1] / 1e9

    def dequeue(self) -> Any:
        """The next element, for a traced function. Past the end, the run is an OutOfRangeError.

        Replicas get one each, in their order.
        """
        if door := foreign.door.get():
            return door.call(self.dequeue, exact=True)
        tf = sys.modules.get("tensorflow")
        if tf is not None and tf.inside_function() and not is_tracing():
            foreign.refuse("an infeed queue")
        options = _replication.current().options if is_tracing() else ""
        with running.on_device():
            number = np.int32(self._feed.number)
            return self._pack(jax_queues.dequeue(number, self._layout, options))

    def __next__(self) -> Any:
        return self.dequeue()

    def reset(self) -> None:
        """Starts a new pass over the dataset, reshuffled if it shuffles. Nothing is recompiled."""
        self._feed.start()

    def get_state(self) -> bytes:
        """The place after the last element that a program took, to be stored with a checkpoint."""
        return _core.infeed_state(self._feed.handle)

    def set_state(self, state: bytes) -> None:
        """Goes on from there, in any process that has built the dataset alike."""
        self._feed.start_dataset(bytes(memoryview(state)))

    def close(self) -> None:
        """Stops reading and frees what was read ahead. `reset` opens the queue again."""
        self._feed.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_KEEP_ALL, _KEEP_LAST, _KEEP_NONE = range(3)  # stk_outfeed_mode


class OutfeedQueue(_Static):
    """Carries values from compiled programs to the host. A program never waits for the reader."""

    def __init__(self, outfeed_mode: OutfeedMode | None = None) -> None:
        if not isinstance(outfeed_mode, OutfeedMode | None):
            raise ValueError(f"outfeed_mode must be an OutfeedMode, not {outfeed_mode!r}")
        self._mode = outfeed_mode or OutfeedMode.ALL
        self._synthetic = synthetic.replaces("outfeed")
        self._lock = threading.Lock()
        self._handle: _core.Queue | None = None
        self._structure: Any = None
        self._layout: Layout = ()
        self._to_tensor: Any = None  # if a tf.function writes the entries
        self._maker = threading.get_ident()
        self._drained: deque[list[Any]] = deque()  # columns that iteration has not used up

    @property
    def enqueued(self) -> bool:
        """Whether a traced function has used the queue."""
        return self._handle is not None

    def enqueue(self, tensors: Any) -> None:
        """Sends an array, or any pytree of arrays. Every entry must have the same types.

        With several replicas in the process, an entry has their values on a new first axis.
        """
        if door := foreign.door.get():
            self._to_tensor = sys.modules["tensorflow"].constant
            door.call(self.enqueue, tensors, exact=True)
            return
        foreign.refuse_symbolic("an outfeed queue", tensors)
        replication = _replication.current()
        rows = (replication.local,) if replication.local > 1 else ()
        leaves, structure = jax.tree.flatten(tensors)
        with running.on_device():
            arrays = [jnp.asarray(leaf) for leaf in leaves]
            layout = tuple((np.dtype(array.dtype), rows + array.shape) for array in arrays)
            number = _core.queue_number(self._open(structure, layout))
            jax_queues.enqueue(number, arrays, replication.options)

    def _open(self, structure: Any, layout: Layout) -> _core.Queue:
        with self._lock:
            if self._handle is None:
                mode = _KEEP_ALL if self._mode is OutfeedMode.ALL else _KEEP_LAST
                sizes = tuple(feed.bytes_of((tensor,)) for tensor in layout)
                self._structure, self._layout = structure, layout
                self._handle = _core.outfeed(_KEEP_NONE if self._synthetic else mode, sizes)
        if (structure, layout) != (self._structure, self._layout):
            raise ValueError(
                f"this queue holds {_describe(self._structure, self._layout)}, so it cannot take "
                f"{_describe(structure, layout)}; use another queue"
            )
        return self._handle

    def dequeue(self, wait_for_completion: bool = False) -> Any:
        """Removes what has been sent, in the structure that was enqueued: as NumPy arrays, or as
        TensorFlow's tensors if a tf.function sent them.

        ALL stacks the entries on a new first axis, which may be empty. LAST gives the newest entry
        as it is. `wait_for_completion` first waits for the runs that are writing; LAST always does.
        """
        if self._handle is None:
            if threading.get_ident() != self._maker:
                return []
            raise ValueError("nothing can be dequeued before a traced function has called enqueue")
        if self._mode is OutfeedMode.LAST:
            return self._pack(self._dequeue_last())
        self._drain(wait_for_completion)
        with self._lock:
            parts, self._drained = self._drained, deque()
        if len(parts) == 1:
            return self._pack(parts[0])
        empty = [np.empty((0, *shape), dtype) for dtype, shape in self._layout]
        return self._pack(map(np.concatenate, zip(empty, *parts, strict=True)))

    def _pack(self, arrays: Any) -> Any:
        return self._structure.unflatten(
            map(self._to_tensor, arrays) if self._to_tensor else arrays
        )

    def _take_columns(self, wait: bool) -> list[Any]:
        count, buffers = _core.outfeed_drain(self._handle, wait) if self._handle else (0, ())
        if not count:
            return []
        return [
            np.ndarray((count, *shape), dtype, buffer)
            for (dtype, shape), buffer in zip(self._layout, buffers, strict=True)
        ]

    def _drain(self, wait: bool) -> None:
        if columns := self._take_columns(wait):
            self._drained.append(columns)

    def _dequeue_last(self) -> list[Any]:
        if self._synthetic:
            raise ValueError("with synthetic data, an outfeed queue has no LAST entry")
        columns = self._take_columns(wait=True)
        if self._layout and not columns:
            raise errors.OutOfRangeError("nothing has been enqueued since the last dequeue")
        return [column[0] for column in columns]

    def _dequeue_if_any(self) -> Any:
        """As `dequeue`, but never waits, and gives None if there is no entry."""
        columns = self._take_columns(wait=False)
        if not columns:
            return None
        is_last = self._mode is OutfeedMode.LAST
        return self._pack([column[0] if is_last else column for column in columns])

    def __iter__(self) -> Iterator[Any]:
        """Removes the entries one by one, until none is waiting. Only for the mode ALL."""
        if self._mode is not OutfeedMode.ALL:
            raise ValueError("only a queue that keeps ALL entries can be iterated; use dequeue")
        return self._entries()

    def _entries(self) -> Iterator[Any]:
        while True:
            with self._lock:
                if not self._drained:
                    self._drain(wait=False)
                if not self._drained:
                    return
                columns = self._drained.popleft()
                if len(columns[0]) > 1:
                    self._drained.appendleft([column[1:] for column in columns])
            yield self._pack([column[0] for column in columns])


def _describe(structure: Any, layout: Layout) -> str:
    return str(structure.unflatten([f"{dtype}{list(shape)}" for dtype, shape in layout]))
