"""LSTM and GRU over whole sequences. The inputs of all steps go through one matrix product."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from stoker._device.foreign import also_tensorflow

_State = tuple[jax.Array, ...]


def _product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    wide = jnp.promote_types(x.dtype, jnp.float32)
    return jnp.matmul(x.astype(wide), kernel.astype(wide))


def _shaped(name: str, value: Any, *shape: int) -> jax.Array:
    array = jnp.asarray(value)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


class _Sequence:
    """The inputs, with time first."""

    def __init__(self, inputs: Any, recurrent_kernel: Any, gates: int, time_major: bool) -> None:
        inputs = jnp.asarray(inputs)
        if inputs.ndim != 3 or not jnp.issubdtype(inputs.dtype, jnp.floating):
            raise ValueError(f"inputs must be floats with three axes, not {jax.typeof(inputs)}")
        self._time_major = time_major
        self._inputs = self._swap(inputs)
        self._wide = jnp.promote_types(inputs.dtype, jnp.float32)
        self.units = len(recurrent_kernel)
        self._width = gates * self.units
        self.recurrent = _shaped("recurrent_kernel", recurrent_kernel, self.units, self._width)

    def _swap(self, x: jax.Array) -> jax.Array:
        return x if self._time_major else x.swapaxes(0, 1)

    def project(self, kernel: Any) -> jax.Array:
        return _product(self._inputs, _shaped("kernel", kernel, self._inputs.shape[2], self._width))

    def state(self, value: Any) -> jax.Array:
        shape = self._inputs.shape[1], self.units
        given = jnp.zeros(shape) if value is None else _shaped("initial_state", value, *shape)
        return given.astype(self._wide)

    def scan(
        self, step: Callable[[_State, jax.Array], _State], state: _State, xs: jax.Array, mask: Any
    ) -> tuple[jax.Array, _State]:
        """The first part of the state is the output."""
        if mask is not None:
            mask = self._swap(_shaped("mask", mask, *self._swap(xs).shape[:2]))[..., None]

        def advance(before: _State, item: tuple[jax.Array, Any]) -> tuple[_State, jax.Array]:
            after = step(before, item[0])
            if mask is not None:
                after = tuple(jnp.where(item[1], *pair) for pair in zip(after, before, strict=True))
            return after, after[0]

        state, outputs = jax.lax.scan(advance, state, (xs, mask))
        dtype = self._inputs.dtype
        return self._swap(outputs).astype(dtype), tuple(part.astype(dtype) for part in state)


@also_tensorflow
def lstm(
    inputs: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any = None,
    *,
    initial_state: Any = None,
    mask: Any = None,
    time_major: bool = False,
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Returns the output of each step, and the last state as (output, cell).

    The gates are input, forget, candidate and output: `kernel` is [features, 4 * units],
    `recurrent_kernel` [units, 4 * units] and `bias` [4, units]. Where `mask` is false, a step keeps
    the state and repeats the output.
    """
    sequence = _Sequence(inputs, recurrent_kernel, 4, time_major)
    xs = sequence.project(kernel)
    if bias is not None:
        xs += _shaped("bias", bias, 4, sequence.units).ravel()

    def step(state: _State, x: jax.Array) -> _State:
        admit, forget, candidate, emit = jnp.split(x + _product(state[0], sequence.recurrent), 4, 1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        return jax.nn.sigmoid(emit) * jnp.tanh(cell), cell

    output, cell = (None, None) if initial_state is None else initial_state
    start = sequence.state(output), sequence.state(cell)
    outputs, (output, cell) = sequence.scan(step, start, xs, mask)
    return outputs, (output, cell)


@also_tensorflow
def gru(
    inputs: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any = None,
    *,
    initial_state: Any = None,
    mask: Any = None,
    time_major: bool = False,
    reset_after: bool = True,
) -> tuple[jax.Array, jax.Array]:
    """Returns the output of each step, and the last state.

    The gates are update, reset and candidate, laid out as for `lstm`. With `reset_after` the reset
    gate scales the recurrent product, and `bias` is [3, 2, units], for the input and for the
    state. Otherwise it scales the state before that product, and `bias` is [3, units].
    """
    sequence = _Sequence(inputs, recurrent_kernel, 3, time_major)
    units, xs = sequence.units, sequence.project(kernel)
    state_bias: Any = 0
    if bias is not None and reset_after:
        bias, state_bias = _shaped("bias", bias, 3, 2, units).swapaxes(0, 1)
        state_bias = state_bias.ravel()
    if bias is not None:
        xs += _shaped("bias", bias, 3, units).ravel()
    weights = sequence.recurrent
    early = weights if reset_after else weights[:, : 2 * units]

    def step(state: _State, x: jax.Array) -> _State:
        product = _product(state[0], early) + state_bias
        gates = jax.nn.sigmoid(x[:, : 2 * units] + product[:, : 2 * units])
        update, reset = jnp.split(gates, 2, 1)
        if reset_after:
            recalled = reset * product[:, 2 * units :]
        else:
            recalled = _product(reset * state[0], weights[:, 2 * units :])
        return (update * state[0] + (1 - update) * jnp.tanh(x[:, 2 * units :] + recalled),)

    outputs, (last,) = sequence.scan(step, (sequence.state(initial_state),), xs, mask)
    return outputs, last
