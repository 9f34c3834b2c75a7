"""The description in a prepared folder."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from stoker import errors
from stoker.io import gfile
from stoker.tfds import features
from stoker.tfds._splits import FileInstruction, SplitDict, SplitInfo

_USUAL_NAMES = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def read_json(folder: str, name: str) -> Any:
    path = gfile.join(folder, name)
    if not gfile.exists(path):
        raise errors.NotFoundError(
            f"{folder} is not a prepared TFDS folder: it has no {name}. "
            "Prepare it with TFDS, and name the folder of one version"
        )
    try:
        with gfile.GFile(path, "rb") as file:
            return json.loads(file.read())
    except ValueError as error:
        raise errors.DataLossError(f"{path} is cut or is not JSON: {error}") from None


def _keys(nest: Mapping[str, Any]) -> Any:
    if "tuple" in nest:
        return tuple(map(_keys, nest["tuple"].get("items", ())))
    if "dict" in nest:
        return {key: _keys(part) for key, part in nest["dict"].get("dict", {}).items()}
    return nest["featureKey"] if "featureKey" in nest else (nest["input"], nest["output"])


class DatasetInfo:
    """From a folder's dataset_info.json and features.json."""

    def __init__(self, data_dir: str) -> None:
        self.data_dir = data_dir
        info, described = (
            read_json(data_dir, f"{name}.json") for name in ("dataset_info", "features")
        )
        if (kind := info.get("fileFormat") or "tfrecord") != "tfrecord":
            raise errors.UnimplementedError(
                f"{data_dir} holds {kind} files; prepare it with file_format='tfrecord'"
            )
        if "type" in described:
            raise errors.UnimplementedError(
                f"{data_dir} was prepared before TFDS 4.5; prepare it again"
            )
        self.name, self.version = info["name"], info.get("version", "")
        self.config_name = info.get("configName", "")
        self.full_name = "/".join(filter(None, (self.name, self.config_name, self.version)))
        self.description, self.citation = info.get("description", ""), info.get("citation", "")
        self.disable_shuffling = bool(info.get("disableShuffling"))
        self.supervised_keys = _keys(info["supervisedKeys"]) if info.get("supervisedKeys") else None
        self.features: Any = features.read(described, "", self._labels)
        self.splits = SplitDict(
            (split["name"], self._split(split)) for split in info.get("splits", ())
        )

    def _labels(self, feature: str) -> list[str]:
        path = gfile.join(self.data_dir, f"{feature.replace('/', '-')}.labels.txt")
        if not gfile.exists(path):
            return []
        with gfile.GFile(path, "rb") as file:
            return [
                line.decode("utf-8-sig").strip()
                for line in file.read().splitlines()
                if line.strip()
            ]

    def _split(self, split: Mapping[str, Any]) -> SplitInfo:
        lengths = list(map(int, split.get("shardLengths", ())))
        digits = max(len(str(len(lengths))), 5)

        def path(index: int) -> str:
            name = split.get("filepathTemplate") or _USUAL_NAMES
            for key, value in {
                "SHARD_X_OF_Y": "{SHARD_INDEX}-of-{NUM_SHARDS}",
                "SHARD_INDEX": f"{index:0{digits}}",
                "NUM_SHARDS": f"{len(lengths):0{digits}}",
                "DATASET": self.name,
                "SPLIT": split["name"],
                "FILEFORMAT": "tfrecord",
            }.items():
                name = name.replace(f"{{{key}}}", value)
            return gfile.join(self.data_dir, name)

        files = [FileInstruction(path(i), 0, count, count) for i, count in enumerate(lengths)]
        return SplitInfo(split["name"], files, int(split.get("numBytes", 0)))

    def __repr__(self) -> str:
        sizes = {name: split.num_examples for name, split in self.splits.items()}
        return f"DatasetInfo({self.full_name!r}, features={self.features}, splits={sizes})"
