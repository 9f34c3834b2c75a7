"""Datasets that read files."""

from typing import Any

from stoker import _arrays, dtypes, errors
from stoker.data._dataset import (
    Dataset,
    _from_argument,
    _parallelism,
    _stage,
    _unless_automatic,
)
from stoker.ops import Tensor, TensorSpec

_STRING = TensorSpec((), dtypes.string)


def _file_names(filenames: Any) -> Dataset:
    if isinstance(filenames, list | tuple) and len(filenames) == 1:
        return _file_names(filenames[0])
    if isinstance(filenames, Dataset):
        names = filenames
    elif isinstance(filenames, Tensor):
        names = _from_argument(filenames)
    else:
        names = Dataset.from_tensor_slices(_arrays.as_array(filenames, dtypes.string).ravel())
    if names.element_spec != _STRING:
        raise TypeError(f"each file name must be one string, not {names.element_spec}")
    return names


class TFRecordDataset(Dataset):
    """The records of TFRecord files, as bytes. Every checksum is verified.

    `filenames` is a name, a list or a dataset of names. `num_parallel_reads` interleaves that many
    files. `buffer_size` is the size of a read. No record may exceed `max_record_bytes` (1 GiB).
    """

    def __init__(
        self,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        *,
        max_record_bytes: int | None = None,
    ) -> None:
        if compression_type:
            raise errors.UnimplementedError(f"cannot read with compression {compression_type!r}")

        def read(names: Any) -> Dataset:
            return _stage(
                "records",
                [_file_names(names)],
                _STRING,
                buffer_size=_unless_automatic(buffer_size),
                max_record_bytes=_unless_automatic(max_record_bytes),
            )

        if num_parallel_reads is None:
            records = read(filenames)
        else:
            cycle_length = _parallelism(num_parallel_reads, "num_parallel_reads")
            records = _file_names(filenames).interleave(read, cycle_length)
        self._plan, self._spec = records._plan, records._spec
