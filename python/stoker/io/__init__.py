"""Parsing and writing records, with the names and arguments of tf.io."""

from stoker.io import gfile
from stoker.io._compression import TFRecordOptions
from stoker.io._parsing import FixedLenFeature, decode_raw, parse_example, parse_single_example
from stoker.io._writing import Raw, TFRecordWriter, write_examples

__all__ = [
    "FixedLenFeature",
    "Raw",
    "TFRecordOptions",
    "TFRecordWriter",
    "decode_raw",
    "gfile",
    "parse_example",
    "parse_single_example",
    "write_examples",
]
