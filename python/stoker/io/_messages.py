"""tf.train's messages, for code that writes or looks at one record at a time.

They have the common part of the protocol buffer interface. `write_examples` is much faster.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from stoker import errors

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def varint(value: int) -> bytes:
    value %= 2**64
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def delimited(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | _DELIMITED]) + varint(len(content)) + content


def _malformed() -> errors.InvalidArgumentError:
    return errors.InvalidArgumentError("the bytes are not a well-formed message")


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise _malformed()


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        if tag & 7 == _DELIMITED:
            size, at = _read_varint(data, at)
        elif tag & 7 == _VARINT:
            size = _read_varint(data, at)[1] - at
        else:
            size = {_FIXED32: 4, _FIXED64: 8}.get(tag & 7, len(data))
        if tag < 8 or at + size > len(data):
            raise _malformed()
        yield tag >> 3, data[at : at + size]
        at += size


class _Message:
    """Subclasses encode, decode and list their fields."""

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        raise NotImplementedError

    def _merge_field(self, number: int, content: bytes) -> None:
        raise NotImplementedError

    def _lines(self) -> Iterator[str]:
        raise NotImplementedError

    def _merge(self, data: bytes) -> Self:
        for number, content in _fields(data):
            self._merge_field(number, content)
        return self

    @classmethod
    def FromString(cls, serialized: bytes) -> Self:
        return cls()._merge(bytes(serialized))

    def ParseFromString(self, serialized: bytes) -> int:
        vars(self).update(vars(self.FromString(serialized)))
        return len(serialized)

    def CopyFrom(self, other: Self) -> None:
        self.ParseFromString(other.SerializeToString())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self)) and self.SerializeToString() == other.SerializeToString()
        )

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines())


def _block(name: str, lines: Iterable[str]) -> Iterator[str]:
    yield f"{name} {{"
    yield from (f"  {line}" for line in lines)
    yield "}"


def _given(value: Any, kind: type[Any]) -> Any:
    """A field's message, which may be given as a dict of its arguments."""
    if value is None or isinstance(value, Mapping):
        return kind(**value or {})
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, found {type(value).__name__}")
    return value


class _List(_Message):
    def __init__(self, value: Iterable[Any] | None = None) -> None:
        items = value.tolist() if isinstance(value, np.ndarray) else () if value is None else value
        self.value = self._checked(items)

    def _checked(self, items: Iterable[Any]) -> list[Any]:
        raise NotImplementedError

    def _lines(self) -> Iterator[str]:
        return (f"value: {item!r}" for item in self.value)


class BytesList(_List):
    def _checked(self, items: Iterable[Any]) -> list[Any]:
        values = [item.item() if isinstance(item, np.ndarray) else item for item in items]
        for item in values:
            if not isinstance(item, bytes):
                raise TypeError(f"a BytesList holds bytes, not {type(item).__name__}")
        return values

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        return b"".join(delimited(1, item) for item in self._checked(self.value))

    def _merge_field(self, number: int, content: bytes) -> None:
        if number == 1:
            self.value.append(content)


class FloatList(_List):
    def _checked(self, items: Iterable[Any]) -> list[Any]:
        array = np.array(list(items))
        if array.ndim != 1 or not (
            array.dtype.kind in "fiub" or all(isinstance(x, numbers.Real) for x in array)
        ):
            raise TypeError("a FloatList holds a flat list of numbers")
        with np.errstate(over="ignore"):
            return list(array.astype(np.float32).tolist())

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        return delimited(1, np.array(self.value, "<f4").tobytes()) if self.value else b""

    def _merge_field(self, number: int, content: bytes) -> None:
        if number == 1:
            if len(content) % 4:
                raise _malformed()
            self.value += np.frombuffer(content, "<f4").tolist()


class Int64List(_List):
    def _checked(self, items: Iterable[Any]) -> list[Any]:
        values = [
            operator.index(x.item() if isinstance(x, np.ndarray | np.generic) else x) for x in items
        ]
        if values and not -(2**63) <= min(values) <= max(values) < 2**63:
            raise ValueError("a value does not fit int64")
        return values

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        return delimited(1, b"".join(map(varint, self._checked(self.value)))) if self.value else b""

    def _merge_field(self, number: int, content: bytes) -> None:
        at = 0
        while number == 1 and at < len(content):
            value, at = _read_varint(content, at)
            self.value.append((value + 2**63) % 2**64 - 2**63)


