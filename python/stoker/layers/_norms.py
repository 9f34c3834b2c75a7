"""The norms as layers."""

from typing import Any

import keras

from stoker.layers._base import Layer, compute, saveable, value_of
from stoker.nn import _norms


class _Norm(Layer):
    groups: int | None = None
    strided_channel_grouping = False

    def __init__(
        self,
        channels_axis: int = -1,
        center: bool = True,
        scale: bool = True,
        epsilon: float = 1e-3,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        _norms.check_epsilon(epsilon, 2)
        self.channels_axis, self.epsilon = channels_axis, epsilon
        self.center, self.scale = center, scale
        self.beta_initializer = keras.initializers.get(beta_initializer)
        self.gamma_initializer = keras.initializers.get(gamma_initializer)
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        channels = input_shape[_norms.check_axis(self.channels_axis, len(input_shape))]
        if channels is None:
            raise ValueError(f"the number of channels must be known, but is not in {input_shape}")
        _norms.check_groups(self.groups, channels)

        def weight(name: str, initializer: Any) -> Any:
            return self.add_weight((channels,), initializer, autocast=False, name=name)

        self.gamma = weight("gamma", self.gamma_initializer) if self.scale else None
        self.beta = weight("beta", self.beta_initializer) if self.center else None

    def call(self, inputs: Any) -> Any:
        return compute(
            _norms.normalise,
            inputs,
            self.groups,
            self.channels_axis,
            value_of(self.gamma),
            value_of(self.beta),
            self.epsilon,
            self.strided_channel_grouping,
        )


@saveable
class GroupNormalization(_Norm):
    """`nn.group_norm`, with gamma and beta as weights."""

    def __init__(
        self,
        groups: int = 2,
        channels_axis: int = -1,
        center: bool = True,
        scale: bool = True,
        epsilon: float = 1e-3,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        strided_channel_grouping: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            channels_axis, center, scale, epsilon, beta_initializer, gamma_initializer, **kwargs
        )
        self.groups = groups
        if strided_channel_grouping is not None:
            self.strided_channel_grouping = strided_channel_grouping


@saveable
class LayerNormalization(_Norm):
    """`nn.layer_norm`: over every axis but the batch, unlike Keras's layer of this name."""

    groups = 1


@saveable
class InstanceNormalization(_Norm):
    """`nn.instance_norm`, with gamma and beta as weights."""
