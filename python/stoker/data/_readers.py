"""Datasets that read files."""

import operator
from collections.abc import Mapping
from typing import Any

from stoker import _arrays, dtypes
from stoker.data._dataset import Dataset, from_argument, stage
from stoker.data._global_shuffle import global_shuffle
from stoker.data._stages import label, parallelism, unless_automatic
from stoker.io._compression import compression_code
from stoker.ops import TensorSpec
from stoker.ops._tensor import Traced

_STRING = TensorSpec((), dtypes.string)
_TFRECORDS, _LINES, _FIXED_LENGTH = range(3)  # stk_framing


def _file_names(filenames: Any) -> Dataset:
    if isinstance(filenames, list | tuple) and len(filenames) == 1:
        return _file_names(filenames[0])
    if isinstance(filenames, Dataset):
        names = filenames
    elif isinstance(filenames, Traced):
        names = from_argument(filenames)
    else:
        names = Dataset.from_tensor_slices(_arrays.as_array(filenames, dtypes.string).ravel())
    if names.element_spec != _STRING:
        raise TypeError(f"each file name must be one string, not {names.element_spec}")
    return names


class _FileDataset(Dataset):
    _framing: int

    def __init__(
        self,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        max_record_bytes: int | None = None,
        _sizes: Mapping[str, int] | None = None,
    ) -> None:
        settings: dict[str, Any] = {
            "framing": self._framing,
            "buffer_size": unless_automatic(buffer_size),
            "max_record_bytes": unless_automatic(max_record_bytes),
            **(_sizes or {}),
        }
        if name is not None:
            settings |= label(type(self).__name__, name)
        settings["compression"] = compression_code(compression_type)

        def read(names: Any) -> Dataset:
            return stage("records", [_file_names(names)], _STRING, **settings)

        names = _file_names(filenames)
        if num_parallel_reads is None:
            records = read(names)
        else:
            cycle_length = parallelism(num_parallel_reads, "num_parallel_reads")
            records = names.interleave(read, cycle_length)
        vars(self).update(vars(records))
        self._names, self._layout = names, settings

    def global_shuffle(
        self,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
        *,
        index_dir: Any = None,
    ) -> Dataset:
        return global_shuffle(
            self._names, self._layout, seed, reshuffle_each_iteration, name, index_dir
        )


class TFRecordDataset(_FileDataset):
    """The records of TFRecord files, as bytes. Every checksum is verified.

    `filenames` is a name, a list or a dataset of names. Each file's compression is detected,
    whichever valid `compression_type` is given. `num_parallel_reads` interleaves that many files.
    `buffer_size` is the size of a read. No record may exceed `max_record_bytes` (1 GiB).
    """

    _framing = _TFRECORDS


class TextLineDataset(_FileDataset):
    """The lines of text files, as bytes, without their LF, any CR or a byte-order mark.

    GZIP is detected unless `compression_type` is "". No line may exceed `max_record_bytes`
    (64 MiB).
    """

    _framing = _LINES


class FixedLengthRecordDataset(_FileDataset):
    """Records of `record_bytes` each, between every file's header and footer.

    With no `compression_type`, a file is inflated only if it is sound GZIP from start to end, or
    starts like GZIP and is named *.gz.
    """

    _framing = _FIXED_LENGTH

    def __init__(
        self,
        filenames: Any,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        sizes = {
            "record_bytes": operator.index(record_bytes),
            "header_bytes": operator.index(header_bytes or 0),
            "footer_bytes": operator.index(footer_bytes or 0),
        }
        super().__init__(
            filenames, compression_type, buffer_size, num_parallel_reads, name, _sizes=sizes
        )