class Feature(_Message):
    """One list. As in protocol buffers, adding to a list makes it the one."""

    _KINDS = ("bytes_list", "float_list", "int64_list")

    def __init__(
        self, bytes_list: Any = None, float_list: Any = None, int64_list: Any = None
    ) -> None:
        self.bytes_list: BytesList = _given(bytes_list, BytesList)
        self.float_list: FloatList = _given(float_list, FloatList)
        self.int64_list: Int64List = _given(int64_list, Int64List)
        given = zip(self._KINDS, (bytes_list, float_list, int64_list), strict=True)
        self._kind = next((kind for kind, value in given if value is not None), None)

    def WhichOneof(self, name: str = "kind") -> str | None:
        return next((kind for kind in self._KINDS if getattr(self, kind).value), self._kind)

    def HasField(self, name: str) -> bool:
        return self.WhichOneof() == name

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        kind = self.WhichOneof()
        return (
            delimited(self._KINDS.index(kind) + 1, getattr(self, kind).SerializeToString())
            if kind
            else b""
        )

    def _merge_field(self, number: int, content: bytes) -> None:
        if number <= len(self._KINDS) and not self._kind:
            self._kind = self._KINDS[number - 1]
            getattr(self, self._kind)._merge(content)

    def _lines(self) -> Iterator[str]:
        if kind := self.WhichOneof():
            yield from _block(kind, getattr(self, kind)._lines())


class _Repeated(list[Feature]):
    def add(self, **fields: Any) -> Feature:
        self.append(Feature(**fields))
        return self[-1]


class FeatureList(_Message):
    def __init__(self, feature: Iterable[Any] | None = None) -> None:
        self.feature = _Repeated(_given(item, Feature) for item in feature or ())

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        return b"".join(delimited(1, item.SerializeToString()) for item in self.feature)

    def _merge_field(self, number: int, content: bytes) -> None:
        if number == 1:
            self.feature.add()._merge(content)

    def _lines(self) -> Iterator[str]:
        return (line for item in self.feature for line in _block("feature", item._lines()))


class _Entries(dict[str, Any]):
    """Makes an entry when it is first asked for."""

    def __init__(self, kind: type[Any], entries: Mapping[str, Any] | None) -> None:
        super().__init__({key: _given(value, kind) for key, value in (entries or {}).items()})
        self._kind = kind

    def __missing__(self, key: str) -> Any:
        return self.setdefault(key, self._kind())


class _Map(_Message):
    _FIELD: ClassVar[str]

    def _entries(self) -> list[tuple[str, Any]]:
        return sorted(getattr(self, self._FIELD).items())

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        return b"".join(
            delimited(
                1,
                delimited(1, key.encode(errors="surrogateescape"))
                + delimited(2, value.SerializeToString()),
            )
            for key, value in self._entries()
        )

    def _merge_field(self, number: int, content: bytes) -> None:
        if number == 1:
            entry, entries = dict(_fields(content)), getattr(self, self._FIELD)
            key = entry.get(1, b"").decode(errors="surrogateescape")
            entries[key] = entries._kind.FromString(entry.get(2, b""))

    def _lines(self) -> Iterator[str]:
        for key, value in self._entries():
            yield from _block(self._FIELD, [f'key: "{key}"', *_block("value", value._lines())])


class Features(_Map):
    _FIELD = "feature"

    def __init__(self, feature: Mapping[str, Any] | None = None) -> None:
        self.feature = _Entries(Feature, feature)


class FeatureLists(_Map):
    _FIELD = "feature_list"

    def __init__(self, feature_list: Mapping[str, Any] | None = None) -> None:
        self.feature_list = _Entries(FeatureList, feature_list)


class _Record(_Message):
    _FIELDS: ClassVar[tuple[str, ...]]

    def SerializeToString(self, deterministic: bool = True) -> bytes:
        parts = (getattr(self, name).SerializeToString() for name in self._FIELDS)
        return b"".join(delimited(number, part) for number, part in enumerate(parts, 1) if part)

    def _merge_field(self, number: int, content: bytes) -> None:
        if number <= len(self._FIELDS):
            getattr(self, self._FIELDS[number - 1])._merge(content)

    def _lines(self) -> Iterator[str]:
        return (
            line for name in self._FIELDS for line in _block(name, getattr(self, name)._lines())
        )


class Example(_Record):
    _FIELDS = ("features",)

    def __init__(self, features: Any = None) -> None:
        self.features: Features = _given(features, Features)


class SequenceExample(_Record):
    _FIELDS = ("context", "feature_lists")

    def __init__(self, context: Any = None, feature_lists: Any = None) -> None:
        self.context: Features = _given(context, Features)
        self.feature_lists: FeatureLists = _given(feature_lists, FeatureLists)
