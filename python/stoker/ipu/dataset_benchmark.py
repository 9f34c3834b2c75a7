"""The input benchmarks, with the IPU's argument lists."""

from stoker._device import benchmarks, feed
from stoker._device.benchmarks import infeed_benchmark
from stoker.data import Dataset
from stoker.ipu._config.names import without_effect

__all__ = ["dataset_benchmark", "infeed_benchmark"]


def dataset_benchmark(
    dataset: Dataset,
    number_of_epochs: int,
    elements_per_epochs: int,
    print_stats: bool = True,
    apply_options: bool = True,
    do_memcpy: bool = True,
) -> str:
    """`stoker.dataset_benchmark`. A dataset's options always apply."""
    without_effect(apply_options=(apply_options, True))
    return benchmarks.dataset_benchmark(
        feed.adopt(dataset), number_of_epochs, elements_per_epochs, print_stats, do_memcpy=do_memcpy
    )
