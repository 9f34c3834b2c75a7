"""Embeddings as layers."""

from typing import Any

import keras

from stoker import nn
from stoker.layers._base import Layer, compute, saveable, value_of


def _as_ids(inputs: Any) -> Any:
    """Keras's inputs are floats unless a model says otherwise."""
    inputs = keras.ops.convert_to_tensor(inputs)
    return inputs if keras.backend.is_int_dtype(inputs.dtype) else keras.ops.cast(inputs, "int32")


@saveable
class Embedding(Layer):
    """`nn.embedding_lookup` on a weight of [input_dim, output_dim]."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        clip_indices: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.input_dim, self.output_dim = input_dim, output_dim
        self.clip_indices = clip_indices
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)

    def build(self, input_shape: Any = None) -> None:
        self.embeddings = self.add_weight(
            (self.input_dim, self.output_dim),
            self.embeddings_initializer,
            autocast=False,
            name="embeddings",
        )

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape, self.output_dim)

    def call(self, inputs: Any) -> Any:
        rows = compute(
            nn.embedding_lookup, value_of(self.embeddings), _as_ids(inputs), self.clip_indices
        )
        return keras.ops.cast(rows, self.compute_dtype)


@saveable
class HostEmbedding(Layer):
    """Rows of an `nn.HostEmbedding`, which trains by its own SGD whenever the model does.

    The table is no weight of the model, and is not saved with it. The one weight is the anchor of
    `lookup`, and stays zero.
    """

    def __init__(
        self, embedding: nn.HostEmbedding, clip_indices: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.embedding, self.clip_indices = embedding, clip_indices

    def build(self, input_shape: Any = None) -> None:
        self.anchor = self.add_weight((), "zeros", name="anchor")

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape, self.embedding.table.shape[1])

    def call(self, inputs: Any) -> Any:
        anchor = value_of(self.anchor) if self.trainable else 0.0
        rows = compute(self.embedding.lookup, _as_ids(inputs), self.clip_indices, anchor=anchor)
        return keras.ops.cast(rows, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        raise TypeError(
            "a model with a HostEmbedding layer cannot be saved whole: use save_weights, and keep "
            "the table in a file of its own"
        )
