"""The IPU has some modules both in `ipu` and in a package below it. Both names give one module."""

import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

_PACKAGES = ("stoker.ipu.ops", "stoker.ipu.optimizers")


class Finder:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        package, _dot, module = name.rpartition(".")
        if package not in _PACKAGES or module not in dir(sys.modules[package]):
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, alias: ModuleType) -> None:
        module = alias.__name__.rpartition(".")[2]
        sys.modules[alias.__name__] = importlib.import_module(f"stoker.ipu.{module}")
