"""The classes that code names as tfds.core."""

from stoker.tfds._builder import DatasetBuilder
from stoker.tfds._info import DatasetInfo
from stoker.tfds._splits import ReadInstruction, SplitDict, SplitInfo

__all__ = ["DatasetBuilder", "DatasetInfo", "ReadInstruction", "SplitDict", "SplitInfo"]
