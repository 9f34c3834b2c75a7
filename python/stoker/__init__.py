"""Stoker: a TFRecord input engine and an XLA device for the CPU."""

import importlib
from typing import Any

_SUBMODULES = ("data", "dtypes", "errors", "io", "ops", "tf")


def __getattr__(name: str) -> Any:
    """`import stoker` loads nothing; `stoker.data` and the rest load at first use."""
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    return importlib.import_module(f"stoker.{name}")
