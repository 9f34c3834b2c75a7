"""What a dataset's features.json describes: how each feature is stored, and how it is decoded."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stoker import dtypes, errors, image, io, ops

__all__ = [
    "Audio",
    "BBoxFeature",
    "ClassLabel",
    "FeatureConnector",
    "FeaturesDict",
    "Image",
    "Scalar",
    "Sequence",
    "Tensor",
    "Text",
    "Translation",
]

_Description = Mapping[str, Any]
_Lines = Callable[[str], list[str]]  # the labels of the feature with that path


class FeatureConnector:
    """One feature. On its own it stands for a kind that cannot be read."""

    shape: Any = ()
    dtype: Any = dtypes.string

    def __init__(self, description: _Description, path: str, labels: _Lines) -> None:
        self._description, self._path, self._labels = description, path, labels

    def _refuse(self, what: object) -> errors.UnimplementedError:
        return errors.UnimplementedError(
            f"cannot read the feature {self._path!r}, which is {what}; "
            "leave it out with decoders=tfds.decode.PartialDecoding(...)"
        )

    def _stored(self) -> tuple[tuple[int | None, ...], dtypes.DType]:
        """The shape and type that a record holds."""
        raise self._refuse(self._description.get("pythonClassName", "of an unknown kind"))

    def _parser(self, lengths: tuple[int | None, ...]) -> Any:
        """Within sequences of these lengths."""
        shape, dtype = self._stored()
        shape = lengths + shape
        kind = (
            dtype
            if dtype is dtypes.string
            else dtypes.float32
            if dtype.is_floating
            else dtypes.int64
        )
        if len(lengths) > 1 or None in shape[1:]:
            raise self._refuse("ragged")
        if None in shape:
            return io.FixedLenSequenceFeature(shape[1:], kind, allow_missing=True)
        return io.FixedLenFeature(shape, kind)

    def decode_example(self, example: Any) -> Any:
        return example

    def decode_batch_example(self, examples: Any) -> Any:
        return (
            examples
            if self._stored() == (self.shape, self.dtype)
            else ops.map_fn(self.decode_example, examples)
        )

    @property
    def np_dtype(self) -> Any:
        return self.dtype.as_numpy_dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype})"


class Tensor(FeatureConnector):
    def __init__(self, description: _Description, path: str, labels: _Lines) -> None:
        super().__init__(description, path, labels)
        sizes = map(int, description.get("shape", {}).get("dimensions", ()))
        self.shape = tuple(None if size < 0 else size for size in sizes)
        name = description.get("dtype", self.dtype.name)
        self.dtype = dtypes.string if name in ("object", "str", "str_") else dtypes.as_dtype(name)
        self._encoding = description.get("encoding", "none").lower()

    def _stored(self) -> tuple[tuple[int | None, ...], dtypes.DType]:
        if self._encoding not in ("none", "bytes") or self.shape.count(None) > 1:
            raise self._refuse("compressed, or open in several axes")
        if self._description.get("optional"):
            raise self._refuse("optional")
        return (self.shape, self.dtype) if self._encoding == "none" else ((), dtypes.string)

    def decode_example(self, example: Any) -> Any:
        if self._encoding == "none":
            return example
        return ops.reshape(
            io.decode_raw(example, self.dtype), [-1 if n is None else n for n in self.shape]
        )


class Scalar(Tensor):
    pass


class Text(Tensor):
    pass


class BBoxFeature(Tensor):
    pass


class Audio(Tensor):
    @property
    def sample_rate(self) -> int | None:
        return int(self._description.get("sampleRate", 0)) or None

    def _stored(self) -> tuple[tuple[int | None, ...], dtypes.DType]:
        if self._description.get("lazyDecode"):
            raise self._refuse("audio in a file's format")
        return super()._stored()


class ClassLabel(Tensor):
    dtype = dtypes.int64

    @property
    def num_classes(self) -> int | None:
        return int(self._description.get("numClasses", 0)) or None

    @functools.cached_property
    def names(self) -> list[str]:
        return self._labels(self._path) or list(map(str, range(self.num_classes or 0)))

    def int2str(self, int_value: int) -> str:
        return self.names[int_value]

    def str2int(self, str_value: str) -> int:
        return self.names.index(str_value)


class Image(Tensor):
    def _stored(self) -> tuple[tuple[int | None, ...], dtypes.DType]:
        return (), dtypes.string

    def decode_example(self, example: Any) -> Any:
        if self.dtype.is_floating:  # the bytes of each value are a PNG's four channels
            pixels = ops.bitcast(image.decode_image(example, 4), dtypes.float32)[..., None]
        else:
            pixels = image.decode_image(example, self.shape[-1], self.dtype)
        return ops.ensure_shape(pixels, self.shape)


class FeaturesDict(FeatureConnector, Mapping[str, FeatureConnector]):
    def __init__(self, description: _Description, path: str, labels: _Lines) -> None:
        super().__init__(description, path, labels)
        self._parts = {
            key: read(part, f"{path}/{key}" if path else key, labels)
            for key, part in sorted(description.get("features", {}).items())
        }
        self.shape = {key: part.shape for key, part in self._parts.items()}
        self.dtype = {key: part.dtype for key, part in self._parts.items()}

    def __getitem__(self, key: str) -> Any:
        return self._parts[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._parts})"


class Translation(FeaturesDict):
    def __init__(self, description: _Description, path: str, labels: _Lines) -> None:
        self.languages = sorted(description.get("languages", ()))
        parts: dict[str, Any] = {language: {"text": {}} for language in self.languages}
        if description.get("variableLanguagesPerExample"):
            texts = {"sequence": {"feature": {"text": {}}, "length": -1}}
            parts = {"language": texts, "translation": texts}
        super().__init__({"features": parts}, path, labels)


class Sequence(FeatureConnector):
    """A list of one feature, whose keys and attributes it has too."""

    def __init__(self, description: _Description, path: str, labels: _Lines) -> None:
        super().__init__(description, path, labels)
        self.feature = read(description["feature"], path, labels)
        self._length = length if (length := int(description.get("length", 0))) > 0 else None
        self.dtype, self.shape = self.feature.dtype, self._longer(self.feature.shape)

    def _longer(self, shape: Any) -> Any:
        if isinstance(shape, dict):
            return {key: self._longer(part) for key, part in shape.items()}
        return self._length, *shape

    def __getitem__(self, key: str) -> Any:
        return self.feature[key]  # type: ignore[index]

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("feature"), name)


_KINDS: dict[str, type[FeatureConnector]] = {
    "audio": Audio,
    "boundingBox": BBoxFeature,
    "classLabel": ClassLabel,
    "featuresDict": FeaturesDict,
    "image": Image,
    "sequence": Sequence,
    "tensor": Tensor,
    "text": Text,
    "translation": Translation,
}


def read(description: _Description, path: str, labels: _Lines) -> FeatureConnector:
    for key, kind in _KINDS.items():
        if key in description:
            is_scalar = description.get("pythonClassName", "").endswith(".Scalar")
            return (Scalar if is_scalar else kind)(description[key], path, labels)
    return FeatureConnector(description, path, labels)
