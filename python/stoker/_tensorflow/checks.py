"""TensorFlow's lowering drops assertions and clamps indices. While a function is traced, each such
op gets a custom call beside it that makes the check on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from stoker._tensorflow.private import gen_xla_ops, resource_variable_ops


def _call(op: Any, target: str, operand: Any, options: str) -> None:
    """The op that is checked waits for the call, so nothing drops one without the other."""
    done = gen_xla_ops.xla_custom_call_v2(
        [operand], target, options, True, result_dtypes=[tf.bool], result_shapes=[()]
    )
    op._add_control_input(done[0].op)


def _check_assertion(op: Any) -> None:
    condition, *data = op.inputs
    texts = (tf.get_static_value(x) for x in data if x.dtype == tf.string and x.shape == ())
    words = b" ".join(np.asarray(text).item() for text in texts if text is not None).decode(
        errors="replace"
    )
    _call(op, "stoker.require", tf.reduce_all(condition), f"assertion failed: {words} ({op.name})")


def _check_numerics(op: Any) -> None:
    message = f"{op.get_attr('message').decode(errors='replace')} : Tensor had NaN or Inf values"
    _call(op, "stoker.require", tf.reduce_all(tf.math.is_finite(op.inputs[0])), message)


def _check_gather(op: Any) -> None:
    table, ids, *rest = op.inputs
    axis = tf.get_static_value(rest[0]) if rest else op.get_attr("batch_dims")
    if axis is None:
        return
    shape = table.shape
    if table.dtype == tf.resource:
        shape = tf.TensorShape(
            resource_variable_ops.get_eager_safe_handle_data(table).shape_and_type[0].shape
        )
    if shape.rank is not None and shape[int(axis)]:
        # With no ids, the zero keeps both extremes inside the table.
        ids = tf.concat([tf.reshape(ids, [-1]), tf.zeros([1], ids.dtype)], 0)
        extremes = tf.stack([tf.reduce_min(ids), tf.reduce_max(ids)])
        _call(op, "stoker.require_rows", extremes, str(shape[int(axis)]))


_CHECKS = {
    "Assert": _check_assertion,
    "CheckNumerics": _check_numerics,
    "CheckNumericsV2": _check_numerics,
    "GatherV2": _check_gather,
    "ResourceGather": _check_gather,
}


def on_op(
    op_type: str,
    inputs: Sequence[Any],
    attrs: Any,
    outputs: Sequence[Any],
    op_name: str | None = None,
    graph: Any = None,
) -> None:
    if graph is not None and op_type in _CHECKS:
        _CHECKS[op_type](outputs[0].op if outputs else graph.get_operations()[-1])
