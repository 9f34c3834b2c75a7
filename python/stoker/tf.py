"""The input engine under TensorFlow's paths: `import stoker.tf as tf`."""

from typing import NoReturn

from stoker import data, dtypes, errors, image, io, ops, train
from stoker.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from stoker.ops import *  # noqa: F403

__all__ = [
    "DType",
    "as_dtype",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "data",
    "double",
    "dtypes",
    "errors",
    "float16",
    "float32",
    "float64",
    "half",
    "image",
    "int8",
    "int16",
    "int32",
    "int64",
    "io",
    "string",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
__all__ += ops.__all__


def __getattr__(name: str) -> NoReturn:
    if name == "keras":
        raise AttributeError("stoker.tf has no 'keras': write `import keras`")
    raise AttributeError(
        f"stoker.tf has no {name!r}: it holds TensorFlow's input pipeline alone. Other code can "
        "run inside a map function through numpy_function"
    )
