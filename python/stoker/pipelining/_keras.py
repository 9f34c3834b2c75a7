"""A Keras Sequential model whose layers are cut into the stages of a pipeline."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras

from stoker._device import replication
from stoker._jax import pipeline as jax_pipeline
from stoker._keras import private
from stoker.pipelining._accumulation import check_count
from stoker.pipelining._layout import (
    Layout,
    PipelineSchedule,
    RecomputationMode,
    recomputation_checkpoint,
)
from stoker.pipelining._passes import MiniBatch, Stage

_Layer: Any = keras.layers.Layer
_Sequential: Any = keras.Sequential


class RecomputationCheckpoint(_Layer):  # type: ignore[misc]
    """`recomputation_checkpoint` as a layer."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def call(self, inputs: Any) -> Any:
        return recomputation_checkpoint(inputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def with_masks(tensors: Any, masks: Any) -> Any:
    for tensor, mask in zip(jax.tree.leaves(tensors), masks, strict=True):
        private.set_keras_mask(tensor, mask)
    return tensors


def join(rows: Any) -> Any:
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), rows)


def run_layers(
    layers: Sequence[Any], x: Any, masks: Any, training: bool
) -> tuple[Any, list[Any], list[Any]]:
    """On either backend. Gives the outputs, their masks and the layers' own losses."""
    x, losses = with_masks(x, masks), []
    for layer in layers:
        x = layer(x, training=training) if private.takes_training(layer) else layer(x)
        losses += [keras.ops.sum(keras.ops.cast(y, keras.config.floatx())) for y in layer.losses]
    return x, [private.get_keras_mask(leaf) for leaf in jax.tree.leaves(x)], losses


@dataclasses.dataclass(frozen=True)
class Plan:
    stages: Sequence[Sequence[Any]]  # the layers of each
    layout: Layout
    count: int  # the most micro-batches
    dtype: Any  # of the summed gradients


