"""Dropout."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from stoker._device import calls
from stoker._device.foreign import also_tensorflow

_FRESH_SEED = calls.Target("stoker.fresh_seed", "dropout without a seed", reads_operands=False)


def check_rate(rate: float) -> None:
    if not 0 <= rate < 1:
        raise ValueError(f"the rate of dropout must be in [0, 1), not {rate}")


def _key(seed: Any, x: jax.Array) -> Any:
    if seed is None:
        pair = calls.array_type([2], jnp.uint32)
        (seed,) = calls.call(_FRESH_SEED, [jax.lax.stop_gradient(x)], [pair])
    seed = jnp.asarray(seed)
    if jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return seed
    if seed.shape != (2,) or not jnp.issubdtype(seed.dtype, jnp.integer):
        raise ValueError(f"seed must be a JAX key or two integers, not {jax.typeof(seed)}")
    return jax.random.wrap_key_data(seed.astype(jnp.uint32), impl="threefry2x32")


@also_tensorflow
def dropout(
    x: Any, rate: float = 0.5, noise_shape: Sequence[int | None] | None = None, seed: Any = None
) -> jax.Array:
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean.

    An axis where `noise_shape` is 1 shares one draw. `seed` is a JAX key or two integers; without
    one the device draws a new mask at every execution.
    """
    x = jnp.asarray(x)
    check_rate(rate)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        raise TypeError(f"dropout takes floating-point values, not {x.dtype}")
    noise = x.shape if noise_shape is None else tuple(noise_shape)
    pairs = list(zip(noise, x.shape, strict=False))
    if len(noise) != x.ndim or any(wanted not in (None, 1, size) for wanted, size in pairs):
        raise ValueError(f"noise_shape {noise} must be {x.shape}, with 1 for any of the sizes")
    if rate == 0:
        return jnp.asarray(x)
    shape = [size if wanted is None else wanted for wanted, size in pairs]
    keep = jax.random.bernoulli(_key(seed, x), 1 - rate, shape)
    return jnp.where(keep, x * (1 / (1 - rate)), 0)
