"""The IPU's op-level recurrent classes, which are time-major and always return their state."""

from typing import Any, NamedTuple

from stoker.ipu import layers
from stoker.layers._base import Layer

__all__ = ["LSTMStateTuple", "PopnnGRU", "PopnnLSTM"]


class LSTMStateTuple(NamedTuple):
    c: Any
    h: Any


def _make(cls: type, units: int, weights_initializer: Any, options: dict[str, Any]) -> Layer:
    if weights_initializer is not None:
        options["kernel_initializer"] = options["recurrent_initializer"] = weights_initializer
    layer: Layer = cls(units, time_major=True, return_sequences=True, return_state=True, **options)
    return layer


class PopnnLSTM:
    """`layer` is the Keras layer that holds the weights, and takes the other options."""

    def __init__(self, num_units: int, *, weights_initializer: Any = None, **options: Any) -> None:
        options.setdefault("unit_forget_bias", False)
        self.layer = _make(layers.PopnnLSTM, num_units, weights_initializer, options)

    def __call__(
        self, inputs: Any, initial_state: LSTMStateTuple | None = None, training: bool = True
    ) -> tuple[Any, LSTMStateTuple]:
        if not isinstance(initial_state, LSTMStateTuple | None):
            raise TypeError("initial_state must be an LSTMStateTuple")
        state = None if initial_state is None else [initial_state.h, initial_state.c]
        outputs, h, c = self.layer(inputs, initial_state=state, training=training)
        return outputs, LSTMStateTuple(c, h)


class PopnnGRU:
    """As `PopnnLSTM`."""

    def __init__(self, num_units: int, *, weights_initializer: Any = None, **options: Any) -> None:
        options.setdefault("reset_after", False)
        self.layer = _make(layers.PopnnGRU, num_units, weights_initializer, options)

    def __call__(
        self, inputs: Any, initial_state: Any = None, training: bool = True
    ) -> tuple[Any, Any]:
        outputs, state = self.layer(inputs, initial_state=initial_state, training=training)
        return outputs, state
