"""Every private name of TensorFlow that Stoker uses, for checking against a new release."""

from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.eager import context, record
from tensorflow.python.framework import op_callbacks
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.ops.control_flow_ops import XLAControlFlowContext

__all__ = [
    "XLAControlFlowContext",
    "context",
    "gen_xla_ops",
    "op_callbacks",
    "record",
    "resource_variable_ops",
    "stablehlo",
]

# Attributes of TensorFlow's objects. Only this package reads them.
ATTRIBUTES = {
    "Context": "_rng",
    "EagerTensor": "_handle_data _numpy",
    "Graph": "_get_control_flow_context _set_control_flow_context",
    "Operation": "_add_control_input",
}
