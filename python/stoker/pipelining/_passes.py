"""Turns stages into the forward and backward tasks of one mini-batch."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from stoker._jax import pipeline
from stoker._jax.pipeline import Place, Port
from stoker.pipelining._accumulation import add_into, gradient_dtype, is_differentiable
from stoker.pipelining._layout import Layout

# function(parameters, state, inputs) gives its outputs and its new state.
StageFunction = Callable[[Any, Any, Any], tuple[Any, Any]]


class Stage(NamedTuple):
    function: StageFunction
    state: Any = ()  # ports that are carried from each micro-batch to the next


class _Call(NamedTuple):
    """A stage and its arguments, of which `varied` are differentiated."""

    place: Place
    stage: Stage
    parameters: Any
    inputs: Any
    varied: list[Port]

    def as_function_of_varied(
        self, state: Any, parameters: Any, inputs: Any
    ) -> tuple[Callable[..., Any], list[Any]]:
        """Takes the traced arguments. Also gives the values of `varied` among them."""
        ports, structure = jax.tree.flatten((self.parameters, self.inputs))
        given = dict(zip(ports, jax.tree.leaves((parameters, inputs)), strict=True))

        def function(varied: list[Any]) -> Any:
            values = given | dict(zip(self.varied, varied, strict=True))
            parameters, inputs = jax.tree.unflatten(structure, [values[port] for port in ports])
            return self.stage.function(parameters, state, inputs)

        return function, [given[port] for port in self.varied]


def _floats(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if is_differentiable(leaf)]


def _float_ports(tree: Any) -> list[Port]:
    return [port for port in jax.tree.leaves(tree) if is_differentiable(port.aval)]


class MiniBatch:
    """Add the stages with `infer` or `train`, then what is wanted of their outputs, then `run`."""

    def __init__(self, layout: Layout, count: int, parameters: Any, dtype: Any = None) -> None:
        self.builder = pipeline.Builder(layout.schedule, count, layout.units)
        self.first = Place(0, layout.mapping[0][0])
        self.last = Place(len(layout.mapping) - 1, layout.mapping[-1][-1])
        self._layout = layout
        self._dtype = dtype
        self._parameters = pipeline.operands(parameters)
        paths = jax.tree.leaves_with_path(self._parameters)
        self._names = {port: jax.tree_util.keystr(path) for path, port in paths}
        self._users: dict[Port, Place] = {}
        self._active: set[Port] = set()  # outputs that may depend on parameters
        self._cotangents: dict[Port, list[Port]] = collections.defaultdict(list)
        # Each task has sums of its own, so that the schedule cannot change the order of additions.
        self._totals: dict[Port, list[Port]] = collections.defaultdict(list)
        self._backward_passes: list[Callable[[], None]] = []

    def _prepare(self, place: Place, stage: Stage, inputs: Any) -> _Call:
        separate = jax.tree.map(lambda port: Port(port.kind, port.aval), inputs)
        used = pipeline.find_used(stage.function, self._parameters, stage.state, separate)
        own = [port for port in self._names if port in used]
        for port in own:
            other = self._users.setdefault(port, place)
            if other.unit != place.unit:
                raise ValueError(
                    f"stage {other.stage} on unit {other.unit} and stage {place.stage} on unit "
                    f"{place.unit} both use parameters{self._names[port]}: stages that share a "
                    "variable must share a unit"
                )
        active = [port for port in jax.tree.leaves(inputs) if port in self._active]
        varied = list(dict.fromkeys(_float_ports(own) + active))
        return _Call(place, stage, self._parameters, inputs, varied)

    def _chain(
        self, levels: Sequence[Sequence[Stage]], values: Any, add: Callable[[_Call], Any]
    ) -> Any:
        for number, (level, units) in enumerate(zip(levels, self._layout.mapping, strict=False)):
            outputs = [
                add(self._prepare(Place(number, unit), stage, values))
                for stage, unit in zip(level, units, strict=True)
            ]
            values = outputs[0] if len(level) == 1 else sum(map(as_tuple, outputs), ())
        return values

    def infer(self, levels: Sequence[Sequence[Stage]], inputs: Any) -> Any:
        return self._chain(levels, inputs, self._add_inference)

    def _add_inference(self, call: _Call) -> Any:
        def task(state: Any, parameters: Any, inputs: Any) -> Any:
            return call.stage.function(parameters, state, inputs)[::-1]

        return self.builder.add(call.place, task, call.stage.state, call.parameters, call.inputs)

    def train(
        self, levels: Sequence[Sequence[Stage]], inputs: Any, loss_of: Callable[[Any], Any]
    ) -> tuple[Any, Port]:
        """Gives the last stage's outputs and the loss. That stage goes both ways in one task."""
        if len(levels[-1]) > 1:
            raise ValueError("the last stage of a training pipeline cannot be concurrent")
        call = self._prepare(
            self.last, levels[-1][0], self._chain(levels[:-1], inputs, self._add_forward)
        )

        def task(kept: Any, parameters: Any, inputs: Any) -> Any:
            function, primals = call.as_function_of_varied(kept[0], parameters, inputs)

            def loss_and_rest(varied: Any) -> Any:
                outputs, state = function(varied)
                return loss_of(outputs), (outputs, state)

            (loss, (outputs, state)), gradients = jax.value_and_grad(loss_and_rest, has_aux=True)(
                primals
            )
            totals, passed = self._divide(call, kept[1], gradients)
            return (state, totals), (outputs, loss, passed)

        kept = (call.stage.state, self._new_totals(call))
        outputs, loss, passed = self.builder.add(
            call.place, task, kept, call.parameters, call.inputs
        )
        self._pass_back(passed, call)
        return outputs, loss

    def _add_forward(self, call: _Call) -> Any:
        def task(state: Any, parameters: Any, inputs: Any) -> Any:
            function, primals = call.as_function_of_varied(state, parameters, inputs)

            def floats_and_all(varied: Any) -> Any:
                outputs, after = function(varied)
                outputs = jax.tree.map(jnp.asarray, outputs)
                return _floats(outputs), (outputs, after)

            recomputing = self._layout.recomputing(floats_and_all)
            _, pull_back, (outputs, after) = jax.vjp(recomputing, primals, has_aux=True)
            return after, (outputs, pull_back)

        outputs, pull_back = self.builder.add(
            call.place, task, call.stage.state, call.parameters, call.inputs
        )
        made = set(_float_ports(outputs)) - set(jax.tree.leaves(call.inputs))
        self._active |= made if call.varied else set()
        self._backward_passes.append(lambda: self._add_backward(call, outputs, made, pull_back))
        return outputs

    def _add_backward(self, call: _Call, outputs: Any, made: set[Port], pull_back: Any) -> None:
        """The gradient of a value that a stage only hands on goes straight to its maker."""
        ports = _float_ports(outputs)
        parts = [self._cotangents.pop(port, []) if port in made else [] for port in ports]

        def task(totals: Any, pull_back: Any, parts: list[list[Any]]) -> Any:
            cotangents = [
                functools.reduce(operator.add, some)
                if some
                else jnp.zeros(port.aval.shape, port.aval.dtype)
                for port, some in zip(ports, parts, strict=True)
            ]
            return self._divide(call, totals, pull_back(cotangents)[0])

        place = Place(call.place.stage, call.place.unit, backward=True)
        passed = self.builder.add(place, task, self._new_totals(call), pull_back, parts)
        self._pass_back(passed, call)

    def _new_totals(self, call: _Call) -> list[Port]:
        own = [port for port in call.varied if port in self._names]
        for port in own:
            dtype = gradient_dtype(self._dtype, port.value)
            self._totals[port].append(pipeline.zeros(port.aval.shape, dtype))
        return [self._totals[port][-1] for port in own]

    def _divide(self, call: _Call, totals: Any, gradients: Any) -> tuple[Any, Any]:
        """Adds the parameters' gradients to their totals, and gives the inputs' too."""
        pairs = list(zip(call.varied, gradients, strict=True))
        own = [gradient for port, gradient in pairs if port in self._names]
        return add_into(totals, own), [each for port, each in pairs if port not in self._names]

    def _pass_back(self, cotangents: list[Port], call: _Call) -> None:
        inputs = [port for port in call.varied if port not in self._names]
        for port, cotangent in zip(inputs, cotangents, strict=True):
            self._cotangents[port].append(cotangent)

    def run(self, wanted: Any) -> tuple[Any, Any]:
        """Gives the arrays of those ports, and the parameters' summed gradients."""
        while self._backward_passes:
            self._backward_passes.pop()()
        arrays, totals = self.builder.run((wanted, [self._totals[port] for port in self._names]))
        gradients = [
            functools.reduce(operator.add, parts)
            if parts
            else jnp.zeros_like(port.value, gradient_dtype(self._dtype, port.value))
            for port, parts in zip(self._names, totals, strict=True)
        ]
        return arrays, jax.tree.unflatten(jax.tree.structure(self._parameters), gradients)


def as_tuple(values: Any) -> tuple[Any, ...]:
    """A named tuple is one value."""
    if values is None:
        return ()
    return tuple(values) if type(values) in (list, tuple) else (values,)
