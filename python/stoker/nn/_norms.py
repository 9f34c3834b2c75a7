"""Group norm, and its two extremes."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp

from stoker import config
from stoker._device.foreign import also_tensorflow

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


class _Groups:
    """Moves between a tensor and one value for each group of each sample."""

    def __init__(self, shape: tuple[int, ...], axis: int, count: int, strided: bool) -> None:
        size = shape[axis] // count
        self._spatial = tuple(a for a in range(1, len(shape)) if a != axis)
        self._grouped = (shape[0], size, count) if strided else (shape[0], count, size)
        self._within = 1 if strided else 2
        self._per_channel = tuple(1 if a in self._spatial else n for a, n in enumerate(shape))

    def means(self, x: jax.Array) -> jax.Array:
        """The spatial axes go first, so that the large reduction runs along whole rows."""
        return x.mean(self._spatial).reshape(self._grouped).mean(self._within, keepdims=True)

    def spread(self, values: jax.Array) -> jax.Array:
        return jnp.broadcast_to(values, self._grouped).reshape(self._per_channel)


def _per_channel(name: str, value: Any, x: jax.Array, axis: int) -> jax.Array:
    vector = jnp.asarray(value, x.dtype)
    if vector.shape != (x.shape[axis],):
        raise ValueError(f"{name} must have the shape ({x.shape[axis]},), not {vector.shape}")
    return vector.reshape(-1, *[1] * (x.ndim - 1 - axis))


@also_tensorflow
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
    grouping = _Groups(inputs.shape, axis, check_groups(groups, inputs.shape[axis]), strided)
    x = inputs.astype(jnp.promote_types(inputs.dtype, jnp.float32))
    mean = grouping.means(x)
    centred = x - grouping.spread(mean)
    if config.get_option("norms.use_stable_statistics"):
        variance = grouping.means(jnp.square(centred))
    else:
        variance = jnp.maximum(grouping.means(jnp.square(x)) - jnp.square(mean), 0)
    scale = grouping.spread(jax.lax.rsqrt(variance + epsilon))
    if gamma is not None:
        scale *= _per_channel("gamma", gamma, x, axis)
    y = centred * scale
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
