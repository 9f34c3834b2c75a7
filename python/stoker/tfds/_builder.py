"""Finding a prepared folder, and reading it in TFDS's order."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker import errors, ops
from stoker.data import AUTOTUNE, Dataset, Options, TFRecordDataset
from stoker.io import gfile
from stoker.tfds._info import DatasetInfo, read_json
from stoker.tfds._splits import FileInstruction
from stoker.tfds.decode import record_decoder

_USUAL_CYCLE = 16


@dataclass(kw_only=True)
class ReadConfig:
    """`try_autocache` only permits a cache, and none is made."""

    options: Options = field(default_factory=Options)
    try_autocache: bool = True
    repeat_filenames: bool = False
    add_tfds_id: bool = False
    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool | None = None
    interleave_cycle_length: int | None = None
    interleave_block_length: int | None = 16
    input_context: Any = None
    experimental_interleave_sort_fn: Callable[..., Any] | None = None
    skip_prefetch: bool = False
    num_parallel_calls_for_decode: int | None = None
    num_parallel_calls_for_interleave_files: int | None = None
    enable_ordering_guard: bool = True
    assert_cardinality: bool = True
    override_buffer_size: int | None = None


def _own_files(files: list[FileInstruction], config: ReadConfig) -> list[FileInstruction]:
    if config.experimental_interleave_sort_fn:
        files = list(config.experimental_interleave_sort_fn(files))
    if context := config.input_context:
        if len(files) < context.num_input_pipelines:
            raise ValueError(
                f"{context.num_input_pipelines} pipelines cannot share {len(files)} files; "
                "use even_splits"
            )
        files = files[context.input_pipeline_id :: context.num_input_pipelines]
    return files


class DatasetBuilder:
    """A prepared folder."""

    def __init__(self, data_dir: str | os.PathLike[str]) -> None:
        self.data_dir = os.fspath(data_dir)
        self.info = DatasetInfo(self.data_dir)
        self.name, self.version = self.info.name, self.info.version

    def download_and_prepare(self) -> None:
        """As in TFDS, this does nothing for a folder that is prepared."""

    def _records(self, split: Any, shuffle_files: bool, config: ReadConfig) -> Dataset:
        files = _own_files([x for x in self.info.splits[split].file_instructions if x.take], config)
        if not files:
            raise ValueError(f"the split {split} of {self.data_dir} has no records")
        is_ordered = self.info.disable_shuffling
        cycle = config.interleave_cycle_length or (1 if is_ordered else _USUAL_CYCLE)
        if is_ordered and config.enable_ordering_guard and (shuffle_files or cycle != 1):
            raise ValueError(
                f"{self.name} is ordered; to mix its files, turn off enable_ordering_guard"
            )
        if "://" not in self.data_dir and (
            gone := [x for x in files if not gfile.exists(x.filename)]
        ):
            raise errors.NotFoundError(
                f"the TFDS folder is incomplete: {len(gone)} files are missing, "
                f"such as {gone[0].filename}"
            )

        def read(path: Any, name: Any, skip: Any, take: Any) -> Dataset:
            records = (
                TFRecordDataset(path, buffer_size=config.override_buffer_size).skip(skip).take(take)
            )
            if not config.add_tfds_id:
                return records
            return records.enumerate(skip).map(
                lambda i, record: (record, name + "__" + ops.as_string(i))
            )

        paths = [x.filename for x in files]
        skips = np.array([x.skip for x in files], np.int64)
        takes = np.array(
            [-1 if x.skip + x.take == x.examples_in_shard else x.take for x in files], np.int64
        )
        parts = Dataset.from_tensor_slices(
            (paths, list(map(os.path.basename, paths)), skips, takes)
        )
        if shuffle_files:
            parts = parts.shuffle(
                len(files), config.shuffle_seed, config.shuffle_reshuffle_each_iteration
            )
        if config.repeat_filenames:
            parts = parts.repeat()
        calls = config.num_parallel_calls_for_interleave_files
        records = parts.interleave(
            read, cycle, config.interleave_block_length, calls and min(calls, cycle)
        )
        if config.repeat_filenames or not config.assert_cardinality:
            return records
        cause = f"the TFDS folder {self.data_dir} is cut, or differs from its dataset_info.json"
        return records._then(
            "counted", records.element_spec, count=sum(x.take for x in files), _cause=cause
        )

    def as_dataset(
        self,
        split: Any = None,
        *,
        batch_size: int | None = None,
        shuffle_files: bool = False,
        decoders: Any = None,
        read_config: ReadConfig | None = None,
        as_supervised: bool = False,
    ) -> Any:
        """A dataset for each split of a structure, or by default a dict of all. Batches are padded,
        and a `batch_size` of -1 gives the whole split as tensors."""
        config, keys = read_config or ReadConfig(), self.info.supervised_keys
        if as_supervised and not keys:
            raise ValueError(f"{self.name} has no supervised keys")
        decode = record_decoder(self.info.features, decoders)

        def decode_record(record: Any, identifier: Any = None) -> Any:
            row = decode(record)
            if as_supervised:
                return ops.nest.map_structure(row.__getitem__, keys)
            return row if identifier is None else row | {"tfds_id": identifier}

        def one(part: Any) -> Any:
            rows = self._records(part, shuffle_files, config).map(
                decode_record, config.num_parallel_calls_for_decode
            )
            if batch_size == -1:
                return rows.padded_batch(self.info.splits[part].num_examples).get_single_element()
            rows = rows.padded_batch(batch_size) if batch_size else rows
            return (rows if config.skip_prefetch else rows.prefetch(AUTOTUNE)).with_options(
                config.options
            )

        return ops.nest.map_structure(
            one, {name: name for name in self.info.splits} if split is None else split
        )


def builder_from_directory(builder_dir: str | os.PathLike[str]) -> DatasetBuilder:
    """The folder is that of one version, which holds dataset_info.json."""
    return DatasetBuilder(builder_dir)


def _newest(folder: str, version: str) -> str | None:
    wanted = re.escape(version).replace(r"\*", r"\d+")
    names = [name.rstrip("/") for name in gfile.listdir(folder)] if gfile.isdir(folder) else []
    versions = [name for name in names if re.fullmatch(wanted, name)]
    return max(versions, key=lambda name: list(map(int, name.split("."))), default=None)


def builder(
    name: str, *, data_dir: Any = None, config: str | None = None, version: str | None = None
) -> DatasetBuilder:
    """Finds "name/config:version" under `data_dir`, TFDS_DATA_DIR or ~/tensorflow_datasets."""
    root = os.path.expanduser(
        data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    )
    path, _, stated = name.partition(":")
    folder = gfile.join(root, path, *filter(None, [config]))
    if gfile.exists(gfile.join(folder, ".config", "metadata.json")):
        folder = gfile.join(
            folder, read_json(gfile.join(folder, ".config"), "metadata.json")["default_config_name"]
        )
    if not (found := _newest(folder, stated or version or "*.*.*")):
        raise errors.NotFoundError(
            f"{name} is not prepared: {folder} has no such version. Stoker downloads nothing, "
            "so prepare it with TFDS, or set data_dir"
        )
    return DatasetBuilder(gfile.join(folder, found))


def load(
    name: str,
    *,
    split: Any = None,
    data_dir: Any = None,
    download: bool = True,
    with_info: bool = False,
    builder_kwargs: Mapping[str, Any] | None = None,
    as_dataset_kwargs: Mapping[str, Any] | None = None,
    **reading: Any,
) -> Any:
    """`builder`, then `as_dataset`. What is not prepared is an error, whatever `download` is."""
    found = builder(name, data_dir=data_dir, **builder_kwargs or {})
    datasets = found.as_dataset(split, **{**reading, **(as_dataset_kwargs or {})})
    return (datasets, found.info) if with_info else datasets


@dataclass
class _NumpyElements:
    dataset: Dataset

    def __iter__(self) -> Iterator[Any]:
        return self.dataset.as_numpy_iterator()

    def __len__(self) -> int:
        return len(self.dataset)


def as_numpy(dataset: Any) -> Any:
    """Each dataset of a structure as an iterable of NumPy values, and each tensor as an array."""

    def plain(part: Any) -> Any:
        if isinstance(part, Dataset):
            return _NumpyElements(part)
        return part.numpy() if isinstance(part, ops.Tensor) else part

    return ops.nest.map_structure(plain, dataset)
