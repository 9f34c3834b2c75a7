"""The same names as `stoker.tf`."""

from stoker.tf import _names
from stoker.tf._names import *  # noqa: F403

__all__: list[str] = []
__all__ += _names.__all__
__getattr__ = _names.missing
