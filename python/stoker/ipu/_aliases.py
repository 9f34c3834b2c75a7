"""The IPU's names that are no modules of their own here: second names, and absent ones."""

import functools
import importlib
import importlib.machinery
import re
import sys
from types import ModuleType
from typing import Any, NoReturn

_PACKAGES = ("stoker.ipu.ops", "stoker.ipu.optimizers")
_IN_KERAS = re.compile(r"([\w.]+\.)?keras\.ipu")
_OWN_OPS = "use TensorFlow's own ops, which the device compiles"
# What the IPU had and Stoker lacks, and the way out.
_ABSENT = {
    "ipu_compiler ipu_estimator ipu_pipeline_estimator ipu_run_config application_compile_op "
    "Model Sequential IpuOptimizer ipu_optimizer ipu_jit_scope": "pass a tf.function to "
    "strategy.run, or use Keras's own classes in the strategy's scope",
    "embedded_runtime serving export_dataset_to_file export_inputs_to_file": "save the model with "
    "Keras, or see docs/saved-steps.md",
    "ipu_multi_worker_strategy horovod distributed": "see docs/replicas.md for several processes",
    "sharding sharding_utils sharded_optimizer within_replica_ops PipelineModel "
    "PipelineSequential": "use pipelining_ops.pipeline, or ipu.keras.PipelineStage",
    "outside_compilation_scope": "send the tensors to an IPUOutfeedQueue",
    "cpu_user_operation codelet_expression_op vertex_edsl": "see docs/custom-ops.md",
    "stochastic_rounding partials_type frontend_attribute": "set IPUConfig's options instead",
    "ALSOptimizer AutomaticLossScalingOptimizer": "use keras.optimizers.LossScaleOptimizer",
    "GradientAccumulationOptimizer CrossReplicaGradientAccumulationOptimizer": "use its V2",
    "data dataset_extractor internal_ops slicing_ops statistics_ops summary_ops f8_ops multi_conv "
    "control_flow_ops grad_util_ops sampled_softmax_loss nce_loss ctc_beam_search_decoder "
    "ctc_beam_search_decoder_with_log_probs CTCInferenceLayer CTCPredictionsLayer losses "
    "EffectiveTransformer PopnnAUGRU PopnnDynamicGRU PopnnDynamicLSTM": _OWN_OPS,
}


def _absence(name: str) -> str | None:
    ways = (way_out for names, way_out in _ABSENT.items() if name in names.split())
    return next((f"Stoker lacks the IPU's {name}: {way_out}" for way_out in ways), None)


def refuse(module: str, name: str) -> NoReturn:
    """A module's `__getattr__`."""
    raise AttributeError(_absence(name) or f"module {module!r} has no attribute {name!r}")


def explain_absences(module: ModuleType) -> None:
    vars(module).setdefault("__getattr__", functools.partial(refuse, module.__name__))


def _import_for_keras(name: str) -> Any:
    if name != "ipu":
        raise AttributeError(f"module 'keras' has no attribute {name!r}")
    return importlib.import_module("stoker.ipu.keras")


def add_to_keras(keras: ModuleType) -> None:
    """Later SDKs have `ipu.keras` as `keras.ipu`."""
    vars(keras).setdefault("__getattr__", _import_for_keras)


class Finder:
    """Gives one module both its names."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        package, _dot, module = name.rpartition(".")
        if package.startswith("stoker.ipu") and (absence := _absence(module)):
            raise ImportError(absence)
        is_second = package in _PACKAGES and module in dir(sys.modules[package])
        if not is_second and not _IN_KERAS.fullmatch(name):
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, alias: ModuleType) -> None:
        name = alias.__name__
        own = "keras" if _IN_KERAS.fullmatch(name) else name.rpartition(".")[2]
        sys.modules[name] = importlib.import_module(f"stoker.ipu.{own}")
