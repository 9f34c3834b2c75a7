"""The types behind `stoker.dtypes`, which adds functions that need `stoker.ops`."""

from __future__ import annotations

import builtins
import functools
import importlib
import types
from typing import Any

import numpy as np

# TensorFlow's numbers for the types.
_ENUMS = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7,
    "complex64": 8, "int64": 9, "bool": 10, "qint8": 11, "quint8": 12, "qint32": 13,
    "bfloat16": 14, "qint16": 15, "quint16": 16, "uint16": 17, "complex128": 18, "float16": 19,
    "resource": 20, "variant": 21, "uint32": 22, "uint64": 23,
}  # fmt: skip


def _ml_dtypes() -> Any:
    try:
        return importlib.import_module("ml_dtypes")
    except ImportError:
        raise ImportError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None


class DType:
    """An element type. NumPy accepts one as a dtype."""

    def __init__(self, name: str, code: int | None) -> None:
        """`code` is of stk_dtype. A type without one is only a name: no dataset can hold it."""
        self.name, self._held_as = name, code
        if code is None:
            self._kind = "V"
        else:  # NumPy's letter
            self._kind = "f" if name == "bfloat16" else self.dtype.kind

    @functools.cached_property
    def _code(self) -> int:
        if self._held_as is None:
            raise TypeError(f"a dataset cannot hold values of type {self.name}")
        return self._held_as

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        if self._code == _BFLOAT16:
            _ml_dtypes()
        return np.dtype(object if self.name == "string" else self.name)

    @property
    def as_numpy_dtype(self) -> Any:
        return self.dtype.type

    @property
    def as_datatype_enum(self) -> int:
        return _ENUMS[self.name]

    @property
    def base_dtype(self) -> DType:
        return self

    @property
    def real_dtype(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_floating(self) -> builtins.bool:
        return self._kind == "f"

    @property
    def is_integer(self) -> builtins.bool:
        return self._kind in "iu"

    @property
    def is_unsigned(self) -> builtins.bool:
        return self._kind == "u"

    @property
    def is_complex(self) -> builtins.bool:
        return self._kind == "c"

    @property
    def is_bool(self) -> builtins.bool:
        return self._kind == "b"

    @property
    def is_quantized(self) -> builtins.bool:
        return self in QUANTIZED_DTYPES

    @property
    def is_numeric(self) -> builtins.bool:
        return self._kind in "iufc" or self.is_quantized

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self not in (resource, variant)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def _range(self) -> Any:
        if self._kind not in "iuf":
            raise TypeError(f"{self.name} has no least or greatest value")
        if self.is_integer:
            return np.iinfo(self.dtype)
        return (_ml_dtypes() if self is bfloat16 else np).finfo(self.dtype)

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities."""
        return (0, self.max if self.is_integer else 1)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> Any:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return self.name


_BFLOAT16 = 10

bool = DType("bool", 0)
int8 = DType("int8", 1)
int16 = DType("int16", 2)
int32 = DType("int32", 3)
int64 = DType("int64", 4)
uint8 = DType("uint8", 5)
uint16 = DType("uint16", 6)
uint32 = DType("uint32", 7)
uint64 = DType("uint64", 8)
float16 = half = DType("float16", 9)
bfloat16 = DType("bfloat16", _BFLOAT16)
float32 = DType("float32", 11)
float64 = double = DType("float64", 12)
complex64 = DType("complex64", 13)
complex128 = DType("complex128", 14)
string = DType("string", 15)

qint8 = DType("qint8", None)
qint16 = DType("qint16", None)
qint32 = DType("qint32", None)
quint8 = DType("quint8", None)
quint16 = DType("quint16", None)
resource = DType("resource", None)
variant = DType("variant", None)
QUANTIZED_DTYPES = frozenset({qint8, qint16, qint32, quint8, quint16})

_EXPERIMENTAL = (
    "float4_e2m1fn", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "int2", "int4", "uint2", "uint4",
)  # fmt: skip
experimental = types.SimpleNamespace(**{name: DType(name, None) for name in _EXPERIMENTAL})

_BY_NAME = {
    name: value
    for name, value in {**globals(), **vars(experimental), "float": float32}.items()
    if isinstance(value, DType)
}
_BY_NUMPY = {value.dtype: value for value in _BY_NAME.values() if value._kind in "biucO"}


def as_dtype(value: Any) -> DType:
    """The DType for a DType, a NumPy or TensorFlow type, or a type's name or number."""
    if isinstance(value, DType):
        return value
    if value is float:
        return float32
    if isinstance(value, np.dtype) and value in _BY_NUMPY:
        return _BY_NUMPY[value]
    name = getattr(value, "name", value)
    if type(value) is int:
        name = next((name for name, number in _ENUMS.items() if number == value), None)
    elif not (isinstance(name, str) and name in _BY_NAME) and value is not None:
        dtype = np.dtype(value)
        name = "string" if dtype.kind in "OSU" else dtype.name
    if name not in _BY_NAME:
        raise TypeError(f"a dataset cannot hold values of type {value!r}")
    return _BY_NAME[name]
