"""The modules of operations, which the IPU also keeps under `ipu.ops`."""

from typing import Any

from stoker import ipu
from stoker.ipu import _aliases

__path__: list[str] = []  # see _aliases.py


def __dir__() -> list[str]:
    return [name for name in dir(ipu) if name.endswith(("_ops", "_op"))]


def __getattr__(name: str) -> Any:
    if name not in __dir__():
        _aliases.refuse(__name__, name)
    return getattr(ipu, name)
