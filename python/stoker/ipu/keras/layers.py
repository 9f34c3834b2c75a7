"""The same as `ipu.layers`."""

from stoker.ipu import layers
from stoker.ipu.layers import *  # noqa: F403

__all__: list[str] = []
__all__ += layers.__all__
