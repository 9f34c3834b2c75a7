"""The CTC losses, under the IPU's names."""

import warnings
from typing import Any

import jax

from stoker.nn import ctc_loss as ctc_loss_v2
from stoker.nn import ctc_loss_with_log_probs

__all__ = ["ctc_loss", "ctc_loss_v2", "ctc_loss_with_log_probs", "ctc_loss_with_logits"]


def ctc_loss(*args: Any, **kwargs: Any) -> jax.Array:
    warnings.warn("ctc_loss is now ctc_loss_with_log_probs", DeprecationWarning, stacklevel=2)
    return ctc_loss_with_log_probs(*args, **kwargs)


def ctc_loss_with_logits(*args: Any, **kwargs: Any) -> jax.Array:
    warnings.warn("ctc_loss_with_logits is now ctc_loss_v2", DeprecationWarning, stacklevel=2)
    return ctc_loss_v2(*args, **kwargs)
