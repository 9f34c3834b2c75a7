"""What a function that is traced for the device has of its own."""

import contextlib
import functools
from collections.abc import Hashable, Iterator
from typing import Any

import tensorflow as tf

from stoker._tensorflow.private import XLAControlFlowContext, resource_variable_ops


def hidden_variable(value: Any) -> Any:
    """One that can be made in any trace, which a tf.Variable cannot."""
    with tf.init_scope():
        return resource_variable_ops.ResourceVariable(value, trainable=False)


def keep(value: object) -> None:
    """Keeps a value alive as long as any of the functions that are being traced."""
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        if not hasattr(graph, "stoker_kept"):
            graph.stoker_kept = []
        graph.stoker_kept.append(value)
        graph = graph.outer_graph


class _DeviceContext(XLAControlFlowContext):  # type: ignore[misc]
    def RequiresUniqueFunctionRetracing(self) -> bool:
        return True


@functools.cache
def _device_context(replicas: Hashable) -> _DeviceContext:
    with tf.init_scope():
        return _DeviceContext()


@contextlib.contextmanager
def own_traces(replicas: Hashable) -> Iterator[None]:
    """A tf.function that is called in here keeps a separate trace. It reuses none that lacks the
    checks or has other replicas, and leaves none for TensorFlow, which cannot run ours."""
    graph = tf.compat.v1.get_default_graph()
    outer = graph._get_control_flow_context()
    graph._set_control_flow_context(_device_context(replicas))
    try:
        yield
    finally:
        graph._set_control_flow_context(outer)
