"""The IPU's first step for images."""

from typing import Any

import jax
import jax.numpy as jnp

from stoker._device.foreign import also_tensorflow

__all__ = ["normalise_image"]


@also_tensorflow
def normalise_image(
    image: Any, channel_offsets: Any, channel_scales: Any, scale: float = 1, name: str | None = None
) -> jax.Array:
    """`(image * scale - offsets) * scales`, with a fourth channel of zeros. uint8 gives float16."""
    image = jnp.asarray(image)
    if image.shape[-1:] != (3,):
        raise ValueError(f"the image's last axis must have 3 channels, but it is {image.shape}")
    dtype = image.dtype if jnp.issubdtype(image.dtype, jnp.floating) else jnp.float16
    offsets, scales = (jnp.asarray(x, jnp.float32) for x in (channel_offsets, channel_scales))
    with jax.named_scope(name or "normalise_image"):
        colours = ((image.astype(jnp.float32) * scale - offsets) * scales).astype(dtype)
        return jnp.pad(colours, [(0, 0)] * (image.ndim - 1) + [(0, 1)])
