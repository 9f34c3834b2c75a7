"""Layers for replicas."""

from typing import Any

from stoker import replicas
from stoker.layers._base import Layer, compute, saveable


@saveable
class AssumeEqualAcrossReplicas(Layer):
    """`replicas.assume_equal_across_replicas`. Nothing is copied, whatever `inplace` says."""

    def __init__(self, inplace: bool = False, *, check: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.inplace, self.check = inplace, check
        self.supports_masking = True

    def call(self, inputs: Any) -> Any:
        return compute(replicas.assume_equal_across_replicas, inputs, check=self.check)
