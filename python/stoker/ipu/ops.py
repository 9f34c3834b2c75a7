"""The modules of operations, which the IPU also keeps under `ipu.ops`."""

from typing import Any

from stoker import ipu

__path__: list[str] = []  # see _aliases.py


def __dir__() -> list[str]:
    return [name for name in dir(ipu) if name.endswith(("_ops", "_op"))]


def __getattr__(name: str) -> Any:
    if name not in __dir__():
        raise AttributeError(f"module 'stoker.ipu.ops' has no attribute {name!r}")
    return getattr(ipu, name)
