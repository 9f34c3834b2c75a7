"""What `stoker.tf` and both halves of its `compat` share."""

from typing import NoReturn

from stoker import data, dtypes, errors, image, io, train
from stoker import ops as ops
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
from stoker.tf import config, distribute, experimental, raw_ops

__all__ = [
    "DType",
    "as_dtype",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "config",
    "data",
    "distribute",
    "double",
    "dtypes",
    "errors",
    "experimental",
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
    "raw_ops",
    "string",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
__all__ += ops.__all__


_STATE = "an element depends only on its input and seeds; Dataset.scan carries a state"
_MODELS = "it holds TensorFlow's input pipeline alone; import TensorFlow too, under another name"
_ADVICE = {
    "keras": "write `import keras`",
    "Variable": _STATE,
    **dict.fromkeys(("GradientTape", "Graph", "device", "saved_model", "summary"), _MODELS),
}


def missing(name: str) -> NoReturn:
    advice = "it holds TensorFlow's input pipeline alone; in a map, numpy_function can stand in"
    raise AttributeError(f"stoker.tf has no {name!r}: {_ADVICE.get(name, advice)}")
