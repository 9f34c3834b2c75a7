"""LSTM and GRU as layers."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from stoker import nn
from stoker.layers._base import Layer, compute, saveable, value_of
from stoker.layers._dropout import seed_generator
from stoker.nn._dropout import check_rate


class _Recurrent(Layer):
    """Subclasses give `_gates`, `_state_parts`, `_make_bias` and `_run`."""

    def __init__(
        self,
        units: int,
        *,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        dropout: float = 0.0,
        dropout_seed: int | Sequence[int] | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        stateful: bool = False,
        time_major: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if units < 1:
            raise ValueError(f"units must be at least 1, not {units}")
        check_rate(dropout)
        self.units, self.use_bias = units, use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.recurrent_initializer = keras.initializers.get(recurrent_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.dropout, self.dropout_seed = dropout, dropout_seed
        self.seed_generator = seed_generator(dropout_seed) if dropout else None
        self.return_sequences, self.return_state = return_sequences, return_state
        self.stateful, self.time_major = stateful, time_major
        self.supports_masking = True

    def _state_shape(self, sequences_shape: Any) -> tuple[Any, int]:
        return sequences_shape[int(self.time_major)], self.units

    def build(self, sequences_shape: Any) -> None:
        if len(sequences_shape) != 3 or sequences_shape[2] is None:
            raise ValueError(f"the inputs need three axes, the last known, not {sequences_shape}")
        width, state_shape = self._gates * self.units, self._state_shape(sequences_shape)
        if self.stateful and state_shape[0] is None:
            raise ValueError("a stateful layer needs a fixed batch size")
        self.kernel = self.add_weight(
            (sequences_shape[2], width), self.kernel_initializer, name="kernel"
        )
        self.recurrent_kernel = self.add_weight(
            (self.units, width), self.recurrent_initializer, name="recurrent_kernel"
        )
        self.bias = self._make_bias() if self.use_bias else None
        self.states = [
            self.add_weight(state_shape, "zeros", trainable=False, name=f"state_{i}")
            for i in range(self._state_parts if self.stateful else 0)
        ]

    def reset_state(self) -> None:
        """Zeroes what a stateful layer carries from batch to batch."""
        for state in self.states:
            state.assign(keras.ops.zeros(state.shape, state.dtype))

    def reset_states(self) -> None:
        self.reset_state()

    def _with_states(self, output: Any, states: Sequence[Any]) -> Any:
        return (output, *states) if self.return_state else output

    def compute_output_shape(self, sequences_shape: Any) -> Any:
        state = self._state_shape(sequences_shape)
        output = (*sequences_shape[:2], self.units) if self.return_sequences else state
        return self._with_states(output, [state] * self._state_parts)

    def compute_mask(self, _: Any, mask: Any) -> Any:
        return self._with_states(
            mask if self.return_sequences else None, [None] * self._state_parts
        )

    def call(
        self, sequences: Any, initial_state: Any = None, mask: Any = None, training: bool = False
    ) -> Any:
        if training and self.seed_generator is not None:
            sequences = compute(
                nn.dropout, sequences, self.dropout, seed=self.seed_generator.next()
            )
        given = self.states if initial_state is None else keras.tree.flatten(initial_state)
        if given and len(given) != self._state_parts:
            raise ValueError(f"initial_state has {len(given)} parts, not {self._state_parts}")
        outputs, states = compute(
            self._run,
            [sequences, *map(value_of, (self.kernel, self.recurrent_kernel, self.bias))],
            [value_of(part) for part in given],
            mask=mask,
            time_major=self.time_major,
        )
        for variable, value in zip(self.states, states, strict=False):
            variable.assign(value)
        return self._with_states(outputs if self.return_sequences else states[0], states)


@saveable
class LSTM(_Recurrent):
    """`nn.lstm` with its weights. `unit_forget_bias` starts the forget gate's bias at one."""

    _gates, _state_parts = 4, 2

    def __init__(self, units: int, *, unit_forget_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.unit_forget_bias = unit_forget_bias

    def _make_bias(self) -> Any:
        def initializer(shape: Any, dtype: Any = None) -> Any:
            is_one = (np.arange(4) == 1)[:, None] & self.unit_forget_bias
            return keras.ops.where(
                is_one, keras.ops.ones((), dtype), self.bias_initializer(shape, dtype)
            )

        return self.add_weight((4, self.units), initializer, name="bias")

    def _run(self, arrays: list[Any], state: list[Any], **options: Any) -> Any:
        return nn.lstm(*arrays, initial_state=state or None, **options)


@saveable
class GRU(_Recurrent):
    """`nn.gru` with its weights."""

    _gates, _state_parts = 3, 1

    def __init__(self, units: int, *, reset_after: bool = True, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.reset_after = reset_after

    def _make_bias(self) -> Any:
        shape = (3, 2, self.units) if self.reset_after else (3, self.units)
        return self.add_weight(shape, self.bias_initializer, name="bias")

    def _run(self, arrays: list[Any], state: list[Any], **options: Any) -> Any:
        start = state[0] if state else None
        outputs, last = nn.gru(
            *arrays, initial_state=start, reset_after=self.reset_after, **options
        )
        return outputs, [last]
