"""The input benchmarks, with the IPU's argument lists."""

import warnings

from stoker import _benchmarks
from stoker._benchmarks import infeed_benchmark
from stoker.data import Dataset
from stoker.ipu.config import NoEffectWarning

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
    if not apply_options:
        warnings.warn("apply_options has no effect in Stoker", NoEffectWarning, stacklevel=2)
    return _benchmarks.dataset_benchmark(
        dataset, number_of_epochs, elements_per_epochs, print_stats, do_memcpy=do_memcpy
    )
