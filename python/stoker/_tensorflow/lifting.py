"""TensorFlow's functions inside JAX's, for the stages of a pipeline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf

from stoker import errors
from stoker._jax import modules
from stoker._tensorflow import door, graphs, lowering


def _type_of(tensor: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    spec = door.array_spec(tensor)
    return spec.shape, spec.dtype


class _Module:
    """A function of a list of tensors. A variable's key is the id of its handle."""

    def __init__(self, function: Callable[..., Any], specs: Sequence[Any]) -> None:
        traced = tf.function(function, autograph=False, jit_compile=True)
        self.concrete = traced.get_concrete_function(*specs)
        self.variables = {id(v.handle): v for v in self.concrete.variables}
        self._inputs = [
            *(lowering.Input(np.empty(*_type_of(spec))) for spec in specs),
            *map(self._describe, self.concrete.captured_inputs),
        ]
        with tf.init_scope():
            self.lowered = lowering.lower(self.concrete, self._inputs, ())
        graphs.keep(self.concrete)
        self._bytecode = self.lowered.bytecode(for_jax=True)
        self._written = [id(self._inputs[i].handle) for i in self.lowered.written]
        self.variables.pop(id(door.order().handle), None)
        self.state = [key for key in self._written if key in self.variables]

    def _describe(self, capture: Any) -> lowering.Input:
        if tf.is_symbolic_tensor(capture):
            raise errors.UnimplementedError(
                f"a stage uses {capture.name} of the function around it: pass that in `inputs`"
            )
        if capture.dtype != tf.resource:
            return lowering.Input(capture.numpy())
        return lowering.Input(np.empty(*_type_of(self.variables[id(capture)])), capture)

    def __call__(self, arrays: Sequence[Any], values: Mapping[int, Any]) -> tuple[Any, Any]:
        """Gives the results, and the new values of `state`."""
        captured = (
            x.value if x.handle is None else values.get(id(x.handle), np.float32(0))
            for x in self._inputs[len(arrays) :]
        )
        given = [*arrays, *captured]
        types = [_type_of(output) for output in self.concrete.outputs]
        written = (self._inputs[i].value for i in self.lowered.written)
        results = modules.call(
            self._bytecode,
            [np.float32(0), *(given[i] for i in self.lowered.params)],
            [*types, *((x.shape, x.dtype) for x in written)],
        )
        after = dict(zip(self._written, results[len(types) :], strict=True))
        return results[: len(types)], [after[key] for key in self.state]


class Lifted:
    """A function of one nest of tensors, as JAX can call and differentiate it.

    TensorFlow cannot hand over what its backward pass needs, so that pass runs the function again.
    """

    _structure: Any
    _output_structure: Any

    def __init__(
        self, function: Callable[[Any], Any], specs: Any, is_trained: Callable[[Any], bool]
    ) -> None:
        self._function = function
        self._specs, self._structure = jax.tree.flatten(specs)
        self._forward = _Module(self._flat, self._specs)
        self.variables, self.state = self._forward.variables, self._forward.state
        self.trained = [key for key, variable in self.variables.items() if is_trained(variable)]
        outputs = [tf.TensorSpec(*_type_of(x)) for x in self._forward.concrete.outputs]
        self.output_specs = self._output_structure.unflatten(outputs)
        self._varied = [i for i, x in enumerate(self._specs) if x.dtype.is_floating]
        self._floats = {i: x for i, x in enumerate(outputs) if x.dtype.is_floating}

    def _flat(self, *tensors: Any) -> list[Any]:
        outputs = self._function(self._structure.unflatten(tensors))
        leaves, self._output_structure = jax.tree.flatten(outputs)
        return [tf.convert_to_tensor(leaf) for leaf in leaves]

    def _gradients(self, *tensors: Any) -> list[Any]:
        inputs, given = tensors[: len(self._specs)], tensors[len(self._specs) :]
        sources = [*(inputs[i] for i in self._varied), *(self.variables[k] for k in self.trained)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = self._flat(*inputs)
        gradients = tape.gradient([outputs[i] for i in self._floats], sources, list(given))
        return [
            tf.zeros(x.shape, x.dtype)
            if g is None
            else tf.ensure_shape(tf.convert_to_tensor(g), x.shape)
            for x, g in zip(sources, gradients, strict=True)
        ]

    def prepare_gradient(self) -> None:
        text = self._forward.lowered.text
        if "stablehlo.rng " in text or f'"{door.DRAWS} ' in text:
            raise errors.UnimplementedError(
                "a stage runs again for its gradients, and tf.random would give it other numbers: "
                "use Keras's Dropout, keras.random with a SeedGenerator, or a stateless op"
            )
        self._backward = _Module(self._gradients, [*self._specs, *self._floats.values()])

    def __call__(self, values: Mapping[int, Any], inputs: Any) -> tuple[Any, list[Any]]:
        """`values` has one for each of `variables`. Gives the outputs and the new `state`."""
        call = jax.custom_vjp(self._forward)
        call.defvjp(lambda *args: (self._forward(*args), args), self._pull_back)
        outputs, state = call(jax.tree.leaves(inputs), {key: values[key] for key in self.variables})
        return self._output_structure.unflatten(outputs), state

    def _pull_back(self, args: Any, cotangents: Any) -> Any:
        arrays, values = args
        given = [jnp.asarray(cotangents[0][i]) for i in self._floats]
        gradients, _ = self._backward([*arrays, *given], values)
        of_inputs = dict(zip(self._varied, gradients, strict=False))
        of_variables = dict(zip(self.trained, gradients[len(self._varied) :], strict=True))
        return (
            list(map(of_inputs.get, range(len(arrays)))),
            {key: of_variables.get(key) for key in values},
        )
