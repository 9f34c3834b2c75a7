"""Stoker under the names of Graphcore's TensorFlow for IPU: `from stoker import ipu`.

Importing it reads TF_POPLAR_FLAGS. docs/from-ipu.md lists what is the same and what differs.
"""

import importlib
from typing import Any

from stoker.ipu._config import flags

_SUBMODULES = (
    "all_to_all_op",
    "config",
    "cross_replica_ops",
    "cross_replica_optimizer",
    "custom_ops",
    "dataset_benchmark",
    "embedding_ops",
    "functional_ops",
    "gradient_accumulation_optimizer",
    "ipu_infeed_queue",
    "ipu_outfeed_queue",
    "ipu_session_run_hooks",
    "ipu_strategy",
    "keras",
    "layers",
    "loops",
    "nn_ops",
    "normalization_ops",
    "ops",
    "pipelining_ops",
    "rand_ops",
    "reduce_scatter_op",
    "replication_ops",
    "rnn_ops",
    "utils",
)

flags.read_environment()


def __getattr__(name: str) -> Any:
    if name == "outlined_function":
        return __getattr__("functional_ops").outlined_function
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'stoker.ipu' has no attribute {name!r}")
    return importlib.import_module(f"stoker.ipu.{name}")


def __dir__() -> list[str]:
    return [*_SUBMODULES, "outlined_function"]
