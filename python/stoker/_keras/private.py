"""Every private name of Keras that Stoker uses, for checking against a new release of Keras."""

import importlib
from typing import Any

# Modules that hook.py patches as they load.
ADAPTERS = "keras.src.trainers.data_adapters"
BATCH_NORM = "keras.src.layers.normalization.batch_normalization"
GLOBAL_STATE = "keras.src.backend.common.global_state"
JAX_TRAINER = "keras.src.backend.jax.trainer"
MODEL = "keras.src.models.model"

# What `private.NAME` gives, by module. Each is imported when it is first needed.
_NAMES = {
    ADAPTERS: "data_adapter_utils",
    f"{ADAPTERS}.data_adapter": "DataAdapter",
    "keras.src.backend": "config",
    "keras.src.backend.common.masking": "get_keras_mask set_keras_mask",
    "keras.src.distribution.distribution_lib": "distribution",
}
HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

# Attributes of Keras's objects. Only this package reads or replaces them.
ATTRIBUTES = {
    "BatchNormalization": "_moments _reduction_axes",
    "Distribution": "_is_multi_process",
    "JAXEpochIterator": "_get_iterator _num_batches",
    "Layer": "_call_has_training_arg _flatten_layers _layers _losses_override",
    "Model": "_compute_loss _jax_state _make_function _update_metrics_variables",
}


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(HOMES[name]), name)


def takes_training(layer: Any) -> bool:
    return bool(layer._call_has_training_arg)


def layers_with_input(sequential: Any) -> list[Any]:
    return list(sequential._layers)


def total_loss(model: Any, y: Any, predicted: Any, weights: Any, training: bool, added: Any) -> Any:
    """The compiled loss, plus `added` in place of the layers' own losses."""
    model._losses_override = [added]
    try:
        return model._compute_loss(None, y, predicted, weights, training)
    finally:
        model._losses_override = []


def update_metrics(model: Any, *args: Any) -> Any:
    return model._update_metrics_variables(*args)
