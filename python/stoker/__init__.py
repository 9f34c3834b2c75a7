"""Stoker: a TFRecord input engine and an XLA device for the CPU."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stoker.config import Config as Config
    from stoker.config import configure as configure
    from stoker.config import devices as devices
    from stoker.config import seed_rounding as seed_rounding

_SUBMODULES = ("config", "data", "dtypes", "errors", "io", "ipu", "ops", "tf")

# Each name, and the module that defines it.
_NAMES = {
    "Config": "config",
    "configure": "config",
    "devices": "config",
    "seed_rounding": "config",
}


def __getattr__(name: str) -> Any:
    """`import stoker` loads nothing; `stoker.data` and the rest load at first use."""
    if name in _NAMES:
        return getattr(importlib.import_module(f"stoker.{_NAMES[name]}"), name)
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    return importlib.import_module(f"stoker.{name}")


def __dir__() -> list[str]:
    return [*_SUBMODULES, *_NAMES]
