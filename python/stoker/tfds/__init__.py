"""Reads the folders that TensorFlow Datasets has prepared: `import stoker.tfds as tfds`.

It has TFDS's names and order, needs neither TFDS nor TensorFlow, and downloads nothing.
"""

from stoker.tfds import core, decode, features
from stoker.tfds._builder import ReadConfig, as_numpy, builder, builder_from_directory, load
from stoker.tfds._splits import Split, even_splits, split_for_jax_process

__all__ = [
    "ReadConfig",
    "Split",
    "as_numpy",
    "builder",
    "builder_from_directory",
    "core",
    "decode",
    "even_splits",
    "features",
    "load",
    "split_for_jax_process",
]
