"""The loop of a pipeline: its input, its outfeed and its weight updates."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from stoker._device import foreign, replication, retracing, running
from stoker._device.queues import InfeedQueue, OutfeedMode, OutfeedQueue
from stoker._device.streams import Stream
from stoker._jax import pipeline as jax_pipeline
from stoker.pipelining._accumulation import add_into, check_count, sum_dtype, with_types_of
from stoker.pipelining._layout import Layout, PipelineSchedule, RecomputationMode
from stoker.pipelining._passes import MiniBatch, Stage, as_tuple


class OptimizerFunctionOutput(NamedTuple):
    """An optimiser with Optax's `update`, and the scalar that it is to lower."""

    opt: Any
    loss: Any


@dataclasses.dataclass(frozen=True)
class _Outfeed:
    queue: OutfeedQueue | None
    sends_loss: bool
    mask: Sequence[bool] | None
    accumulates: bool
    dtype: Any

    def check(self, trains: bool) -> None:
        if not isinstance(self.queue, OutfeedQueue | None):
            raise TypeError(f"outfeed_queue must be an OutfeedQueue, not {self.queue!r}")
        chooses = self.sends_loss or self.mask is not None
        if self.queue is None and (chooses or self.accumulates or not trains):
            raise ValueError("the pipeline's outputs need an outfeed_queue")
        if chooses and not trains:
            raise ValueError("outfeed_loss and outfeed_mask are only for training")
        if self.sends_loss and self.mask is not None:
            raise ValueError("give outfeed_loss or outfeed_mask, not both")
        if self.dtype is not None and not self.accumulates:
            raise ValueError("accumulate_outfeed_dtype needs accumulate_outfeed")
        if self.accumulates and self.queue is not None and self.queue._mode is not OutfeedMode.ALL:
            raise ValueError("accumulate_outfeed needs a queue that keeps ALL entries")

    def _choose(self, outputs: Any, loss: Any) -> Any:
        if self.mask is None:
            return loss if self.sends_loss else outputs
        values = as_tuple(outputs)
        if len(self.mask) != len(values):
            raise ValueError(
                f"outfeed_mask has {len(self.mask)} entries, but the last stage has "
                f"{len(values)} outputs"
            )
        return tuple(value for value, drops in zip(values, self.mask, strict=True) if not drops)

    def _total(self, port: jax_pipeline.Port) -> jax_pipeline.Port:
        dtype = sum_dtype(self.dtype, jax_pipeline.spec(port))
        return jax_pipeline.zeros(port.aval.shape, jnp.dtype("int32") if dtype == "bool" else dtype)

    def gather(self, batch: MiniBatch, outputs: Any, loss: Any) -> Any:
        if self.queue is None:
            return ()
        values = self._choose(outputs, loss)
        if not self.accumulates:
            return batch.builder.collect(batch.last, values, every=True)
        totals = jax.tree.map(self._total, values)
        batch.builder.add(batch.last, lambda sums, new: (add_into(sums, new), ()), totals, values)
        return totals

    def send(self, gathered: Any, count: int) -> None:
        if (queue := self.queue) is None:
            return
        if self.accumulates:
            queue.enqueue(gathered)
        else:
            enqueue: Callable[[Any], Any] = queue.enqueue
            lax.scan(lambda _, entry: (None, enqueue(entry)), None, gathered, count)


def _stage(function: Any, is_first: bool) -> Stage:
    if not callable(function):
        raise TypeError(f"a stage must be a function, not {function!r}")

    def call(parameters: Any, state: Any, inputs: Any) -> tuple[Any, Any]:
        values, keywords = inputs if is_first else (as_tuple(inputs), {})
        return function(parameters, *values, **keywords), state

    return Stage(call)


def _choose_optimizer(optimizer: Any, function: Any) -> Callable[..., Any] | None:
    if optimizer is not None and function is not None:
        raise ValueError("give optimizer or optimizer_function, not both")
    if optimizer is None:
        return function  # type: ignore[no-any-return]
    return lambda loss=None, *_: OptimizerFunctionOutput(optimizer, loss)


def _count_repeats(repeat_count: Any, iterations: int | None, count: int) -> Any:
    if iterations is None:
        if hasattr(repeat_count, "shape") and not isinstance(repeat_count, np.generic):
            return repeat_count
        return 1 if repeat_count is None else check_count("repeat_count", repeat_count, 0)
    if repeat_count is not None:
        raise ValueError("give repeat_count or iterations, not both")
    if check_count("iterations", iterations, 0) % count:
        raise ValueError(
            f"iterations counts batches from the infeed, so {iterations} must be a multiple of "
            f"the gradient_accumulation_count, {count}"
        )
    return iterations // count


