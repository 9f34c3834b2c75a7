"""The input engine, with the names, arguments and defaults of tf.data. It needs only NumPy."""

from stoker.data import experimental
from stoker.data._dataset import (
    AUTOTUNE,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Dataset,
    benchmark,
)
from stoker.data._devices import prefetch_to_device
from stoker.data._global_shuffle import join_states
from stoker.data._groups import DatasetSpec
from stoker.data._iterator import Iterator
from stoker.data._options import Options, ThreadingOptions
from stoker.data._readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset

NumpyIterator = Iterator

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "ThreadingOptions",
    "benchmark",
    "experimental",
    "join_states",
    "prefetch_to_device",
]
