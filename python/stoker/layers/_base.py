"""What the layers share."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import keras

from stoker._device.foreign import also_tensorflow

_Class = TypeVar("_Class", bound=type)


def saveable(cls: _Class) -> _Class:
    """Saved models name the layer as PACKAGE>CLASS."""
    package = "stoker.ipu" if cls.__module__.startswith("stoker.ipu") else "stoker"
    keras.saving.register_keras_serializable(package)(cls)
    return cls


class Layer(keras.layers.Layer):  # type: ignore[misc]
    """A layer that keeps each argument of its constructor in the attribute of that name."""

    def __init__(self, **kwargs: Any) -> None:
        if (backend := keras.config.backend()) not in ("jax", "tensorflow"):
            raise RuntimeError(
                f"Stoker's layers need the jax or tensorflow backend, not {backend}: set "
                "KERAS_BACKEND=jax before importing Keras"
            )
        super().__init__(**kwargs)

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().get_config()
        for cls in type(self).__mro__:
            ours = "__init__" in vars(cls) and cls.__module__.startswith("stoker.")
            for name in inspect.signature(vars(cls)["__init__"]).parameters if ours else ():
                if hasattr(self, name):
                    value = getattr(self, name)
                    is_initializer = name.endswith("initializer")
                    config[name] = keras.initializers.serialize(value) if is_initializer else value
        return config

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def compute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a function of JAX's arrays with the backend's tensors."""
    if keras.config.backend() == "jax":
        return function(*args, **kwargs)
    tf = sys.modules["tensorflow"]
    if not tf.executing_eagerly():
        return also_tensorflow(function)(*args, **kwargs)
    from stoker._tensorflow import door

    return door.call_eagerly(function, args, kwargs)


def value_of(weight: Any) -> Any:
    """As a tensor of the backend, in the layer's compute type."""
    return None if weight is None else keras.ops.convert_to_tensor(weight)
