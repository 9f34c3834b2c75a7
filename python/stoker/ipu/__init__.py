"""Stoker under the names of Graphcore's TensorFlow for IPU: `from stoker import ipu`.

Importing it, and configuring, read TF_POPLAR_FLAGS.
 docs/from-ipu.md lists what is the same and what differs.
"""

import functools
import importlib
import sys
from typing import Any

from stoker import _imports
from stoker._keras import private
from stoker._tensorflow import placement
from stoker.ipu import _aliases
from stoker.ipu._config import flags
from stoker.ipu._models import methods

_SUBMODULES = (
    "all_to_all_op",
    "config",
    "cross_replica_ops",
    "cross_replica_optimizer",
    "custom_ops",
    "dataset_benchmark",
    "embedding_ops",
    "functional_ops",
    "gradient_accumulation",
    "gradient_accumulation_optimizer",
    "image_ops",
    "ipu_infeed_queue",
    "ipu_outfeed_queue",
    "ipu_session_run_hooks",
    "ipu_strategy",
    "keras",
    "layers",
    "loops",
    "map_gradient_optimizer",
    "math_ops",
    "nn_ops",
    "normalization_ops",
    "ops",
    "optimizers",
    "pipelining_ops",
    "rand_ops",
    "reduce_scatter_op",
    "replication_ops",
    "rnn_ops",
    "scopes",
    "utils",
)


def _strategy_of(ordinal: int) -> Any:
    from stoker._strategy import Strategy

    return Strategy(ordinal)


flags.read_environment()
sys.meta_path.append(_aliases.Finder())
_imports.when_loaded(private.MODEL, methods.install)
for _name in (*_SUBMODULES, "keras.layers", "keras.optimizers"):
    _imports.when_loaded(f"{__name__}.{_name}", _aliases.explain_absences)
for _name in ("keras", private.TF_KERAS):
    _imports.when_loaded(_name, _aliases.add_to_keras)
_imports.when_loaded("tensorflow", functools.partial(placement.install, _strategy_of))


def __getattr__(name: str) -> Any:
    if name == "outlined_function":
        return __getattr__("functional_ops").outlined_function
    if name not in _SUBMODULES:
        _aliases.refuse(__name__, name)
    return importlib.import_module(f"stoker.ipu.{name}")


def __dir__() -> list[str]:
    return [*_SUBMODULES, "outlined_function"]
