"""The input engine under TensorFlow's paths: `import stoker.tf as tf`."""

from stoker.tf import _names, compat
from stoker.tf._names import *  # noqa: F403

__all__ = ["compat"]
__all__ += _names.__all__
__getattr__ = _names.missing
