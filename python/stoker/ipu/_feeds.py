"""The queues and the strategy, with the IPU's argument lists."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stoker._device import feed
from stoker._device.queues import InfeedQueue, OutfeedMode, OutfeedQueue
from stoker._strategy import Strategy
from stoker._tensorflow import placement
from stoker.data import Dataset
from stoker.ipu._config.names import without_effect
from stoker.ipu.utils import _device


def _deprecated(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            warnings.warn(f"{name} is deprecated", DeprecationWarning, stacklevel=3)


class IPUStrategy(Strategy):
    """`stoker.Strategy`, for a device with a name such as "/device:IPU:0"."""

    num_replicas_in_sync = 1  # as on the IPU, whose replicas TensorFlow does not know of

    def __init__(
        self,
        ipu_device: str = "/device:IPU:0",
        cpu_device: str = "/device:CPU:0",
        enable_dataset_iterators: bool = True,
        enable_keras_extensions: bool = True,
    ) -> None:
        without_effect(
            cpu_device=(cpu_device, "/device:CPU:0"),
            enable_dataset_iterators=(enable_dataset_iterators, True),
            enable_keras_extensions=(enable_keras_extensions, True),
        )
        super().__init__(_device(ipu_device).id)

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """A tf.function with jit_compile=True runs on the device when it is called in here."""
        with super().scope(), placement.compiled_functions_on(self):
            yield self

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        without_effect(options=(options, None))
        return super().run(fn, args, kwargs)


class IPUInfeedQueue(InfeedQueue):
    """`stoker.InfeedQueue`. As in eager TensorFlow, reading `initializer` or `deleter` acts."""

    def __init__(
        self,
        dataset: Dataset,
        device_ordinal: int | None = None,
        prefetch_depth: int | None = None,
        optimise_latency: bool = False,
        *,
        feed_name: str | None = None,
        replication_factor: int | None = None,
        data_to_prefetch: int | None = None,
    ) -> None:
        _deprecated(
            feed_name=feed_name,
            replication_factor=replication_factor,
            data_to_prefetch=data_to_prefetch,
        )
        without_effect(
            optimise_latency=(optimise_latency, False),
            replication_factor=(replication_factor, None),
        )
        depth = feed.check_depth(data_to_prefetch if prefetch_depth is None else prefetch_depth)
        super().__init__(dataset, depth, device_ordinal=device_ordinal)
        self.dequeued = False
        self._is_deleted = False

    @property
    def number_of_tuple_elements(self) -> int:
        return len(self._layout)

    @property
    def initializer(self) -> None:
        """Starts from the beginning, unless the queue is still there."""
        if self._is_deleted or self.position:
            self.reset()
        self._is_deleted = False

    @property
    def deleter(self) -> None:
        self.close()
        self._is_deleted = True

    def dequeue(self) -> Any:
        self.dequeued = True
        return super().dequeue()

    get_next = dequeue


class IPUOutfeedQueue(OutfeedQueue):
    """`stoker.OutfeedQueue`, which any device can write to."""

    def __init__(
        self,
        outfeed_mode: OutfeedMode | None = None,
        device_ordinal: int | None = None,
        buffer_depth: int = 3,
        optimise_latency: bool = False,
        *,
        feed_name: str | None = None,
        replication_factor: int | None = None,
        io_batch_size: int | None = None,
    ) -> None:
        _deprecated(
            feed_name=feed_name, replication_factor=replication_factor, io_batch_size=io_batch_size
        )
        without_effect(
            buffer_depth=(buffer_depth, 3),
            optimise_latency=(optimise_latency, False),
            replication_factor=(replication_factor, None),
            io_batch_size=(io_batch_size, None),
        )
        _device(f"IPU:{device_ordinal or 0}")
        super().__init__(outfeed_mode)

    @property
    def deleter(self) -> None:
        """Drops the entries that are waiting."""
        self._drained.clear()
        self._take_columns(wait=False)
