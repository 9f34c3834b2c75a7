"""Group norm, and its two extremes."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp

from stoker import config

SAFE_EPSILON = 1.53e-5


def check_epsilon(epsilon: float, stacklevel: int) -> None:
    if epsilon < 0:
        raise ValueError(f"epsilon cannot be negative, as {epsilon} is")
    if epsilon < SAFE_EPSILON:
        warnings.warn(
            f"an epsilon of {epsilon} is below {SAFE_EPSILON}, and risks NaNs or floating-point "
            "faults in float16",
            stacklevel=stacklevel + 1,
        )


def check_axis(channels_axis: int, rank: int) -> int:
    if not -rank < channels_axis < rank or channels_axis == 0:
        raise ValueError(
            f"channels_axis {channels_axis} is not an axis after the batch, in {rank} dimensions"
        )
    return channels_axis % rank


def check_groups(groups: int | None, channels: int) -> int:
    """None is a group for each channel."""
    if groups is not None and (groups < 1 or channels % groups):
        raise ValueError(f"{groups} groups do not divide {channels} channels")
    return groups or channels


def _group_means(x: jax.Array, axis: int, groups: int, strided: bool) -> jax.Array:
    """For each sample and channel, the mean of its group. The spatial axes go first, so that the
    large reduction runs along whole rows of channels."""
    spatial = tuple(a for a in range(1, x.ndim) if a != axis)
    means = x.mean(spatial, keepdims=True)
    size = x.shape[axis] // groups
    grouped = means.reshape((len(x), size, groups) if strided else (len(x), groups, size))
    pooled = grouped.mean(1 if strided else 2, keepdims=True)
    return jnp.broadcast_to(pooled, grouped.shape).reshape(means.shape)


def _per_channel(name: str, value: Any, x: jax.Array, axis: int) -> jax.Array:
    vector = jnp.asarray(value, x.dtype)
    if vector.shape != (x.shape[axis],):
        raise ValueError(f"{name} must have the shape ({x.shape[axis]},), not {vector.shape}")
    return vector.reshape(-1, *[1] * (x.ndim - 1 - axis))


def normalise(
    inputs: Any,
    groups: int | None,
    channels_axis: int,
    gamma: Any,
    beta: Any,
    epsilon: float,
    strided: bool = False,
) -> jax.Array:
    inputs = jnp.asarray(inputs)
    if not jnp.issubdtype(inputs.dtype, jnp.floating):
        raise TypeError(f"a norm takes floating-point values, not {inputs.dtype}")
    axis = check_axis(channels_axis, inputs.ndim)
    grouping = axis, check_groups(groups, inputs.shape[axis]), strided
    x = inputs.astype(jnp.promote_types(inputs.dtype, jnp.float32))
    mean = _group_means(x, *grouping)
    if config.get_option("norms.use_stable_statistics"):
        variance = _group_means(jnp.square(x - mean), *grouping)
    else:
        variance = jnp.maximum(_group_means(jnp.square(x), *grouping) - jnp.square(mean), 0)
    scale = jax.lax.rsqrt(variance + epsilon)
    if gamma is not None:
        scale *= _per_channel("gamma", gamma, x, axis)
    y = (x - mean) * scale
    if beta is not None:
        y += _per_channel("beta", beta, x, axis)
    return jnp.asarray(y, inputs.dtype)


def group_norm(
    inputs: Any,
    groups: int = 2,
    channels_axis: int = -1,
    *,
    gamma: Any = None,
    beta: Any = None,
    epsilon: float = SAFE_EPSILON,
    strided_channel_grouping: bool = False,
) -> jax.Array:
    """Normalises each sample over each group of channels and all spatial axes.

    A group is consecutive channels; or, if strided, channel c is in group c mod `groups`. `gamma`
    and `beta` scale and shift each channel.
    """
    check_epsilon(epsilon, 2)
    return normalise(inputs, groups, channels_axis, gamma, beta, epsilon, strided_channel_grouping)


def layer_norm(
    inputs: Any,
    channels_axis: int = -1,
    *,
    gamma: Any = None,
    beta: Any = None,
    epsilon: float = SAFE_EPSILON,
) -> jax.Array:
    """One group: the statistics cover every axis but the batch, not only the last."""
    check_epsilon(epsilon, 2)
    return normalise(inputs, 1, channels_axis, gamma, beta, epsilon)


def instance_norm(
    inputs: Any,
    channels_axis: int = -1,
    *,
    gamma: Any = None,
    beta: Any = None,
    epsilon: float = SAFE_EPSILON,
) -> jax.Array:
    """A group for each channel."""
    check_epsilon(epsilon, 2)
    return normalise(inputs, None, channels_axis, gamma, beta, epsilon)
