"""Makes Keras take a Dataset, now if it is loaded and otherwise when it loads.

Keras picks an adapter by the type of its input, in one function, and has no registry. This module
wraps that function, has the JAX trainer extended, and follows keras.utils.set_random_seed.
It imports nothing of Keras itself.
"""

import contextlib
import functools
import logging
import sys
from typing import Any, NoReturn

from stoker import _imports, _seeds
from stoker._keras import guard, preprocessing, private
from stoker.ops._tracing import live

_SEED = "global_random_seed"


def _refuse_other_backends() -> None:
    """Inside a strategy's scope, a model must not run elsewhere unnoticed."""
    running = sys.modules.get("stoker._device.running")
    backend = sys.modules["keras"].config.backend()
    if (
        running is not None
        and running.scope.get() is not None
        and backend not in guard.served_backends
    ):
        raise RuntimeError(
            f"Keras uses the {backend} backend, which does not run on the stoker device: make the "
            "Strategy before importing Keras, or set KERAS_BACKEND=jax"
        )


def _patch_adapters(adapters: Any) -> None:
    choose = adapters.get_data_adapter

    @functools.wraps(choose)
    def get_data_adapter(x: Any, *args: Any, **kwargs: Any) -> Any:
        from stoker.data import Dataset

        _refuse_other_backends()
        if not isinstance(x, Dataset):
            return choose(x, *args, **kwargs)
        from stoker._keras.adapter import DatasetAdapter

        return DatasetAdapter(x, *args, **kwargs)

    adapters.get_data_adapter = get_data_adapter


def _patch_trainer(module: Any) -> None:
    """With a JAX or a Keras that is too different, datasets still work through the adapter."""
    try:
        from stoker._keras import trainer

        trainer.patch(module)
    except (ImportError, AttributeError) as error:
        logging.getLogger("stoker").warning("Keras cannot use infeed queues: %s", error)


def _patch_batch_norm(module: Any) -> None:
    try:
        if private.config.backend() == "jax":
            from stoker._keras import replicated

            replicated.patch_batch_norm(module)
    except (ImportError, AttributeError) as error:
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


@functools.cache
def _refusing_scope(keras: Any) -> Any:
    """Keras asks the current scope whenever a variable is read or assigned."""

    def used(self: Any, variable: Any) -> NoReturn:
        live.refuse("a Keras variable")

    return type("Scope", (keras.StatelessScope,), {"get_current_value": used, "add_update": used})


def _refusing_variables() -> contextlib.AbstractContextManager[Any]:
    keras = sys.modules.get("keras")
    if not hasattr(keras, "StatelessScope"):
        return contextlib.nullcontext()
    return _refusing_scope(keras)(initialize_variables=False)  # type: ignore[no-any-return]


_PATCHES = {
    "keras.layers": preprocessing.patch,
    private.GLOBAL_STATE: _follow_seed,
    private.MODEL: guard.patch,
    private.BATCH_NORM: _patch_batch_norm,
    private.ADAPTERS: _patch_adapters,
    private.JAX_TRAINER: _patch_trainer,
}


def install() -> None:
    """A second call does nothing."""
    if _refusing_variables in live.guards:
        return
    live.guards.append(_refusing_variables)
    for name, patch in _PATCHES.items():
        _imports.when_loaded(name, patch)
