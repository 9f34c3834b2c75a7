"""How fast a dataset can feed a device that takes no time."""

import json
import operator
import time
from typing import TYPE_CHECKING

from stoker import _core
from stoker._device import feed as _feed
from stoker.data import Dataset

if TYPE_CHECKING:
    from stoker._device.queues import InfeedQueue


def dataset_benchmark(
    dataset: Dataset,
    number_of_epochs: int,
    elements_per_epochs: int,
    print_stats: bool = True,
    *,
    do_memcpy: bool = True,
) -> str:
    """Reads the dataset in C and returns JSON: {"epochs": [...]}, with the figures of each.

    The epochs are consecutive parts of one pass, so it needs their sum of elements. `do_memcpy`
    copies each element, as a transfer to an accelerator would.
    """
    _feed.check_dataset(dataset)
    feed = _feed.Feed(dataset, _feed.DEFAULT_DEPTH, 0)
    return _measure(feed, number_of_epochs, elements_per_epochs, print_stats, do_memcpy)


def infeed_benchmark(
    infeed_queue: "InfeedQueue",
    number_of_epochs: int,
    elements_per_epochs: int,
    print_stats: bool = True,
    do_memcpy: bool = True,
) -> str:
    """The same for a queue's dataset, with its depth and device. The queue does not move."""
    feed = infeed_queue._feed.twin()
    return _measure(feed, number_of_epochs, elements_per_epochs, print_stats, do_memcpy)


def _measure(feed: _feed.Feed, epochs: int, elements: int, show: bool, copy: bool) -> str:
    for name, count in (("number_of_epochs", epochs), ("elements_per_epochs", elements)):
        if operator.index(count) < 1:
            raise ValueError(f"{name} must be at least 1, not {count}")
    figures = []
    start = time.perf_counter()
    feed.start_dataset()
    try:
        for epoch in range(epochs):
            size = _core.infeed_discard(feed.handle, elements, copy)
            seconds = time.perf_counter() - start
            start += seconds
            figures.append(
                {
                    "elements_processed": operator.index(elements),
                    "total_bytes_processed": size,
                    "time_elapsed": seconds,
                    "elements_per_second": elements / seconds,
                    "bandwidth": size / seconds / 1e9,
                }
            )
            if show:
                rates = f"{elements / seconds:.0f} elements/s, {size / seconds / 1e9:.3f} GB/s"
                print(f"Epoch {epoch + 1}: {elements} elements in {seconds:.3f} s, {rates}")
    finally:
        feed.close()
    return json.dumps({"epochs": figures})
