"""The same as `stoker.loops`."""

from stoker.loops import repeat, while_loop

__all__ = ["repeat", "while_loop"]
