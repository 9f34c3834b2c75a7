"""Pipelines whose stages are TensorFlow's functions, with its variables."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from stoker._jax import pipeline as jax_pipeline
from stoker._tensorflow import door
from stoker._tensorflow.lifting import Lifted
from stoker.pipelining._layout import Layout
from stoker.pipelining._passes import MiniBatch, Stage


class Stages:
    """Each function takes what the one before gave. In training the last gives (outputs, loss)."""

    def __init__(
        self,
        functions: Sequence[Callable[[Any], Any]],
        specs: Any,
        is_trained: Callable[[Any], bool] | None,
    ) -> None:
        self._trains = is_trained is not None
        self._stages: list[Lifted] = []
        for function in functions:
            self._stages.append(Lifted(function, specs, is_trained or (lambda _: False)))
            specs = self._stages[-1].output_specs
            if self._trains:
                self._stages[-1].prepare_gradient()
        self._variables = {k: v for stage in self._stages for k, v in stage.variables.items()}
        trained = dict.fromkeys(key for stage in self._stages for key in stage.trained)
        self._names = {key: f"{i} {self._variables[key].name}" for i, key in enumerate(trained)}
        for stage in self._stages:
            for key in stage.state:
                if sum(key in other.variables for other in self._stages) > 1:
                    raise ValueError(
                        f"two stages cannot share the state {stage.variables[key].name}"
                    )

    def _call(
        self, stage: Lifted, values: Mapping[int, Any], parameters: Any, state: Any, inputs: Any
    ) -> Any:
        trained = {key: parameters[self._names[key]] for key in stage.trained}
        return stage({**values, **trained, **dict(zip(stage.state, state, strict=True))}, inputs)

    def run(
        self,
        layout: Layout,
        count: int,
        dtype: Any,
        operands: Any,
        first: Callable[[MiniBatch, Any], Any],
        gather: Callable[[MiniBatch, Any, Any], Any],
        finish: Callable[[Any], Any] = lambda gathered: gathered,
    ) -> tuple[Any, list[tuple[Any, Any]]]:
        """Runs `count` micro-batches. Gives what `finish` does, and each summed gradient with its
        variable.

        The three functions are JAX's: `first` makes the first stage's ports from `operands`,
        `gather` picks ports from the outputs and the loss, and `finish` takes their arrays.
        """
        keys = list(self._variables)
        state = [key for stage in self._stages for key in stage.state]

        def in_jax(arrays: list[Any], operands: Any) -> Any:
            values = dict(zip(keys, arrays, strict=True))
            batch = MiniBatch(layout, count, {n: values[k] for k, n in self._names.items()}, dtype)
            kept = dict(zip(state, jax_pipeline.carried([values[k] for k in state]), strict=True))
            levels = [
                [
                    Stage(
                        functools.partial(self._call, stage, values), [kept[k] for k in stage.state]
                    )
                ]
                for stage in self._stages
            ]
            if self._trains:
                (outputs, _), loss = batch.train(levels, first(batch, operands), lambda out: out[1])
            else:
                outputs, loss = batch.infer(levels, first(batch, operands)), None
            (gathered, after), gradients = batch.run(
                (gather(batch, outputs, loss), [*kept.values()])
            )
            return finish(gathered), after, [gradients[name] for name in self._names.values()]

        variables = list(self._variables.values())
        result, after, gradients = door.call(in_jax, variables, operands, exact=True, acts=True)
        for key, value in zip(state, after, strict=True):
            self._variables[key].assign(value)
        trained = [self._variables[key] for key in self._names]
        return result, [(tf.cast(g, v.dtype), v) for g, v in zip(gradients, trained, strict=True)]
