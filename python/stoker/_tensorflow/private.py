"""Every private name of TensorFlow that Stoker uses, for checking against a new release."""

from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.eager import context, record
from tensorflow.python.framework import op_callbacks
from tensorflow.python.ops import resource_variable_ops

__all__ = ["context", "gen_xla_ops", "op_callbacks", "record", "resource_variable_ops", "stablehlo"]

# Attributes of TensorFlow's objects. Only this package reads them.
ATTRIBUTES = {
    "Context": "_rng",
    "EagerTensor": "_handle_data _numpy",
    "Operation": "_add_control_input",
}
