"""What input pipelines use of tf.nn."""

from typing import Any

from stoker.ops._functions.products import conv2d, depthwise_conv2d
from stoker.ops._functions.slicing import gather
from stoker.ops._tracing.values import operation
from stoker.ops.math import l2_normalize, log_softmax, relu, sigmoid, softmax, softplus, tanh, top_k

__all__ = [
    "conv2d",
    "depthwise_conv2d",
    "embedding_lookup",
    "l2_normalize",
    "log_softmax",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
    "top_k",
]


@operation
def embedding_lookup(params: Any, ids: Any) -> Any:
    if isinstance(params, list | tuple):
        raise TypeError("embedding_lookup takes one tensor, not a list of shards")
    return gather(params, ids)
