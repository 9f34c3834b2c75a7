"""Teaches Keras to take a Dataset, now if it is loaded and otherwise when it loads.

Keras picks an adapter by the type of its input, in one function, and has no registry. This module
wraps that function, has the JAX trainer extended, and follows keras.utils.set_random_seed.
It imports nothing of Keras itself.
"""

import functools
import importlib.machinery
import logging
import sys
import types
from collections.abc import Sequence
from typing import Any

from stoker import _seeds
from stoker._keras import guard
from stoker.data._dataset import Dataset

_SEED = "global_random_seed"


def _refuse_other_backends() -> None:
    """Inside a strategy's scope, a model must not run elsewhere unnoticed."""
    running = sys.modules.get("stoker._device.running")
    backend = sys.modules["keras"].config.backend()
    if running is not None and running.scope.get() is not None and backend != "jax":
        raise RuntimeError(
            f"Keras uses the {backend} backend, which does not run on the stoker device: make the "
            "Strategy before importing Keras, or set KERAS_BACKEND=jax"
        )


def _teach_adapters(adapters: Any) -> None:
    choose = adapters.get_data_adapter

    @functools.wraps(choose)
    def get_data_adapter(x: Any, *args: Any, **kwargs: Any) -> Any:
        _refuse_other_backends()
        if not isinstance(x, Dataset):
            return choose(x, *args, **kwargs)
        from stoker._keras.adapter import DatasetAdapter

        return DatasetAdapter(x, *args, **kwargs)

    adapters.get_data_adapter = get_data_adapter


def _teach_trainer(module: Any) -> None:
    """With a JAX or a Keras that is too different, datasets still work through the adapter."""
    try:
        from stoker._keras import trainer

        trainer.teach(module)
    except (ImportError, AttributeError) as error:
        logging.getLogger("stoker").warning("Keras cannot use infeed queues: %s", error)


def _teach_batch_norm(module: Any) -> None:
    try:
        if sys.modules["keras.src.backend.config"].backend() == "jax":
            from stoker._keras import replicated

            replicated.teach_batch_norm(module)
    except (ImportError, AttributeError, KeyError) as error:
        logging.getLogger("stoker").warning("Keras cannot pool batch norms: %s", error)


def _follow_seed(state: Any) -> None:
    store = state.set_global_attribute

    @functools.wraps(store)
    def set_global_attribute(name: str, value: Any) -> None:
        store(name, value)
        if name == _SEED:
            _seeds.set_seed(value)

    state.set_global_attribute = set_global_attribute
    if not _seeds.is_set():
        _seeds.set_seed(state.get_global_attribute(_SEED))


_LESSONS = {
    "keras.src.backend.common.global_state": _follow_seed,
    "keras.src.models.model": guard.teach,
    "keras.src.layers.normalization.batch_normalization": _teach_batch_norm,
    "keras.src.trainers.data_adapters": _teach_adapters,
    "keras.src.backend.jax.trainer": _teach_trainer,
}


class _Finder:
    """Lets the other finders find those modules, and steps in once each has loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _LESSONS:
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
        _LESSONS[module.__name__](module)


def install() -> None:
    loaded = _LESSONS.keys() & sys.modules.keys()
    for name in loaded:
        _LESSONS[name](sys.modules[name])
    if len(loaded) < len(_LESSONS):
        sys.meta_path.insert(0, _Finder())
