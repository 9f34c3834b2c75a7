"""Stand-in data, for the flags that take the host's transfers out of a measurement."""

from typing import Any

import numpy as np

from stoker import _arrays, _core, config

_FLAGS = {"flags.use_synthetic_data", "flags.null_data_feed", "flags.synthetic_data_categories"}


def replaces(category: str) -> bool:
    """Whether the flags ask for synthetic data in this category."""
    if _FLAGS.isdisjoint(_core.applied_options()):  # much quicker than what follows
        return False
    if config.get_option("flags.use_synthetic_data"):
        return True
    if category == "infeed" and config.get_option("flags.null_data_feed"):
        return True
    return category in config.get_option("flags.synthetic_data_categories")


def initializer() -> str:
    return str(config.get_option("flags.synthetic_data_initializer"))


def array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> _arrays.Array:
    """Random integers are 0 or 1, so that they are valid as labels and as indices."""
    kind = initializer()
    if kind not in ("random", "uniform", "normal"):
        return np.full(shape, float(kind or 0)).astype(dtype)
    generator = np.random.default_rng(0)
    if dtype.kind in "biu":
        return np.asarray(generator.integers(0, 2, shape), dtype)
    draw = generator.standard_normal if kind == "normal" else generator.random
    return np.asarray(draw(shape), dtype)
