"""Embeddings, with the IPU's names and arguments."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np

from stoker import nn
from stoker.ipu._config.names import without_effect

__all__ = [
    "HostEmbedding",
    "HostEmbeddingOptimizerSpec",
    "HostEmbeddingSGDGAOptimizerSpec",
    "create_host_embedding",
    "embedding_lookup",
]


def _check_serialization(factor: int, rows: int) -> None:
    if factor < 1 or rows % factor:
        raise ValueError(f"a serialization_factor of {factor} does not divide {rows} rows")
    without_effect(serialization_factor=(factor, 1))


def embedding_lookup(
    params: Any, ids: Any, name: str | None = None, serialization_factor: int = 1
) -> jax.Array:
    _check_serialization(serialization_factor, np.shape(params)[0])
    with jax.named_scope(name or "embedding_lookup"):
        return nn.embedding_lookup(params, ids)


@dataclasses.dataclass(frozen=True)
class HostEmbeddingOptimizerSpec:
    learning_rate: float


@dataclasses.dataclass(frozen=True)
class HostEmbeddingSGDGAOptimizerSpec(HostEmbeddingOptimizerSpec):
    accumulation_factor: int


class HostEmbedding(nn.HostEmbedding):
    """What `create_host_embedding` makes."""

    name = ""

    @contextlib.contextmanager
    def register(self) -> Iterator[Self]:
        """The table works outside this block too."""
        yield self

    def get_embedding_tensor(self) -> Any:
        return self.table

    def lookup(self, indices: Any, clip_indices: bool = False, *, anchor: Any = None) -> jax.Array:
        if anchor is None and self.learning_rate is not None:
            warnings.warn(
                f"this lookup will not train the host embedding {self.name}: pass one of the "
                "differentiated arrays as anchor",
                stacklevel=2,
            )
        return super().lookup(indices, clip_indices, anchor=anchor)


def create_host_embedding(
    name: str,
    shape: tuple[int, int],
    dtype: Any,
    partition_strategy: str = "TOKEN",
    optimizer_spec: HostEmbeddingOptimizerSpec | None = None,
    initializer: Any = None,
) -> HostEmbedding:
    if partition_strategy not in ("TOKEN", "ENCODING"):
        raise ValueError(f"partition_strategy is TOKEN or ENCODING, not {partition_strategy!r}")
    without_effect(partition_strategy=(partition_strategy, "TOKEN"))
    embedding = HostEmbedding.create(
        shape,
        dtype,
        initializer=initializer,
        learning_rate=None if optimizer_spec is None else optimizer_spec.learning_rate,
        accumulation=getattr(optimizer_spec, "accumulation_factor", 1),
    )
    embedding.name = name
    return embedding
