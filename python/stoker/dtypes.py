"""The element types of a dataset. NumPy's types and their names are accepted wherever these are."""

import builtins
from typing import Any

import numpy as np

__all__ = [
    "DType",
    "as_dtype",
    "bool",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]


class DType:
    """An element type. NumPy accepts one as a dtype."""

    def __init__(self, name: str, code: int) -> None:
        self.name = name
        self.dtype = np.dtype(object if name == "string" else name)
        self._code = code  # of stk_dtype

    @property
    def as_numpy_dtype(self) -> Any:
        return self.dtype.type

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_floating(self) -> builtins.bool:
        return self.dtype.kind == "f"

    @property
    def is_integer(self) -> builtins.bool:
        return self.dtype.kind in "iu"

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.dtype.kind == "u"

    @property
    def is_complex(self) -> builtins.bool:
        return self.dtype.kind == "c"

    @property
    def is_bool(self) -> builtins.bool:
        return self.dtype.kind == "b"

    @property
    def min(self) -> Any:
        return np.finfo(self.name).min if self.is_floating else np.iinfo(self.name).min

    @property
    def max(self) -> Any:
        return np.finfo(self.name).max if self.is_floating else np.iinfo(self.name).max

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.name


bool = DType("bool", 0)
int8 = DType("int8", 1)
int16 = DType("int16", 2)
int32 = DType("int32", 3)
int64 = DType("int64", 4)
uint8 = DType("uint8", 5)
uint16 = DType("uint16", 6)
uint32 = DType("uint32", 7)
uint64 = DType("uint64", 8)
float16 = DType("float16", 9)
float32 = DType("float32", 11)
float64 = DType("float64", 12)
complex64 = DType("complex64", 13)
complex128 = DType("complex128", 14)
string = DType("string", 15)

_BY_NAME = {value.name: value for value in list(globals().values()) if isinstance(value, DType)}


def as_dtype(value: Any) -> DType:
    """The DType for a DType, a NumPy or TensorFlow type, or a type's name."""
    if value is float or (isinstance(value, str) and value == "float"):
        return float32
    name = getattr(value, "name", value)
    if not (isinstance(name, str) and name in _BY_NAME) and value is not None:
        dtype = np.dtype(value)
        name = "string" if dtype.kind in "OSU" else dtype.name
    if name not in _BY_NAME:
        raise TypeError(f"a dataset cannot hold values of type {value!r}")
    return _BY_NAME[name]
