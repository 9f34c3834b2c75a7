"""The Keras layers, with the IPU's names, arguments and defaults."""

from typing import Any

import keras
import numpy as np
from keras.layers import LayerNormalization

from stoker import layers
from stoker.ipu._config.names import without_effect
from stoker.ipu.embedding_ops import _check_serialization
from stoker.layers import (
    AssumeEqualAcrossReplicas,
    Dropout,
    InstanceNormalization,
)
from stoker.layers._base import saveable
from stoker.pipelining._keras import RecomputationCheckpoint

__all__ = [
    "GRU",
    "LSTM",
    "AssumeEqualAcrossReplicas",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "GroupNormalization",
    "InstanceNorm",
    "InstanceNormalization",
    "LayerNorm",
    "LayerNormalization",
    "PopnnGRU",
    "PopnnLSTM",
    "RecomputationCheckpoint",
    "SerialDense",
]

# Arguments of the recurrent layers, and the one value that each may have.
_FIXED = {
    "activation": "tanh",
    "recurrent_activation": "sigmoid",
    "partials_dtype": np.dtype(np.float32),
    "recurrent_dropout": 0,
    "go_backwards": False,
    "unroll": False,
    "implementation": 1,
    **dict.fromkeys(f"{x}_regularizer" for x in ("kernel", "recurrent", "bias", "activity")),
    **dict.fromkeys(f"{x}_constraint" for x in ("kernel", "recurrent", "bias")),
}


def _supported(arguments: dict[str, Any]) -> dict[str, Any]:
    for name, value in _FIXED.items():
        if value != arguments.pop(name, value):
            raise ValueError(f"this layer supports only {name}={value}")
    return arguments


@saveable
class PopnnLSTM(layers.LSTM):
    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **_supported(kwargs))


@saveable
class PopnnGRU(layers.GRU):
    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **_supported(kwargs))


@saveable
class GroupNormalization(layers.GroupNormalization):
    strided_channel_grouping = True


@saveable
class Embedding(layers.Embedding):
    def __init__(
        self, input_dim: int, *args: Any, serialization_factor: int = 1, **kwargs: Any
    ) -> None:
        kwargs.pop("input_length", None)  # which the inputs show
        _check_serialization(serialization_factor, input_dim)
        super().__init__(input_dim, *args, **kwargs)


def SerialDense(
    units: int, serialization_factor: int, serialization_dimension: str, *args: Any, **kwargs: Any
) -> Any:
    """Keras's Dense: the compiler chooses its own blocks."""
    without_effect(serialization_factor=(serialization_factor, 1))
    return keras.layers.Dense(units, *args, **kwargs)


LSTM, GRU = PopnnLSTM, PopnnGRU
GroupNorm, InstanceNorm, LayerNorm = GroupNormalization, InstanceNormalization, LayerNormalization
