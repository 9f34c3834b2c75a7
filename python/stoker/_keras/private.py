"""Every private name of Keras that Stoker uses, for checking against a new release of Keras."""

import importlib
from typing import Any

# Modules that hook.py patches as they load.
ADAPTERS = "keras.src.trainers.data_adapters"
BATCH_NORM = "keras.src.layers.normalization.batch_normalization"
GLOBAL_STATE = "keras.src.backend.common.global_state"
JAX_TRAINER = "keras.src.backend.jax.trainer"
MODEL = "keras.src.models.model"
TENSORFLOW_TRAINER = "keras.src.backend.tensorflow.trainer"
TF_KERAS = "keras._tf_keras.keras"

# What `private.NAME` gives, by module. Each is imported when it is first needed.
_NAMES = {
    ADAPTERS: "data_adapter_utils",
    f"{ADAPTERS}.data_adapter": "DataAdapter",
    "keras.src.backend": "config",
    "keras.src.backend.common.masking": "get_keras_mask set_keras_mask",
    "keras.src.distribution.distribution_lib": "distribution",
    "keras.src.layers.preprocessing.data_layer": "DataLayer",
    "keras.src.models.sequential": "Sequential",
    "keras.src.ops.node": "Node",
    "keras.src.utils.backend_utils": "DynamicBackend",
}
HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

# Attributes of Keras's objects. Only this package reads or replaces them.
ATTRIBUTES = {
    "BatchNormalization": "_moments _reduction_axes",
    "DataLayer": "_get_seed_generator _random_crop",
    "Distribution": "_is_multi_process",
    "Function": "_inputs_struct _nodes_by_depth _outputs_struct",
    "JAXEpochIterator": "_get_iterator _num_batches",
    "Layer": "_build_shapes_dict _call_has_training_arg _flatten_layers _layers _losses_override",
    "Model": "_compile_loss _compute_loss _jax_state _loss_tracker _make_function "
    "_update_metrics_variables",
    "Operation": "_inbound_nodes",
    "Optimizer": "_trainable_variables",
}


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(HOMES[name]), name)


def takes_training(layer: Any) -> bool:
    return bool(layer._call_has_training_arg)


def built_shape(layer: Any) -> Any:
    """That of its first argument, or None."""
    return next(iter((layer._build_shapes_dict or {}).values()), None)


def layers_with_input(sequential: Any) -> list[Any]:
    return list(sequential._layers)


def total_loss(model: Any, y: Any, predicted: Any, weights: Any, training: bool, added: Any) -> Any:
    """The compiled loss, plus `added` in place of the layers' own losses."""
    model._losses_override = [added]
    try:
        return model._compute_loss(None, y, predicted, weights, training)
    finally:
        model._losses_override = []


def track_loss(model: Any, loss: Any, examples: int) -> None:
    model._loss_tracker.update_state(loss, sample_weight=examples)


def metrics_of_losses(model: Any) -> list[Any]:
    """Those of a model with several outputs, which its loss updates."""
    return list(getattr(model._compile_loss, "metrics", ()))


def changing_weights(model: Any) -> list[Any]:
    """The weights without gradients of the layers that are not frozen."""
    layers = list(model._flatten_layers())
    frozen = {id(v) for layer in layers if not layer.trainable for v in layer.weights}
    return [v for v in model.non_trainable_weights if id(v) not in frozen]


def variables_of_optimizer(optimizer: Any) -> list[Any]:
    return list(optimizer._trainable_variables)


def calls_of(operation: Any) -> list[Any]:
    return list(operation._inbound_nodes)


def nodes_of(function: Any) -> list[Any]:
    """In the order in which they run, without the inputs."""
    by_depth = function._nodes_by_depth
    nodes = (node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth])
    return [node for node in nodes if node.operation and not node.is_input]


def structures_of(function: Any) -> tuple[Any, Any]:
    """The inputs and the outputs, in the nests in which they were given."""
    return function._inputs_struct, function._outputs_struct


def update_metrics(model: Any, *args: Any) -> Any:
    return model._update_metrics_variables(*args)
