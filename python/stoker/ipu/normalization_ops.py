"""The norms, with the IPU's arguments. A function has no variables, so it takes gamma and beta."""

from typing import Any

import jax

from stoker.nn._norms import SAFE_EPSILON, check_epsilon, normalise

__all__ = ["group_norm", "instance_norm", "layer_norm"]


def group_norm(
    inputs: Any,
    groups: int | None = 2,
    channels_axis: int = -1,
    center: bool = True,
    scale: bool = True,
    epsilon: float = SAFE_EPSILON,
    *,
    gamma: Any = None,
    beta: Any = None,
    strided_channel_grouping: bool = True,
) -> jax.Array:
    check_epsilon(epsilon, 2)
    gamma, beta = gamma if scale else None, beta if center else None
    return normalise(inputs, groups, channels_axis, gamma, beta, epsilon, strided_channel_grouping)


def layer_norm(inputs: Any, *args: Any, **kwargs: Any) -> jax.Array:
    """`group_norm` without `groups`, of which there is one."""
    return group_norm(inputs, 1, *args, **kwargs)


def instance_norm(inputs: Any, *args: Any, **kwargs: Any) -> jax.Array:
    """`group_norm` without `groups`, of which each channel is one."""
    return group_norm(inputs, None, *args, **kwargs)
