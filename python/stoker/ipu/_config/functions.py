"""The function style of configuring, which IPUConfig replaced. Each setter returns `opts`.

The defaults are the old ones: a bare call may switch an option on.
"""

import warnings
from collections.abc import Mapping
from typing import Any, NoReturn

from stoker import errors
from stoker.ipu._config import names
from stoker.ipu.config import IPUConfig

__all__ = [
    "KeyId",
    "VerificationOptions",
    "auto_select_ipus",
    "create_ipu_config",
    "select_ipus",
    "set_compilation_options",
    "set_convolution_options",
    "set_experimental_multi_replica_distribution_options",
    "set_floating_point_behaviour_options",
    "set_gcl_options",
    "set_io_tile_options",
    "set_ipu_connection_type",
    "set_ipu_model_options",
    "set_matmul_options",
    "set_norm_options",
    "set_optimization_options",
    "set_pooling_options",
    "set_recomputation_options",
    "set_report_options",
    "set_serialization_options",
    "set_transfer_options",
    "set_verification_options",
]

_Options = Mapping[str, str] | None


def _set(opts: IPUConfig, values: Mapping[str, Any], category: str = "") -> IPUConfig:
    """None leaves an option as it is, and a dictionary adds to the keys that it has."""
    if not isinstance(opts, IPUConfig):
        raise TypeError(f"the first argument must come from create_ipu_config, not {opts!r}")
    warnings.warn("These functions are deprecated: use IPUConfig", DeprecationWarning, stacklevel=3)
    for name, value in values.items():
        if isinstance(value, Mapping):
            value = {**getattr(opts, category + name), **value}
        if value is not None:
            setattr(opts, category + name, value)
    return opts


def _ignore(**arguments: object) -> None:
    for name, value in arguments.items():
        if value and value is not names.ExecutionProfileType.NO_PROFILE:
            names.warn_no_effect(name, stacklevel=3)


def create_ipu_config(
    profiling: bool = False,
    enable_ipu_events: bool = False,
    use_poplar_text_report: bool = False,
    use_poplar_cbor_report: bool = False,
    profile_execution: names.ExecutionProfileType | bool | None = None,
    enable_poplar_serialized_graph: bool = False,
    report_every_nth_execution: int = 0,
    max_report_size: int | None = None,
    report_directory: str = "",
    scheduler_selection: names.SchedulingAlgorithm | str = "",
    always_rearrange_copies_on_the_host: bool = False,
    merge_infeed_io_copies: bool = False,
    disable_graph_outlining: bool = False,
    max_scheduler_lookahead_depth: int = 5,
    max_scheduler_search_space_size: int = 64,
    prefetch_data_streams: bool = True,
    selection_order: Any = None,
    enable_experimental_remote_buffer_embedding: bool = False,
) -> IPUConfig:
    _ignore(
        enable_ipu_events=enable_ipu_events,
        use_poplar_text_report=use_poplar_text_report,
        use_poplar_cbor_report=use_poplar_cbor_report,
        enable_poplar_serialized_graph=enable_poplar_serialized_graph,
        report_every_nth_execution=report_every_nth_execution,
        max_report_size=max_report_size,
    )
    values = {
        "scheduling.algorithm": names.SchedulingAlgorithm(scheduler_selection),
        "scheduling.maximum_scheduler_lookahead_depth": max_scheduler_lookahead_depth,
        "scheduling.maximum_scheduler_search_space_size": max_scheduler_search_space_size,
        "optimizations.enable_graph_outlining": not disable_graph_outlining,
        "optimizations.merge_infeed_io_copies": merge_infeed_io_copies,
        "optimizations.prefetch_data_streams": prefetch_data_streams,
        "experimental.always_rearrange_copies_on_the_host": always_rearrange_copies_on_the_host,
        "experimental.enable_remote_buffer_embedding": enable_experimental_remote_buffer_embedding,
        "selection_order": selection_order,
    }
    if profiling or profile_execution not in (None, False, names.ExecutionProfileType.NO_PROFILE):
        reports = {"autoReport.all": "true", "autoReport.directory": report_directory}
        values["compilation_poplar_options"] = reports
    return _set(IPUConfig(), values)


def set_report_options(
    opts: IPUConfig, graph_options: _Options = None, execution_options: _Options = None
) -> IPUConfig:
    _ignore(graph_options=graph_options, execution_options=execution_options)
    return _set(opts, {})


