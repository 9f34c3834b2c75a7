"""A Dataset as Keras's trainers want it."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from stoker import _nest
from stoker._keras.private import DataAdapter, data_adapter_utils
from stoker.data._dataset import Dataset


class DatasetAdapter(DataAdapter):  # type: ignore[misc]
    """Takes the arguments of Keras's get_data_adapter, and treats them as for a tf.data.Dataset:
    the dataset does its own batching and shuffling."""

    has_partial_batch = None
    partial_batch_size = None

    def __init__(
        self,
        x: Dataset,
        y: Any = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
        steps_per_epoch: int | None = None,
        shuffle: bool = False,
        class_weight: dict[int, float] | None = None,
    ) -> None:
        for name, value in (("y", y), ("sample_weight", sample_weight)):
            if value is not None:
                raise ValueError(f"with a Dataset as x, {name} must be part of its elements")
        spec = x.element_spec
        if class_weight is not None and not (isinstance(spec, tuple) and len(spec) == 2):
            raise ValueError("class_weight needs a Dataset of (inputs, targets)")
        distribution = keras.distribution.distribution()
        if all(
            getattr(distribution, n, False) for n in ("_is_multi_process", "auto_shard_dataset")
        ):
            raise ValueError("give each process its own files, and set auto_shard_dataset=False")
        self.dataset = x
        self._class_weight = class_weight

    @property
    def plain_dataset(self) -> Dataset | None:
        """The dataset, if its elements are the batches just as they are."""
        return self.dataset if self._class_weight is None else None

    def get_numpy_iterator(self) -> Iterator[Any]:
        if self._class_weight is None:
            return self.dataset.as_numpy_iterator()
        weigh = data_adapter_utils.class_weight_to_sample_weights
        return ((x, y, weigh(y, self._class_weight)) for x, y in self.dataset.as_numpy_iterator())

    def get_jax_iterator(self, super_batch: int | None = None) -> Any:
        batches = self.get_numpy_iterator()
        if not super_batch:
            return batches
        return data_adapter_utils.super_batch_iterator(batches, super_batch, stack_fn=np.stack)

    def get_tf_dataset(self) -> Any:
        import tensorflow as tf

        spec = _nest.map_leaves(
            lambda leaf: tf.TensorSpec(leaf.shape.as_list(), leaf.dtype.name),
            self.dataset.element_spec,
        )
        if self._class_weight is not None:
            spec = (*spec, tf.TensorSpec([None], keras.config.floatx()))
        return tf.data.Dataset.from_generator(self.get_numpy_iterator, output_signature=spec)

    def get_torch_dataloader(self) -> Any:
        return data_adapter_utils.get_torch_dataloader(self.get_numpy_iterator())

    @property
    def num_batches(self) -> int | None:
        count = self.dataset.cardinality()
        return count if count >= 0 else None

    @property
    def batch_size(self) -> Any:
        shape = _nest.flatten(self.dataset.element_spec)[0].shape
        return shape[0] if shape.rank else None
