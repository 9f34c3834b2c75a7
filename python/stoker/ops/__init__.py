"""Operations for map functions, with TensorFlow's names and arguments.

Given no traced tensor, an operation runs at once and returns NumPy values.
"""

from stoker.ops._shapes import constant, reshape, shape
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._trace import Tensor

__all__ = ["Tensor", "TensorShape", "TensorSpec", "constant", "reshape", "shape"]
