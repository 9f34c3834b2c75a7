"""TensorFlow's lowering drops the seed of a random op. While a function is traced, an op that has
one is replaced by its stateless twin, with a counter of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from stoker._tensorflow import graphs

_NO_GLOBAL_SEED = 87654321  # what an op with its own seed then has in that place
_OPS = {
    "RandomUniform": "StatelessRandomUniform",
    "RandomUniformInt": "StatelessRandomUniformInt",
    "RandomStandardNormal": "StatelessRandomNormal",
    "TruncatedNormal": "StatelessTruncatedNormal",
}


def on_op(
    op_type: str,
    inputs: Sequence[Any],
    attrs: Any,
    outputs: Sequence[Any],
    op_name: str | None = None,
    graph: Any = None,
) -> list[Any] | None:
    if graph is None or op_type not in _OPS or outputs[0].op.get_attr("seed") != _NO_GLOBAL_SEED:
        return None
    draws = graphs.hidden_variable(0)
    graphs.keep(draws)
    shape, *bounds = inputs
    options = dict(zip(("minval", "maxval"), bounds, strict=False)) or {"dtype": outputs[0].dtype}
    seed = tf.stack([outputs[0].op.get_attr("seed2"), draws.assign_add(1)])
    return [getattr(tf.raw_ops, _OPS[op_type])(shape=shape, seed=seed, **options)]
