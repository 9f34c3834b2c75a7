"""Shuffling whole files by their indexes, and states that fit any number of processes."""

from __future__ import annotations

import contextlib
import hashlib
import operator
import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stoker import _arrays, _core, _seeds, dtypes
from stoker.data._dataset import Dataset, _slices, stage
from stoker.data._stages import label
from stoker.io._writing import in_parallel
from stoker.ops import TensorSpec
from stoker.ops._tracing import recording

_MOST_FILES = 1 << 24


def _sorted_names(names: Dataset) -> list[bytes]:
    """Sorted, so that processes agree on them however they were listed."""
    if recording.tracing():
        raise TypeError("global_shuffle cannot be used inside a dataset's function")
    if names.cardinality() == -1:
        raise ValueError("global_shuffle: the files have no end; repeat after it, not before")
    found = [
        name for (name,) in _core.Iterator(names.take(_MOST_FILES + 1)._plan, None, None, True)
    ]
    if len(found) > _MOST_FILES:
        raise ValueError(f"global_shuffle takes at most {_MOST_FILES:,} files")
    return sorted(found)


def _index_folder(given: Any) -> bytes:
    if given is not None:
        os.makedirs(given, exist_ok=True)
        return os.fsencode(given)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(caches, "stoker", "indexes")
    with contextlib.suppress(OSError):  # keeping an index then fails, with a warning
        os.makedirs(folder, exist_ok=True)
    return os.fsencode(folder)


def _index_path(folder: bytes, name: bytes) -> bytes:
    digest = hashlib.sha256(os.path.realpath(name.removeprefix(b"file://"))).hexdigest()
    return os.path.join(folder, f"{digest[:32]}.stoker-index".encode())


def _indexes(names: list[bytes], layout: Mapping[str, Any], folder: bytes) -> list[Dataset]:
    """The inputs of the stage."""
    settings, stop = _arrays.settings(layout), threading.Event()
    offsets, sizes, refusals = [b""] * len(names), [0] * len(names), set()

    def find(file: int) -> None:
        kept = _index_path(folder, names[file])
        offsets[file], sizes[file], refusal = _core.file_index(names[file], kept, settings)
        refusals.add(refusal)

    in_parallel(find, len(names), stop)
    if refusal := min(filter(None, refusals), default=None):
        message = "global_shuffle cannot keep its index, so each run will build it; set index_dir"
        warnings.warn(f"{message}. {os.fsdecode(refusal)}", RuntimeWarning, stacklevel=4)
    counts = np.array([len(each) // 8 - 1 for each in offsets], np.int64)
    files = _arrays.as_array(names, dtypes.string), counts, np.array(sizes, np.int64)
    joined = np.frombuffer(b"".join(offsets), np.int64)
    offsets.clear()
    return [_slices(files), _slices(joined)]


class GloballyShuffled(Dataset):
    """Its shard reads only its own records."""

    def __init__(self, inputs: list[Dataset], settings: dict[str, Any]) -> None:
        self._inputs, self._settings = inputs, settings
        made = stage("global_shuffle", inputs, TensorSpec((), dtypes.string), **settings)
        vars(self).update(vars(made))

    def _shard(self, num_shards: int, index: Any, name: str | None, **more: int) -> Dataset:
        if "step" in self._settings or recording.tracing() or not 0 <= index < num_shards:
            return super()._shard(num_shards, index, name, **more)
        step, first = operator.index(num_shards), operator.index(index)
        text = f"{self._settings['_label']}.{label('shard', name, step)['_label']}"
        shard = {"first": first, "step": step, "_label": text}
        return GloballyShuffled(self._inputs, self._settings | shard | more)


def global_shuffle(
    names: Dataset,
    layout: Mapping[str, Any],
    seed: int | None,
    reshuffle: bool | None,
    name: str | None,
    index_dir: Any,
) -> Dataset:
    """`layout` has the settings of the stage that would read the files in order."""
    settings = {
        "framing": layout["framing"],
        "reshuffle": reshuffle is None or bool(reshuffle),
        **_seeds.of_stage(seed),
        **label("global_shuffle", name),
    }
    inputs = _indexes(_sorted_names(names), layout, _index_folder(index_dir))
    return GloballyShuffled(inputs, settings)


def join_states(states: Iterable[bytes]) -> bytes:
    """One state from those of all the shards of a `global_shuffle`. Any number of processes can
    resume from it, and between them read exactly the records that were left."""
    return _core.join_states(tuple(bytes(memoryview(state)) for state in states))
