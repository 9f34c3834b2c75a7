"""Stoker under the names of Graphcore's TensorFlow for IPU: `from stoker import ipu`.

Importing it, and configuring, read TF_POPLAR_FLAGS.
 docs/from-ipu.md lists what is the same and what differs.
"""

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
    "optimizers",
    "pipelining_ops",
    "rand_ops",
    "reduce_scatter_op",
    "replication_ops",
    "rnn_ops",
    "scopes",
    "utils",
)

# What the IPU had and Stoker lacks, and the way out.
_ABSENT = {
    "ipu_compiler ipu_estimator ipu_pipeline_estimator ipu_run_config application_compile_op "
    "embedded_runtime": "pass a tf.function to strategy.run, or use Keras",
    "ipu_multi_worker_strategy horovod": "see docs/replicas.md for several processes",
    "sharding sharding_utils sharded_optimizer": "use pipelining_ops.pipeline",
    "data dataset_extractor image_ops internal_ops math_ops slicing_ops statistics_ops summary_ops "
    "map_gradient_optimizer vertex_edsl": "use TensorFlow's own ops, which the device compiles",
}

flags.read_environment()
sys.meta_path.append(_aliases.Finder())
_imports.when_loaded(private.MODEL, methods.install)
_imports.when_loaded("tensorflow", placement.install)


def __getattr__(name: str) -> Any:
    if name == "outlined_function":
        return __getattr__("functional_ops").outlined_function
    for names, way_out in _ABSENT.items():
        if name in names.split():
            raise AttributeError(f"Stoker has no ipu.{name}: {way_out}")
    if name not in _SUBMODULES:
        raise AttributeError(f"module 'stoker.ipu' has no attribute {name!r}")
    return importlib.import_module(f"stoker.ipu.{name}")


def __dir__() -> list[str]:
    return [*_SUBMODULES, "outlined_function"]
