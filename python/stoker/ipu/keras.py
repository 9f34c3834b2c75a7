"""What the IPU keeps under `ipu.keras`."""

from stoker.ipu import layers

__all__ = ["layers"]
