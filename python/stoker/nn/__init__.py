"""Operations for models, as functions of JAX arrays. See docs/operations-and-layers.md."""

from stoker.nn._ctc import ctc_loss, ctc_loss_with_log_probs
from stoker.nn._dropout import dropout
from stoker.nn._embedding import embedding_lookup
from stoker.nn._host_embedding import HostEmbedding
from stoker.nn._norms import group_norm, instance_norm, layer_norm
from stoker.nn._outlining import outlined_function
from stoker.nn._recurrent import gru, lstm

__all__ = [
    "HostEmbedding",
    "ctc_loss",
    "ctc_loss_with_log_probs",
    "dropout",
    "embedding_lookup",
    "group_norm",
    "gru",
    "instance_norm",
    "layer_norm",
    "lstm",
    "outlined_function",
]