def _first_arguments(inputs: tuple[Any, ...], element: Any) -> Any:
    if isinstance(element, Mapping):
        return inputs, dict(element)
    return (*inputs, *(element if isinstance(element, tuple) else (element,))), {}


@dataclasses.dataclass(frozen=True)
class _Loop:
    levels: list[list[Stage]]
    layout: Layout
    count: int
    dtype: Any
    inputs: tuple[Any, ...]
    infeed: InfeedQueue | Stream | None
    outfeed: _Outfeed

    def _first_inputs(self, batch: MiniBatch) -> Any:
        """Replicas take their elements together, which a unit cannot do while its stages run."""
        infeed = self.infeed
        if infeed is None:
            element = ()
        elif replication.current().local > 1:
            stacked = lax.scan(lambda *_: (None, infeed.dequeue()), None, None, self.count)[1]
            element = jax_pipeline.rows(stacked)
        else:
            element = batch.builder.add(batch.first, lambda _: ((), infeed.dequeue()), ())
        return _first_arguments(jax_pipeline.operands(self.inputs), element)

    def infer(self, parameters: Any) -> None:
        batch = MiniBatch(self.layout, self.count, parameters)
        outputs = batch.infer(self.levels, self._first_inputs(batch))
        self.outfeed.send(batch.run(self.outfeed.gather(batch, outputs, None))[0], self.count)

    def train(self, choose: Callable[..., Any], parameters: Any, state: Any) -> tuple[Any, Any]:
        def chosen(outputs: Any) -> OptimizerFunctionOutput:
            choice = choose(*as_tuple(outputs))
            if not isinstance(choice, OptimizerFunctionOutput):
                raise TypeError("optimizer_function must return an OptimizerFunctionOutput")
            if getattr(choice.loss, "shape", None) != ():
                raise TypeError(f"the loss must be a scalar array, not {choice.loss!r}")
            return choice

        def update(outputs: Any, gradients: Any) -> tuple[Any, Any]:
            updates, after = chosen(outputs).opt.update(gradients, state, parameters)
            moved = jax.tree.map(jnp.add, parameters, updates)
            return with_types_of(parameters, moved), with_types_of(state, after)

        batch = MiniBatch(self.layout, self.count, parameters, self.dtype)
        inputs = self._first_inputs(batch)
        outputs, loss = batch.train(self.levels, inputs, lambda outputs: chosen(outputs).loss)
        # The optimiser may be made from outputs, such as a learning rate. Only those are kept.
        like = jax_pipeline.operands(parameters)
        needed = jax_pipeline.find_used(update, outputs, like)
        ports = [port for port in jax.tree.leaves(outputs) if port in needed]
        wanted = batch.builder.collect(batch.last, ports, every=False)
        (gathered, last), gradients = batch.run((self.outfeed.gather(batch, outputs, loss), wanted))
        self.outfeed.send(gathered, self.count)
        known = dict(zip(ports, last, strict=True))
        outputs = jax.tree.map(
            lambda port: known.get(port, jnp.zeros(port.aval.shape, port.aval.dtype)), outputs
        )
        return update(outputs, gradients)


def _run_in_tensorflow(
    door: foreign.Door, functions: Sequence[Any], loop: _Loop, choose: Any, repeats: Any
) -> None:
    """The stages use their own variables, which the optimiser updates in place."""
    import tensorflow as tf

    from stoker.pipelining._tensorflow import Stages

    if not all(map(callable, functions)) or not isinstance(loop.infeed, InfeedQueue | None):
        raise NotImplementedError("in a tf.function, give one function a stage and an InfeedQueue")
    optimizers = []

    def stage(number: int, inputs: Any) -> Any:
        values, keywords = (as_tuple(inputs), {}) if number else inputs
        outputs = door.with_autograph(functions[number])(*values, **keywords)
        if choose is None or number < len(functions) - 1:
            return outputs
        choice = choose(*as_tuple(outputs))
        if not isinstance(choice, OptimizerFunctionOutput):
            raise TypeError("optimizer_function must return an OptimizerFunctionOutput")
        optimizers.append(choice.opt)
        return outputs, choice.loss

    inputs = tf.nest.map_structure(tf.convert_to_tensor, loop.inputs)
    element = () if loop.infeed is None else loop.infeed.element_spec
    specs = jax.tree.map(
        lambda x: tf.TensorSpec(list(x.shape), x.dtype.name), _first_arguments(inputs, element)
    )
    stages = Stages(
        [functools.partial(stage, number) for number in range(len(functions))],
        specs,
        None if choose is None else lambda variable: variable.trainable,
    )
    if loop.outfeed.queue is not None:
        loop.outfeed.queue._to_tensor = tf.constant

    def mini_batch(done: Any) -> tuple[Any]:
        _, pairs = stages.run(
            loop.layout,
            loop.count,
            loop.dtype,
            inputs,
            lambda batch, arrays: dataclasses.replace(loop, inputs=arrays)._first_inputs(batch),
            loop.outfeed.gather,
            lambda gathered: loop.outfeed.send(gathered, loop.count),
        )
        if optimizers:
            optimizers[0].apply_gradients(pairs)
        return (done + 1,)

    door.while_loop(lambda done: done < tf.cast(repeats, tf.int32), mini_batch, (0,))


