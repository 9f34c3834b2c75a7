"""The operations of `stoker.nn` as Keras layers, for the JAX and TensorFlow backends."""

from stoker.layers._dropout import Dropout
from stoker.layers._embedding import Embedding, HostEmbedding
from stoker.layers._norms import GroupNormalization, InstanceNormalization, LayerNormalization
from stoker.layers._recurrent import GRU, LSTM
from stoker.layers._replicas import AssumeEqualAcrossReplicas

__all__ = [
    "GRU",
    "LSTM",
    "AssumeEqualAcrossReplicas",
    "Dropout",
    "Embedding",
    "GroupNormalization",
    "HostEmbedding",
    "InstanceNormalization",
    "LayerNormalization",
]
