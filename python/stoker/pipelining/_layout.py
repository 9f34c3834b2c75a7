"""Where and in what order stages run, and what they keep for the backward pass."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.ad_checkpoint import checkpoint_name

from stoker import config
from stoker._device import replication
from stoker._device.foreign import also_tensorflow
from stoker.pipelining._accumulation import check_count

_CHECKPOINT = "stoker_recomputation_checkpoint"


class PipelineSchedule(enum.IntEnum):
    """All three give the same numbers."""

    Grouped = 0
    Interleaved = 1
    Sequential = 2


class RecomputationMode(enum.Enum):
    """Auto recomputes only under the option `allow_recompute`; the others always do."""

    Auto = 0
    RecomputeThenBackpropagate = 1
    RecomputeAndBackpropagateInterleaved = 2


@also_tensorflow
def recomputation_checkpoint(tensors: Any) -> Any:
    """Marks arrays that RecomputeAndBackpropagateInterleaved stores instead of recomputing."""
    return jax.tree.map(functools.partial(checkpoint_name, name=_CHECKPOINT), tensors)


def _member(name: str, value: Any, default: enum.Enum) -> Any:
    if not isinstance(value, type(default) | None):
        raise TypeError(f"{name} must be a {type(default).__name__}, not {value!r}")
    return default if value is None else value


def _read_mapping(widths: Sequence[int], mapping: Any) -> list[list[int]]:
    if mapping is None:
        if max(widths) > 1:
            raise ValueError("concurrent stages need a device_mapping")
        mapping = range(len(widths))
    if not isinstance(mapping, list | tuple | range) or len(mapping) != len(widths):
        raise ValueError(
            f"device_mapping must list a unit for each of the {len(widths)} stages, not {mapping!r}"
        )
    units = [list(entry) if isinstance(entry, list | tuple) else [entry] for entry in mapping]
    for stage, (entry, width) in enumerate(zip(units, widths, strict=True)):
        if len(entry) != width:
            raise ValueError(f"stage {stage} needs {width} units in device_mapping, not {entry}")
    return [[check_count("a unit in device_mapping", unit, 0) for unit in each] for each in units]


@dataclasses.dataclass(frozen=True)
class Layout:
    mapping: list[list[int]]  # for each stage, the units of its concurrent functions
    schedule: PipelineSchedule
    recomputation: RecomputationMode

    @classmethod
    def read(cls, widths: Sequence[int], mapping: Any, schedule: Any, recomputation: Any) -> Layout:
        if len(widths) < 2 or not all(widths):
            raise ValueError("a pipeline needs at least two stages, none of them empty")
        return cls(
            _read_mapping(widths, mapping),
            _member("pipeline_schedule", schedule, PipelineSchedule.Grouped),
            _member("recomputation_mode", recomputation, RecomputationMode.Auto),
        )

    @property
    def units(self) -> int:
        return max(map(max, self.mapping)) + 1

    def count_replicas(self) -> int:
        """How often the pipeline fits in the device in use."""
        available = replication.current().units
        if self.units > available:
            raise ValueError(
                f"the stages are mapped to units up to {self.units - 1}, but the device has "
                f"{available}: set auto_select_units, or give another device_mapping"
            )
        rounded = 1 << (self.units - 1).bit_length()
        for each in (self.units, rounded):
            if available % each == 0:
                return available // each
        raise ValueError(f"a pipeline on {self.units} units does not divide the {available} units")

    def recomputing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        mode = self.recomputation
        keeps_checkpoints = mode is RecomputationMode.RecomputeAndBackpropagateInterleaved
        if mode is RecomputationMode.Auto:
            if not config.get_option("allow_recompute"):
                return function
            keeps_checkpoints = self.schedule is PipelineSchedule.Sequential
        names = [_CHECKPOINT] if keeps_checkpoints else []
        policy = jax.checkpoint_policies.save_only_these_names(*names)
        return jax.checkpoint(function, prevent_cse=False, policy=policy)
