"""The same names as `stoker.tf`."""

from stoker.tf import _names
from stoker.tf._names import *  # noqa: F403

__getattr__ = _names.missing
