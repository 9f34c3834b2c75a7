"""Connectionist temporal classification (Graves et al., 2006), by the forward recursion."""

from typing import Any

import jax
import jax.numpy as jnp

from stoker._device.foreign import also_tensorflow
from stoker.nn._embedding import as_indices

# Stands for log(0), whose gradients would be NaN.
_IMPOSSIBLE = -1e30


def _shift(paths: jax.Array, by: int) -> jax.Array:
    return jax.lax.pad(paths, jnp.asarray(_IMPOSSIBLE, paths.dtype), [(0, 0, 0), (by, -by, 0)])


def _log_sum(*terms: jax.Array) -> jax.Array:
    largest = terms[0]
    for term in terms[1:]:
        largest = jnp.maximum(largest, term)
    largest = jax.lax.stop_gradient(largest)
    return largest + jnp.log(sum(jnp.exp(term - largest) for term in terms))


def _log_likelihood(
    labels: jax.Array, log_probs: jax.Array, label_length: jax.Array, frames: jax.Array, blank: int
) -> jax.Array:
    """The states are the labels with a blank around each. A path ends in the last label or
    in the blank after it."""
    batch, longest = labels.shape
    states = jnp.full((batch, 2 * longest + 1), blank, labels.dtype).at[:, 1::2].set(labels)
    two_back = jax.lax.pad(states, jnp.asarray(blank, states.dtype), [(0, 0, 0), (2, -2, 0)])
    may_skip = (states != blank) & (states != two_back)
    emitted = jnp.take_along_axis(log_probs, states[None], axis=2, mode="clip")
    active = jnp.arange(len(log_probs))[:, None, None] < frames[:, None]
    emitted = jnp.where(active, jnp.maximum(emitted, _IMPOSSIBLE), 0)

    def advance(paths: jax.Array, frame: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        skipping = jnp.where(may_skip, _shift(paths, 2), _IMPOSSIBLE)
        reached = _log_sum(paths, _shift(paths, 1), skipping) + frame[0]
        return jnp.where(frame[1], reached, paths), None

    start = jnp.full(states.shape, _IMPOSSIBLE, log_probs.dtype).at[:, 0].set(0)
    paths, _ = jax.lax.scan(advance, start, (emitted, active))
    ends = _log_sum(paths, _shift(paths, 1))
    return jnp.take_along_axis(ends, 2 * label_length[:, None], axis=1, mode="clip")[:, 0]


def _loss(
    labels: Any,
    data: Any,
    lengths: tuple[Any, Any],
    blank: int,
    out_dtype: Any,
    *,
    normalise: bool,
) -> jax.Array:
    data = jnp.asarray(data)
    labels, label_length, frames = (as_indices(x).astype(jnp.int32) for x in (labels, *lengths))
    batch = data.shape[1:2]
    fits = labels.shape[:1] == label_length.shape == frames.shape == batch
    if data.ndim != 3 or labels.ndim != 2 or not fits:
        raise ValueError(
            "CTC takes labels [batch, length], scores [time, batch, classes] and lengths [batch], "
            f"not {labels.shape}, {data.shape}, {label_length.shape} and {frames.shape}"
        )
    classes = data.shape[2]
    if not -classes <= blank < classes:
        raise ValueError(f"blank_index {blank} is not one of {classes} classes")
    blank %= classes
    out_dtype = jnp.dtype(data.dtype if out_dtype is None else out_dtype)
    floats = all(jnp.issubdtype(dtype, jnp.floating) for dtype in (data.dtype, out_dtype))
    if not floats or out_dtype.itemsize < data.dtype.itemsize:
        raise ValueError(f"CTC cannot give a {out_dtype} loss from {data.dtype} scores")
    wide = data.astype(jnp.result_type(data.dtype, out_dtype, jnp.float32))
    if normalise:
        wide = jax.nn.log_softmax(wide)
    likelihood = _log_likelihood(labels, wide, label_length, frames, blank)
    loss = jnp.where(likelihood < _IMPOSSIBLE / 2, jnp.inf, -likelihood)
    used = jnp.arange(labels.shape[1]) < label_length[:, None]
    invalid = (used & ((labels < 0) | (labels >= classes) | (labels == blank))).any(axis=1)
    invalid |= (label_length < 0) | (label_length > labels.shape[1])
    invalid |= (frames < 0) | (frames > len(data))
    return jnp.where(invalid, jnp.nan, loss).astype(out_dtype)


@also_tensorflow
def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    blank_index: int,
    out_dtype: Any = None,
) -> jax.Array:
    """The loss of each sample, for labels [batch, length] and logits [time, batch, classes].

    It is infinite where the frames are too few, and NaN where a label or a length is out of range.
    """
    lengths = label_length, logit_length
    return _loss(labels, logits, lengths, blank_index, out_dtype, normalise=True)


@also_tensorflow
def ctc_loss_with_log_probs(
    labels: Any,
    data: Any,
    label_length: Any,
    data_length: Any,
    blank_index: int,
    out_dtype: Any = None,
) -> jax.Array:
    """As `ctc_loss`, for scores that have been through a log-softmax."""
    return _loss(labels, data, (label_length, data_length), blank_index, out_dtype, normalise=False)
