"""Activations and the CTC losses, under the IPU's names."""

import warnings
from typing import Any

import jax

from stoker._device.foreign import also_tensorflow
from stoker.nn import ctc_loss as ctc_loss_v2
from stoker.nn import ctc_loss_with_log_probs

__all__ = [
    "ctc_loss",
    "ctc_loss_v2",
    "ctc_loss_with_log_probs",
    "ctc_loss_with_logits",
    "gelu",
    "hard_sigmoid",
    "softmax",
    "swish",
]


@also_tensorflow
def gelu(x: Any, approximate: bool = True, name: str | None = None) -> jax.Array:
    with jax.named_scope(name or "gelu"):
        return jax.nn.gelu(x, approximate)


@also_tensorflow
def hard_sigmoid(x: Any, name: str | None = None) -> jax.Array:
    """With the slope that Keras 2's had."""
    with jax.named_scope(name or "hard_sigmoid"):
        return jax.numpy.clip(0.2 * x + 0.5, 0, 1)


@also_tensorflow
def softmax(x: Any, stable: bool = False, name: str | None = None) -> jax.Array:
    """It is stable either way."""
    with jax.named_scope(name or "softmax"):
        return jax.nn.softmax(x)


@also_tensorflow
def swish(x: Any, name: str | None = None) -> jax.Array:
    with jax.named_scope(name or "swish"):
        return jax.nn.silu(x)


def ctc_loss(*args: Any, **kwargs: Any) -> jax.Array:
    warnings.warn("ctc_loss is now ctc_loss_with_log_probs", DeprecationWarning, stacklevel=2)
    return ctc_loss_with_log_probs(*args, **kwargs)


def ctc_loss_with_logits(*args: Any, **kwargs: Any) -> jax.Array:
    warnings.warn("ctc_loss_with_logits is now ctc_loss_v2", DeprecationWarning, stacklevel=2)
    return ctc_loss_v2(*args, **kwargs)
