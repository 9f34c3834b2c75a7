"""TFRecord files for PyTorch's DataLoader."""

from __future__ import annotations

import operator
import os
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from stoker import _core, _nest, _seeds
from stoker.data import Dataset, TFRecordDataset
from stoker.data._devices import to_torch

__all__ = ["IterableDataset"]

_ENOUGH_FILES = 8  # for each reader, so that one file more or less matters little
_MOST_WORKERS = 1024


@dataclass(frozen=True)
class _Share:
    """Records first, first + step and so on of these files."""

    files: list[bytes]
    step: int = 1
    first: int = 0

    def split(self, count: int, index: int, may_deal_files: bool) -> _Share:
        is_even = len(self.files) % count == 0 or len(self.files) >= _ENOUGH_FILES * count
        if may_deal_files and is_even and self.step == 1:
            return replace(self, files=self.files[index::count])
        return replace(self, step=self.step * count, first=self.first + self.step * index)


def _place_in_group() -> tuple[int, int] | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None


def _rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        if place := _place_in_group():
            return place
        if "WORLD_SIZE" in os.environ or "RANK" in os.environ:
            return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        count, index = _core.processes()
        return index, count
    if rank is None or world_size is None:
        raise ValueError("give both rank and world_size, or neither")
    return operator.index(rank), operator.index(world_size)


class IterableDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Gives each record of the files to exactly one worker of one rank in each epoch.

    `pipeline` turns a worker's dataset of records into what it yields; numbers arrive as tensors.
    `rank` and `world_size` default to those of torch.distributed, then to RANK and WORLD_SIZE,
    then to the launcher's.
    With `split="auto"` ranks get whole files where those go round evenly. With "records" every
    rank reads all files, and their counts of records differ by one at most. All ranks must be
    given the same files, `seed` and `num_parallel_reads`.
    """

    def __init__(
        self,
        file_pattern: Any,
        pipeline: Callable[[Dataset], Dataset] | None = None,
        *,
        shuffle_files: bool = False,
        seed: int = 0,
        split: Literal["auto", "records"] = "auto",
        rank: int | None = None,
        world_size: int | None = None,
        num_parallel_reads: int = 8,
        max_record_bytes: int | None = None,
    ) -> None:
        if split not in ("auto", "records"):
            raise ValueError(f'split must be "auto" or "records", not {split!r}')
        self.rank, self.world_size = _rank_and_world_size(rank, world_size)
        self._follows_group = rank is None
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"rank {self.rank} is not one of {self.world_size}")
        self._files = list(Dataset.list_files(file_pattern, shuffle=False).as_numpy_iterator())
        self._pipeline, self._split = pipeline, split
        self._seed = operator.index(seed) if shuffle_files else None
        self._parallel_reads, self._max_record_bytes = num_parallel_reads, max_record_bytes
        # Shared, so that persistent workers see a change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        # Each worker's passes since set_epoch, so that epochs differ also without it.
        self._passes = torch.zeros(_MOST_WORKERS, dtype=torch.int64).share_memory_()
        self._global_seed = _seeds.global_seed()  # spawned workers do not inherit it
        self._entropy = _seeds.next_entropy()

    def set_epoch(self, epoch: int) -> None:
        """Picks the pipeline's random numbers and, with `shuffle_files`, the order of the files.
        Call it alike on all ranks."""
        self._epoch.fill_(epoch)
        self._passes.zero_()

    def _follow_group(self) -> None:
        """The group may have been made after the dataset."""
        if self._follows_group and (place := _place_in_group()):
            self.rank, self.world_size = place

    def __getstate__(self) -> dict[str, Any]:
        self._follow_group()  # a spawned worker is in no group
        return dict(vars(self))

    def _share(self) -> _Share:
        files = list(self._files)
        if self._seed is not None:
            random.Random(f"{self._seed} {int(self._epoch)}").shuffle(files)
        share = _Share(files).split(self.world_size, self.rank, self._split == "auto")
        worker = torch.utils.data.get_worker_info()
        return share.split(worker.num_workers, worker.id, True) if worker else share

    def _apply_pipeline(self, pipeline: Callable[[Dataset], Dataset], records: Dataset) -> Dataset:
        info = torch.utils.data.get_worker_info()
        worker = info.id if info else 0
        turn = int(self._epoch) + (int(self._passes[worker % _MOST_WORKERS]) << 16)
        self._passes[worker % _MOST_WORKERS] += 1
        seed = _seeds.global_seed() if _seeds.is_set() else self._global_seed
        # A global seed that was set after the dataset was made must decide alone.
        reader = self._entropy if seed == self._global_seed else None, self.rank, worker
        # Far apart, since a pass with a `repeat` takes several turns.
        with _seeds.reading(seed, reader, (turn << 24) % 2**63):
            return pipeline(records)

    def __iter__(self) -> Iterator[Any]:
        self._follow_group()
        share = self._share()
        dataset: Dataset = TFRecordDataset(
            share.files,
            num_parallel_reads=self._parallel_reads,
            max_record_bytes=self._max_record_bytes,
        )
        if share.step > 1:
            dataset = dataset.shard(share.step, share.first)
        if self._pipeline:
            dataset = self._apply_pipeline(self._pipeline, dataset)
        return (_nest.map_leaves(to_torch, element) for element in dataset.as_numpy_iterator())