def pipeline(
    computational_stages: Sequence[Any],
    gradient_accumulation_count: int,
    *,
    parameters: Any = None,
    optimizer: Any = None,
    optimizer_function: Callable[..., OptimizerFunctionOutput] | None = None,
    optimizer_state: Any = None,
    gradient_accumulation_dtype: Any = None,
    repeat_count: Any = None,
    iterations: int | None = None,
    inputs: Any = None,
    infeed_queue: InfeedQueue | Stream | None = None,
    outfeed_queue: OutfeedQueue | None = None,
    device_mapping: Sequence[Any] | None = None,
    pipeline_schedule: PipelineSchedule | None = None,
    recomputation_mode: RecomputationMode | None = None,
    outfeed_loss: bool = False,
    outfeed_mask: Sequence[bool] | None = None,
    accumulate_outfeed: bool = False,
    accumulate_outfeed_dtype: Any = None,
) -> Any:
    """Sends micro-batches through the stages, which run side by side on their units.

    The first stage is called as `stage(parameters, *inputs, *element)`, and each later one as
    `stage(parameters, *outputs)`. With an optimiser, the gradients of each
    `gradient_accumulation_count` micro-batches are summed and applied, and the new parameters and
    optimiser state are returned. For `optimizer`, the loss is the last stage's first output.

    In a tf.function the stages take no `parameters`, and the optimiser is Keras's.
    """
    count = check_count("gradient_accumulation_count", gradient_accumulation_count)
    repeats = _count_repeats(repeat_count, iterations, count)
    if not isinstance(infeed_queue, InfeedQueue | Stream | None):
        raise TypeError(f"infeed_queue must be an InfeedQueue, not {type(infeed_queue).__name__}")
    levels = [
        [_stage(function, number == 0) for function in as_tuple(entry)]
        for number, entry in enumerate(computational_stages)
    ]
    widths = [len(level) for level in levels]
    layout = Layout.read(widths, device_mapping, pipeline_schedule, recomputation_mode)
    choose = _choose_optimizer(optimizer, optimizer_function)
    door = foreign.door.get()
    if door and (parameters is not None or optimizer_state is not None):
        raise ValueError("in a tf.function, stages use their own variables: give no parameters")
    if not door and choose is not None and (parameters is None or optimizer_state is None):
        raise ValueError("training needs parameters and an optimizer_state")
    training_only = (optimizer_state, gradient_accumulation_dtype, recomputation_mode)
    if choose is None and any(value is not None for value in training_only):
        raise ValueError(
            "optimizer_state, gradient_accumulation_dtype and recomputation_mode need an optimiser"
        )
    outfeed = _Outfeed(
        outfeed_queue, outfeed_loss, outfeed_mask, accumulate_outfeed, accumulate_outfeed_dtype
    )
    outfeed.check(trains=choose is not None)
    loop = _Loop(
        levels, layout, count, gradient_accumulation_dtype, as_tuple(inputs), infeed_queue, outfeed
    )
    with (
        contextlib.nullcontext() if door else running.on_device(),
        retracing.running_as(layout.count_replicas()),
    ):
        if door:
            return _run_in_tensorflow(door, computational_stages, loop, choose, repeats)
        if choose is None:
            return lax.fori_loop(0, repeats, lambda *_: loop.infer(parameters), None)
        start = (parameters, optimizer_state)
        return lax.fori_loop(0, repeats, lambda _, state: loop.train(choose, *state), start)
