"""The names under tf.data.experimental."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from stoker.data._dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset, stage
from stoker.data._devices import prefetch_to_device
from stoker.data._options import (
    AutoShardPolicy,
    AutotuneOptions,
    DistributeOptions,
    OptimizationOptions,
    ThreadingOptions,
)
from stoker.data._stages import label
from stoker.data._tables import CsvDataset, make_batched_features_dataset, make_csv_dataset

_Transformation = Callable[[Dataset], Dataset]

Counter = Dataset.counter
RandomDataset = Dataset.random
cardinality = Dataset.cardinality
get_single_element = Dataset.get_single_element
load = Dataset.load
save = Dataset.save
sample_from_datasets = Dataset.sample_from_datasets


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def from_list(elements: Sequence[Any], name: str | None = None) -> Dataset:
    """The elements may differ in their shapes."""
    return Dataset.from_tensor_slices(list(map(Dataset.from_tensors, elements)), name).flat_map(
        lambda x: x
    )


def get_structure(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.element_spec


def assert_cardinality(expected_cardinality: int) -> _Transformation:
    """Gives a dataset a length, and makes it an error if a pass finds another."""
    count, name = operator.index(expected_cardinality), label("assert_cardinality", None)
    return lambda dataset: stage("counted", [dataset], dataset.element_spec, count=count, **name)


def enumerate_dataset(start: int = 0) -> _Transformation:
    return lambda dataset: dataset.enumerate(start)


def ignore_errors(log_warning: bool = False) -> _Transformation:
    return lambda dataset: dataset.ignore_errors(log_warning)


def take_while(predicate: Callable[..., Any]) -> _Transformation:
    return lambda dataset: dataset.take_while(predicate)


def unbatch() -> _Transformation:
    return Dataset.unbatch


def _later(method: Callable[..., Dataset]) -> Callable[..., _Transformation]:
    """For `apply`, with the method's own arguments."""
    return lambda *args, **kwargs: lambda dataset: method(dataset, *args, **kwargs)


bucket_by_sequence_length = _later(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _later(Dataset.ragged_batch)
dense_to_sparse_batch = _later(Dataset.sparse_batch)
group_by_window = _later(Dataset.group_by_window)
rejection_resample = _later(Dataset.rejection_resample)
scan = _later(Dataset.scan)
snapshot = _later(Dataset.snapshot)
unique = _later(Dataset.unique)


def shuffle_and_repeat(
    buffer_size: int, count: int | None = None, seed: int | None = None
) -> _Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: int,
    num_parallel_batches: int | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: int | None = None,
) -> _Transformation:
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("give num_parallel_batches or num_parallel_calls, not both")
    calls = num_parallel_calls
    if num_parallel_batches not in (None, AUTOTUNE):
        calls = batch_size * (num_parallel_batches or 0)
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Callable[..., Dataset],
    cycle_length: int,
    block_length: int = 1,
    sloppy: bool = False,
    buffer_output_elements: int | None = None,
    prefetch_input_elements: int | None = None,
) -> _Transformation:
    def read(*element: Any) -> Dataset:
        inner = map_func(*element)
        return inner.prefetch(buffer_output_elements) if buffer_output_elements else inner

    ahead = min(prefetch_input_elements or AUTOTUNE, cycle_length)
    return lambda dataset: dataset.interleave(read, cycle_length, block_length, ahead, not sloppy)


def parse_example_dataset(
    features: Any, num_parallel_calls: int = 1, deterministic: bool | None = None
) -> _Transformation:
    from stoker.io import parse_example

    return lambda dataset: dataset.map(
        lambda records: parse_example(records, features), num_parallel_calls
    )


__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "AutoShardPolicy",
    "AutotuneOptions",
    "Counter",
    "CsvDataset",
    "DistributeOptions",
    "OptimizationOptions",
    "RandomDataset",
    "ThreadingOptions",
    "assert_cardinality",
    "bucket_by_sequence_length",
    "cardinality",
    "choose_from_datasets",
    "dense_to_ragged_batch",
    "dense_to_sparse_batch",
    "enumerate_dataset",
    "from_list",
    "get_single_element",
    "get_structure",
    "group_by_window",
    "ignore_errors",
    "load",
    "make_batched_features_dataset",
    "make_csv_dataset",
    "map_and_batch",
    "parallel_interleave",
    "parse_example_dataset",
    "prefetch_to_device",
    "rejection_resample",
    "sample_from_datasets",
    "save",
    "scan",
    "shuffle_and_repeat",
    "snapshot",
    "take_while",
    "unbatch",
    "unique",
]