class _Step:
    """One batch on its way through a model's stages.

    A stage hands on the activations, their masks, the layers' own losses so far, and the targets.
    """

    def __init__(self, model: Any, plan: Plan, state: Any, data: Any, training: bool) -> None:
        self._model, self._stages = model, plan.stages
        self._training = training
        layout = plan.layout
        layout.count_replicas()
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        size = len(jax.tree.leaves(x)[0])
        self.count = max(n for n in range(1, plan.count + 1) if not size % n)
        x, y, weights = jax_pipeline.rows(jax.tree.map(self._split, (x, y, weights)))
        self._inputs: Any = x, [None] * len(jax.tree.leaves(x)), [], (y, weights)
        self._paths = [f"{i} {v.path}" for i, v in enumerate(model.trainable_variables)]
        parameters = dict(zip(self._paths, state[0], strict=True))
        self._batch = MiniBatch(layout, self.count, parameters, plan.dtype)
        self._kept = jax_pipeline.carried(list(state[1]))
        self._owners: dict[int, int] = {}

    def _split(self, array: Any) -> Any:
        return jnp.reshape(array, (self.count, len(array) // self.count, *array.shape[1:]))

    def _stage(
        self, number: int, layers: Sequence[Any], finish: Callable[..., Any] | None
    ) -> Stage:
        model = self._model
        own = {id(v) for layer in layers for v in layer.non_trainable_variables}
        pairs = zip(model.non_trainable_variables, self._kept, strict=True)
        kept = [(variable, port) for variable, port in pairs if id(variable) in own]
        for variable, _ in kept:
            if self._owners.setdefault(id(variable), number) != number:
                raise ValueError(f"two stages cannot share the state {variable.path}")

        def function(parameters: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
            x, masks, losses, targets = inputs
            variables = [*model.trainable_variables, *(variable for variable, _ in kept)]
            values = [*(parameters[path] for path in self._paths), *state]
            mapping = list(zip(variables, values, strict=True))
            for metric in private.metrics_of_losses(model):  # which _measure updates
                mapping += [(v, jnp.zeros(v.shape, v.dtype)) for v in metric.variables]
            with keras.StatelessScope(mapping, collect_losses=True) as scope:
                x, masks, added = run_layers(layers, x, masks, self._training)
                outputs: Any = x, masks, [*losses, *added], targets
                outputs = outputs if finish is None else finish(*outputs)
            return outputs, [scope.get_current_value(variable) for variable, _ in kept]

        return Stage(function, [port for _, port in kept])

    def _finish(self, predictions: Any, masks: Any, losses: Any, targets: Any) -> Any:
        added = sum(losses, jnp.zeros((), keras.config.floatx()))
        y, weights = targets
        loss = private.total_loss(self._model, y, predictions, weights, self._training, added)
        return predictions, masks, loss

    def run(self, has_loss: bool, scale: Any = 1) -> tuple[Any, Any, list[Any], list[Any]]:
        """Gives the predictions, the loss, the non-trainable variables and the gradients."""
        *earlier, last = self._stages
        finish = self._finish if has_loss else lambda x, masks, *_: (x, masks, None)
        levels = [[self._stage(number, layers, None)] for number, layers in enumerate(earlier)]
        levels.append([self._stage(len(earlier), last, finish)])
        batch = self._batch
        if self._training:
            outputs, _ = batch.train(levels, self._inputs, lambda out: out[2] * scale / self.count)
        else:
            outputs = batch.infer(levels, self._inputs)
        rows = batch.builder.collect(batch.last, outputs, every=True)
        ((predictions, masks, losses), kept), gradients = batch.run((rows, self._kept))
        loss = losses.mean() if has_loss else None
        predictions = with_masks(*join((predictions, masks)))
        return predictions, loss, kept, [gradients[path] for path in self._paths]


def _measure(model: Any, metrics: Any, data: Any, predictions: Any, loss: Any) -> Any:
    x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
    if private.metrics_of_losses(model):  # which the last stage could not keep
        variables = model.metrics_variables
        with keras.StatelessScope(list(zip(variables, metrics, strict=True))) as scope:
            private.total_loss(model, y, predictions, weights, False, jnp.zeros(()))
        metrics = [scope.get_current_value(variable) for variable in variables]
    return private.update_metrics(model, metrics, loss, x, y, predictions, weights)


def train_step(model: Any, plan: Plan, state: Any, data: Any, weight: float = 1) -> Any:
    """The gradient is that of the batch's loss, times `weight`."""
    trainable, _, slots, metrics = state
    with keras.StatelessScope(list(zip(model.optimizer.variables, slots, strict=True))):
        scale = model.optimizer.scale_loss(1.0) * weight
    predictions, loss, kept, gradients = _Step(model, plan, state, data, True).run(True, scale)
    trainable, slots = model.optimizer.stateless_apply(slots, gradients, trainable)
    logs, metrics = _measure(model, metrics, data, predictions, loss)
    return logs, (trainable, kept, slots, metrics)


class PipelineSequential(_Sequential):  # type: ignore[misc]
    """A Sequential model, given as a list of layers for each stage.

    `fit`, `evaluate` and `predict` cut each batch into `gradient_accumulation_count` micro-batches.
    """

    def __init__(
        self,
        stages: Sequence[Sequence[Any]],
        gradient_accumulation_count: int,
        *,
        gradient_accumulation_dtype: Any = None,
        device_mapping: Sequence[int] | None = None,
        pipeline_schedule: PipelineSchedule | None = None,
        recomputation_mode: RecomputationMode | None = None,
        **kwargs: Any,
    ) -> None:
        if keras.config.backend() != "jax":
            raise RuntimeError("PipelineSequential needs KERAS_BACKEND=jax: or use ipu.keras")
        if not all(isinstance(stage, list | tuple) for stage in stages):
            raise TypeError("stages must hold a list of layers for each stage")
        sizes = [sum(map(_is_computing, stage)) for stage in stages]
        widths = [min(size, 1) for size in sizes]
        layout = Layout.read(widths, device_mapping, pipeline_schedule, recomputation_mode)
        count = check_count("gradient_accumulation_count", gradient_accumulation_count)
        super().__init__([layer for stage in stages for layer in stage], **kwargs)
        self.gradient_accumulation_count = count
        self.gradient_accumulation_dtype = gradient_accumulation_dtype
        self._cuts = tuple(itertools.accumulate(sizes))[:-1]
        self._layout_of_stages = layout

    @classmethod
    def cut(
        cls, model: Any, before: Sequence[int], gradient_accumulation_count: int, **options: Any
    ) -> PipelineSequential:
        """Starts a new stage at each of these indices in `model.layers`. The two share weights."""
        if not isinstance(model, keras.Sequential):
            raise TypeError(f"only a Sequential model can be cut, not {type(model).__name__}")
        bounds = [0, *before, len(model.layers)]
        if any(start >= end for start, end in itertools.pairwise(bounds)):
            raise ValueError(f"the cuts must rise from 1 to {bounds[-1] - 1}, but are {before}")
        stages = [model.layers[start:end] for start, end in itertools.pairwise(bounds)]
        stages[0][:0] = [
            layer for layer in private.layers_with_input(model)[:1] if not _is_computing(layer)
        ]
        return cls(stages, gradient_accumulation_count, **options)

    @property
    def stages(self) -> list[list[Any]]:
        """Layers that are added later join the last."""
        bounds = [0, *self._cuts, len(self.layers)]
        return [self.layers[start:end] for start, end in itertools.pairwise(bounds)]

    @functools.wraps(keras.Sequential.fit)
    def fit(self, *args: Any, **kwargs: Any) -> Any:
        with replication.local_count(1):
            return super().fit(*args, **kwargs)

    def _plan(self) -> Plan:
        count, dtype = self.gradient_accumulation_count, self.gradient_accumulation_dtype
        return Plan(self.stages, self._layout_of_stages, count, dtype)

    def train_step(self, state: Any, data: Any) -> Any:
        return train_step(self, self._plan(), state, data)

    def test_step(self, state: Any, data: Any) -> Any:
        predictions, loss, kept, _ = _Step(self, self._plan(), state, data, False).run(True)
        logs, metrics = _measure(self, state[2], data, predictions, loss)
        return logs, (state[0], kept, metrics)

    def predict_step(self, state: Any, data: Any) -> Any:
        x = keras.utils.unpack_x_y_sample_weight(data)[0]
        predictions, _, kept, _ = _Step(self, self._plan(), state, (x,), False).run(False)
        return predictions, kept

    def get_config(self) -> dict[str, Any]:
        layout, dtype = self._layout_of_stages, self.gradient_accumulation_dtype
        if callable(dtype) and not isinstance(dtype, type):
            raise ValueError("a gradient_accumulation_dtype that is a function cannot be saved")
        pipeline = {
            "version": 1,
            "cuts": list(self._cuts),
            "count": self.gradient_accumulation_count,
            "dtype": None if dtype is None else jnp.dtype(dtype).name,
            "units": [units[0] for units in layout.mapping],
            "schedule": layout.schedule.name,
            "recomputation": layout.recomputation.name,
        }
        return {**super().get_config(), "pipeline": pipeline}

    @classmethod
    def from_config(cls, config: Any, custom_objects: Any = None) -> PipelineSequential:
        saved = config["pipeline"]
        if saved["version"] != 1:
            raise ValueError(f"this release cannot read a pipeline of version {saved['version']}")
        return cls.cut(
            keras.Sequential.from_config(config, custom_objects),
            saved["cuts"],
            saved["count"],
            gradient_accumulation_dtype=saved["dtype"],
            device_mapping=saved["units"],
            pipeline_schedule=PipelineSchedule[saved["schedule"]],
            recomputation_mode=RecomputationMode[saved["recomputation"]],
            **{key: config[key] for key in ("name", "trainable") if key in config},
        )


def _is_computing(layer: Any) -> bool:
    return not isinstance(layer, keras.layers.InputLayer | keras.KerasTensor)


for _class in (PipelineSequential, RecomputationCheckpoint):
    keras.saving.register_keras_serializable("stoker")(_class)
