"""The activations of tf.nn."""

from stoker.ops.math import l2_normalize, relu, sigmoid, softmax, softplus, tanh, top_k

__all__ = ["l2_normalize", "relu", "sigmoid", "softmax", "softplus", "tanh", "top_k"]
