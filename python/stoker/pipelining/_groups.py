"""Training steps of any Keras model on a group of batches, on either backend: see
`stoker._keras.grouping`. They apply the sum of the batches' gradients, or their mean."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras

from stoker._jax import pipeline as jax_pipeline
from stoker._jax.primitives import array_type
from stoker._keras import grouping, private
from stoker.pipelining import _keras
from stoker.pipelining._accumulation import add_into, gradient_dtype, with_types_of
from stoker.pipelining._layout import Layout

_NO_APPLY = "to accumulate gradients, train_step must apply them once, with the model's optimizer"


def _size(group: Any) -> int:
    return int(jax.tree.leaves(group)[0].shape[0])


@dataclasses.dataclass(frozen=True)
class Accumulation:
    """Runs the model's own train_step on each batch, and holds its gradients back."""

    averages: bool
    dtype: Any

    def __call__(self, model: Any, *args: Any) -> Any:
        return (self._in_jax if keras.config.backend() == "jax" else self._in_tf)(model, *args)

    def _in_jax(self, model: Any, state: Any, group: Any) -> Any:
        def take(carried: Any, batch: Any) -> Any:
            given = []

            def hold(slots: Any, gradients: Any, trainable: Any) -> Any:
                given.append(list(gradients))
                return trainable, slots

            with grouping.replaced(model.optimizer, "stateless_apply", hold):
                logs, after = model.train_step(carried[0], batch)
            if len(given) != 1:
                raise ValueError(_NO_APPLY)
            after = with_types_of(carried[0], tuple(map(list, after)))
            return (after, add_into(carried[1], given[0])), logs

        zeros = [jnp.zeros(x.shape, gradient_dtype(self.dtype, x)) for x in state[0]]
        (state, totals), logs = jax.lax.scan(take, (tuple(map(list, state)), zeros), group)
        share = 1 / _size(group) if self.averages else 1
        gradients = with_types_of(state[0], [total * share for total in totals])
        trainable, slots = model.optimizer.stateless_apply(state[2], gradients, state[0])
        return jax.tree.map(lambda x: x[-1], logs), (trainable, state[1], slots, state[3])

    def _in_tf(self, model: Any, group: Any) -> Any:
        import tensorflow as tf

        applied: list[tuple[Any, list[Any]]] = []

        def take(batch: Any) -> Any:
            given = []

            def hold(optimizer: Any, grads: Any, trainable_variables: Any = None) -> None:
                variables = trainable_variables or private.variables_of_optimizer(optimizer)
                pairs = [(g, v) for g, v in zip(grads, variables, strict=True) if g is not None]
                applied.append((optimizer, [v for _, v in pairs]))
                given.append([self._widen(tf.convert_to_tensor(g), v) for g, v in pairs])

            applied.clear()
            with contextlib.ExitStack() as stack:
                for each in grouping.optimizers_of(model):
                    stack.enter_context(
                        grouping.replaced(each, "apply", functools.partial(hold, each))
                    )
                return model.train_step(batch), given

        specs = jax.tree.map(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), group)
        step = tf.function(take, autograph=False).get_concrete_function(specs)
        if not applied:
            raise ValueError(_NO_APPLY)

        def iterate(i: Any, carried: Any) -> Any:
            logs, given = step(jax.tree.map(lambda x: x[i], group))
            return i + 1, (logs, tf.nest.map_structure(tf.add, carried[1], given))

        zeros = tf.nest.map_structure(lambda x: tf.zeros(x.shape, x.dtype), step.structured_outputs)
        _, (logs, totals) = tf.while_loop(lambda i, _: i < _size(group), iterate, (0, zeros))
        share = 1 / _size(group) if self.averages else 1
        for (optimizer, variables), sums in zip(applied, totals, strict=True):
            pairs = zip(sums, variables, strict=True)
            optimizer.apply([tf.cast(x * share, v.dtype) for x, v in pairs], variables)
        return logs

    def _widen(self, gradient: Any, variable: Any) -> Any:
        import tensorflow as tf

        like = array_type(variable.shape, variable.dtype)
        dtype = variable.dtype if self.dtype is None else gradient_dtype(self.dtype, like)
        return tf.cast(tf.ensure_shape(gradient, variable.shape), dtype)


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Sends each batch through the stages as a micro-batch."""

    cut: Callable[[Any], Sequence[Sequence[Any]]]  # gives each stage's layers, once they are built
    layout: Layout
    averages: bool
    dtype: Any

    def __call__(self, model: Any, *args: Any) -> Any:
        if type(model).train_step is not keras.Model.train_step:
            raise ValueError("a pipeline would not run this model's own train_step")
        return (self._in_jax if keras.config.backend() == "jax" else self._in_tf)(model, *args)

    def _in_jax(self, model: Any, state: Any, group: Any) -> Any:
        plan = _keras.Plan(self.cut(model), self.layout, _size(group), self.dtype)
        weight = 1 if self.averages else plan.count
        return _keras.train_step(model, plan, state, _keras.join(group), weight)

    def _in_tf(self, model: Any, group: Any) -> Any:
        import tensorflow as tf

        from stoker.pipelining._tensorflow import Stages

        def stage(layers: Sequence[Any], inputs: Any) -> Any:
            x, masks, losses, targets = inputs
            x, masks, added = _keras.run_layers(layers, x, masks, training=True)
            return x, masks, [*losses, *added], targets

        def last_stage(inputs: Any) -> Any:
            x, masks, losses, (y, weights) = stage(last, inputs)
            added = sum(losses, tf.zeros((), keras.config.floatx()))
            loss = private.total_loss(model, y, x, weights, True, added)
            return (x, masks, loss), model.optimizer.scale_loss(loss) * share

        def join(rows: Any) -> Any:
            return jax.tree.map(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), rows)

        count, (*earlier, last) = _size(group), self.cut(model)
        share = 1 / count if self.averages else 1
        x, y, weights = keras.utils.unpack_x_y_sample_weight(group)
        inputs: Any = x, [None] * len(jax.tree.leaves(x)), [], (y, weights)
        trained = {id(v.value): v for v in model.trainable_variables}
        stages = Stages(
            [*(functools.partial(stage, layers) for layers in earlier), last_stage],
            jax.tree.map(lambda rows: tf.TensorSpec(rows.shape[1:], rows.dtype), inputs),
            lambda variable: id(variable) in trained,
        )
        (predictions, masks, losses), pairs = stages.run(
            self.layout,
            count,
            self.dtype,
            inputs,
            lambda _, arrays: jax_pipeline.rows(arrays),
            lambda batch, outputs, _: batch.builder.collect(batch.last, outputs, every=True),
        )
        model.optimizer.apply([g for g, _ in pairs], [trained[id(v)] for _, v in pairs])
        x, y, weights = join((x, y, weights))
        private.track_loss(model, tf.reduce_mean(losses), _size(x))
        predictions = _keras.with_masks(*join((predictions, masks)))
        return model.compute_metrics(x, y, predictions, sample_weight=weights)
