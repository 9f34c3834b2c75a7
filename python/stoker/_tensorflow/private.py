"""Every private name of TensorFlow that Stoker uses, for checking against a new release."""

from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.core import config as autograph_config
from tensorflow.python.autograph.operators import control_flow, py_builtins
from tensorflow.python.eager import context, record
from tensorflow.python.framework import op_callbacks, op_def_registry
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.ops.control_flow_ops import XLAControlFlowContext

__all__ = [
    "XLAControlFlowContext",
    "autograph_config",
    "context",
    "control_flow",
    "gen_xla_ops",
    "op_callbacks",
    "op_def_registry",
    "py_builtins",
    "pywrap_tfe",
    "record",
    "resource_variable_ops",
    "stablehlo",
]

# Attributes of TensorFlow's objects. Only this package reads them.
ATTRIBUTES = {
    "Context": "_rng",
    "Dataset": "_variant_tensor",
    "EagerTensor": "_handle_data _numpy",
    "Function": "_jit_compile",
    "Graph": "_get_control_flow_context _set_control_flow_context",
    "Operation": "_add_control_input",
    "TFEpochIterator": "_get_iterator",  # of Keras
    "TypeRegistry": "_registry",
    "control_flow": "_py_for_stmt",
}
