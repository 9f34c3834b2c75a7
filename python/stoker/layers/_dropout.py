"""Dropout as a layer."""

from collections.abc import Sequence
from typing import Any

import keras

from stoker import nn
from stoker.layers._base import Layer, compute, saveable
from stoker.nn._dropout import check_rate


def seed_generator(seed: int | Sequence[int] | None) -> Any:
    """A pair of integers counts as one."""
    if isinstance(seed, Sequence):
        first, second = seed
        seed = (int(first) * 1_000_003 + int(second)) % (1 << 31)
    return keras.random.SeedGenerator(seed)


@saveable
class Dropout(Layer):
    """`nn.dropout` in training, with a new mask at each step, and otherwise the identity."""

    def __init__(
        self,
        rate: float = 0.5,
        noise_shape: Sequence[int | None] | None = None,
        seed: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_rate(rate)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed
        self.seed_generator = seed_generator(seed)
        self.supports_masking = True

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        return compute(nn.dropout, inputs, self.rate, self.noise_shape, self.seed_generator.next())