def set_optimization_options(
    opts: IPUConfig,
    combine_embedding_lookups: bool = False,
    combine_matmuls: bool = False,
    max_cross_replica_sum_buffer_size: int = 0,
    max_reduce_scatter_buffer_size: int = 0,
    max_inter_ipu_copies_buffer_size: int = 0,
    max_send_recv_cluster_size: int = 0,
    minimum_remote_tensor_size: int = 128,
    merge_remote_buffers: names.MergeRemoteBuffersBehaviour | bool | None = False,
    gather_simplifier: bool = True,
    triangular_solve_expander_block_size: int = 0,
    cholesky_block_size: int = 0,
    enable_fast_math: bool = False,
) -> IPUConfig:
    values = {
        "combine_embedding_lookups": combine_embedding_lookups,
        "combine_matmuls": combine_matmuls,
        "maximum_cross_replica_sum_buffer_size": max_cross_replica_sum_buffer_size,
        "maximum_reduce_scatter_buffer_size": max_reduce_scatter_buffer_size,
        "maximum_inter_ipu_copies_buffer_size": max_inter_ipu_copies_buffer_size,
        "maximum_send_recv_cluster_size": max_send_recv_cluster_size,
        "minimum_remote_tensor_size": minimum_remote_tensor_size,
        "enable_gather_simplifier": gather_simplifier,
        "triangular_solve_expander_block_size": triangular_solve_expander_block_size,
        "cholesky_block_size": cholesky_block_size,
        "math.fast": enable_fast_math,
    }
    _set(opts, values, "optimizations.")
    # The old default is not the new one, and is no reason to warn.
    _ignore(merge_remote_buffers=merge_remote_buffers is not False)
    merging = names.MergeRemoteBuffersBehaviour(merge_remote_buffers)
    opts._values["optimizations.merge_remote_buffers"] = merging
    return opts


def set_compilation_options(opts: IPUConfig, compilation_options: _Options = None) -> IPUConfig:
    return _set(opts, {"compilation_poplar_options": compilation_options})


def set_convolution_options(opts: IPUConfig, convolution_options: _Options = None) -> IPUConfig:
    return _set(opts, {"convolutions.poplar_options": convolution_options})


def set_matmul_options(
    opts: IPUConfig, matmul_options: _Options = None, clear_pass_type: bool = False
) -> IPUConfig:
    values = {"poplar_options": matmul_options, "clear_pass_type": clear_pass_type}
    return _set(opts, values, "matmuls.")


def set_pooling_options(opts: IPUConfig, pooling_options: _Options = None) -> IPUConfig:
    return _set(opts, {"pooling.poplar_options": pooling_options})


def set_gcl_options(opts: IPUConfig, gcl_options: _Options = None) -> IPUConfig:
    return _set(opts, {"gcl_poplar_options": gcl_options})


def set_recomputation_options(opts: IPUConfig, allow_recompute: bool = True) -> IPUConfig:
    return _set(opts, {"allow_recompute": allow_recompute})


def set_floating_point_behaviour_options(
    opts: IPUConfig,
    inv: bool = True,
    div0: bool = True,
    oflo: bool = True,
    esr: bool = True,
    nanoo: bool = True,
) -> IPUConfig:
    values = {"inv": inv, "div0": div0, "oflo": oflo, "esr": esr, "nanoo": nanoo}
    return _set(opts, values, "floating_point_behaviour.")


def set_ipu_connection_type(
    opts: IPUConfig,
    connection_type: Any = None,
    ipu_version: int | str | None = None,
    enable_remote_buffers: bool = False,
) -> IPUConfig:
    values = {
        "type": connection_type,
        "version": f"ipu{ipu_version}" if isinstance(ipu_version, int) else ipu_version,
        "enable_remote_buffers": enable_remote_buffers,
    }
    return _set(opts, values, "device_connection.")


def set_io_tile_options(
    opts: IPUConfig,
    num_io_tiles: int,
    place_ops_on_io_tiles: bool | None = None,
    io_tile_available_memory_proportion: float = 0.9,
) -> IPUConfig:
    values = {
        "num_io_tiles": num_io_tiles,
        "place_ops_on_io_tiles": place_ops_on_io_tiles,
        "available_memory_proportion": io_tile_available_memory_proportion,
    }
    return _set(opts, values, "io_tiles.")


def set_ipu_model_options(
    opts: IPUConfig,
    compile_ipu_code: bool = True,
    tiles_per_ipu: int | None = None,
    ipu_model_version: str | None = None,
) -> IPUConfig:
    values = {
        "compile_ipu_code": compile_ipu_code,
        "tiles_per_ipu": tiles_per_ipu,
        "version": ipu_model_version,
    }
    return _set(opts, values, "ipu_model.")


def set_norm_options(
    opts: IPUConfig,
    use_stable_statistics: bool = True,
    experimental_distributed_batch_norm_replica_group_size: int = 1,
) -> IPUConfig:
    group_size = experimental_distributed_batch_norm_replica_group_size
    values = {
        "use_stable_statistics": use_stable_statistics,
        "experimental.distributed_batch_norm_replica_group_size": group_size,
    }
    return _set(opts, values, "norms.")


def set_serialization_options(opts: IPUConfig, output_folder: str = "") -> IPUConfig:
    return _set(opts, {"serialization_output_folder": output_folder})


def auto_select_ipus(opts: IPUConfig, num_ipus: int | list[int]) -> IPUConfig:
    return _set(opts, {"auto_select_ipus": num_ipus})


def select_ipus(opts: IPUConfig, indices: int | list[int]) -> IPUConfig:
    return _set(opts, {"select_ipus": indices})


def set_experimental_multi_replica_distribution_options(
    opts: IPUConfig, process_count: int, process_index: int
) -> IPUConfig:
    values = {"process_count": process_count, "process_index": process_index}
    return _set(opts, values, "experimental.multi_replica_distribution.")


def _refuse_verification(*args: object, **kwargs: object) -> NoReturn:
    """A promise of security must not be ignored."""
    raise errors.UnimplementedError("Stoker has no verified transfers")


set_transfer_options = set_verification_options = _refuse_verification
KeyId = VerificationOptions = _refuse_verification
