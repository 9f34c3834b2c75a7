"""Teaches Keras to take a Dataset, now if it is loaded and otherwise when it loads.

Keras picks an adapter by the type of its input, in one function, and has no registry. This module
wraps that function. It imports nothing of Keras itself.
"""

import functools
import importlib.machinery
import sys
import types
from collections.abc import Sequence
from typing import Any

from stoker.data._dataset import Dataset

_ADAPTERS = "keras.src.trainers.data_adapters"


def _teach(adapters: Any) -> None:
    choose = adapters.get_data_adapter

    @functools.wraps(choose)
    def get_data_adapter(x: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(x, Dataset):
            return choose(x, *args, **kwargs)
        from stoker.data._keras_adapter import DatasetAdapter

        return DatasetAdapter(x, *args, **kwargs)

    adapters.get_data_adapter = get_data_adapter


class _Finder:
    """Lets the other finders find Keras's adapters, and steps in once these have loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != _ADAPTERS:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: types.ModuleType) -> None:
        self._loader.exec_module(module)
        _teach(module)


def install() -> None:
    if _ADAPTERS in sys.modules:
        _teach(sys.modules[_ADAPTERS])
    else:
        sys.meta_path.insert(0, _Finder())
