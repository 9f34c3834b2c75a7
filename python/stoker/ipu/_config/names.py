"""The IPU's options and flags, and what each is here.

A name that the library's table has is that option. Any other has no effect, or is refused.
"""

import dataclasses
import enum
import functools
import warnings
from collections.abc import Mapping
from typing import Any

from stoker._config import options as _options
from stoker._config.options import AttributeMetadata


class NoEffectWarning(UserWarning):
    """An option of the IPU's that does nothing on this device."""


def warn_no_effect(name: str, stacklevel: int) -> None:
    warnings.warn(f"{name} has no effect on Stoker", NoEffectWarning, stacklevel=stacklevel + 1)


def without_effect(**arguments: tuple[Any, Any]) -> None:
    """Takes each argument's value and its default."""
    for name, (value, default) in arguments.items():
        if value != default:
            warn_no_effect(name, stacklevel=3)


def check_host(argument: str, device: str) -> None:
    if "cpu" not in device.lower():
        raise ValueError(f"the host configures the devices, so `{argument}` cannot be {device!r}")


class SchedulingAlgorithm(enum.Enum):
    CHOOSE_BEST = ""
    CLUSTERING = "Clustering"
    POST_ORDER = "PostOrder"
    LOOK_AHEAD = "LookAhead"
    SHORTEST_PATH = "ShortestPath"
    Clustering = CLUSTERING


class MergeRemoteBuffersBehaviour(enum.Enum):
    NO_MERGING = False
    MERGE = True
    IF_BENEFICIAL = None


class StochasticRoundingBehaviour(enum.Enum):
    OFF = 0
    ON = 1
    REPLICA_IDENTICAL_ONLY = 2

    @staticmethod
    def from_bool(value: bool) -> "StochasticRoundingBehaviour":
        return StochasticRoundingBehaviour(int(bool(value)))


class ExecutionProfileType(enum.Enum):
    NO_PROFILE = 0
    DEVICE_PROFILE = 1
    IPU_PROFILE = 2
    TILE_PROFILE = 3


# Every option, with the IPU's default.
DEFAULTS: dict[str, Any] = {
    "allow_recompute": False,
    "auto_select_ipus": [],
    "compilation_poplar_options": {},
    "convolutions.poplar_options": {},
    "device_connection.enable_remote_buffers": False,
    "device_connection.type": "always",
    "device_connection.version": "",
    "experimental.always_rearrange_copies_on_the_host": False,
    "experimental.enable_prng_stability": False,
    "experimental.enable_remote_buffer_embedding": False,
    "experimental.multi_replica_distribution.process_count": 0,
    "experimental.multi_replica_distribution.process_index": 0,
    "floating_point_behaviour.div0": False,
    "floating_point_behaviour.esr": False,
    "floating_point_behaviour.inv": False,
    "floating_point_behaviour.nanoo": False,
    "floating_point_behaviour.oflo": False,
    "floating_point_behaviour.set_all": False,
    "gcl_poplar_options": {},
    "io_tiles.available_memory_proportion": 0.9,
    "io_tiles.num_io_tiles": 0,
    "io_tiles.place_ops_on_io_tiles": False,
    "ipu_model.compile_ipu_code": True,
    "ipu_model.tiles_per_ipu": 0,
    "ipu_model.version": "ipu2",
    "matmuls.clear_pass_type": False,
    "matmuls.poplar_options": {},
    "norms.experimental.distributed_batch_norm_replica_group_size": 1,
    "norms.use_stable_statistics": True,
    "optimizations.cholesky_block_size": 0,
    "optimizations.combine_embedding_lookups": False,
    "optimizations.combine_matmuls": False,
    "optimizations.enable_dynamic_slice_replacement": True,
    "optimizations.enable_fast_math": False,
    "optimizations.enable_gather_simplifier": True,
    "optimizations.enable_graph_outlining": True,
    "optimizations.math.dot_strength": True,
    "optimizations.math.fast": False,
    "optimizations.maximum_all_gather_buffer_size": 0,
    "optimizations.maximum_cross_replica_sum_buffer_size": 0,
    "optimizations.maximum_inter_ipu_copies_buffer_size": 0,
    "optimizations.maximum_reduce_many_buffer_size": 0,
    "optimizations.maximum_reduce_scatter_buffer_size": 0,
    "optimizations.maximum_send_recv_cluster_size": 0,
    "optimizations.merge_infeed_io_copies": False,
    "optimizations.merge_remote_buffers": MergeRemoteBuffersBehaviour.IF_BENEFICIAL,
    "optimizations.minimum_remote_tensor_size": 128,
    "optimizations.prefetch_data_streams": True,
    "optimizations.triangular_solve_expander_block_size": 0,
    "pooling.poplar_options": {},
    "scheduling.algorithm": SchedulingAlgorithm.CHOOSE_BEST,
    "scheduling.maximum_scheduler_lookahead_depth": 5,
    "scheduling.maximum_scheduler_search_space_size": 64,
    "select_ipus": [],
    "selection_order": "auto",
    "serialization_output_folder": "",
    "slices.poplar_options": {},
}

FLAGS = (
    "dump_schedule_as_dot",
    "dump_text_reports_to_stdio",
    "executable_cache_path",
    "fallback_scheduler",
    "help",
    "log_cycle_count",
    "max_compilation_threads",
    "max_infeed_threads",
    "null_data_feed",
    "on_demand_device_poll_time",
    "on_demand_device_timeout",
    "save_interval_report",
    "save_vertex_graph",
    "show_progress_bar",
    "sync_replica_start",
    "synthetic_data_categories",
    "synthetic_data_initializer",
    "tensor_map_file_path",
    "use_ipu_model",
    "use_synthetic_data",
    "while_loop_brute_force_max_trip_count",
)

RENAMED = {"auto_select_ipus": "auto_select_units", "select_ipus": "select_units"}

# Each is an older name of the other.
DEPRECATED = {"optimizations.enable_fast_math": "optimizations.math.fast"}
SYNONYMS = {name: pair for pair in DEPRECATED.items() for name in pair}


def _describe(name: str, default: Any) -> AttributeMetadata:
    newer = DEPRECATED.get(name)
    native = _options.table().get(newer or RENAMED.get(name, name))
    deprecated_msg = f"use {newer}" if newer else None
    if native is None:
        return AttributeMetadata(
            name, "Has no effect on Stoker.", (type(default),), default, deprecated_msg
        )
    types = native.types
    if isinstance(default, enum.Enum):
        types += (type(default),)
    if name == "floating_point_behaviour.esr":
        types += (StochasticRoundingBehaviour,)
    default = native.default if native._choices else default
    return dataclasses.replace(
        native, name=name, types=types, default=default, deprecated_msg=deprecated_msg
    )


@functools.cache
def options() -> Mapping[str, AttributeMetadata]:
    """The IPU's options, and then those that only Stoker has."""
    ours = {k: v for k, v in _options.table().items() if k not in (*DEFAULTS, *RENAMED.values())}
    return {**{name: _describe(name, default) for name, default in DEFAULTS.items()}, **ours}
