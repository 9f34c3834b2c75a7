"""tf.data.Options. Three set the autotuner's budgets; the rest permit or forbid rewrites that never
change Stoker's results, or else warn."""

from __future__ import annotations

import copy
import enum
import operator
import warnings
from typing import Any, ClassVar, Self


class AutoShardPolicy(enum.IntEnum):
    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class _Group:
    _used: ClassVar[tuple[str, ...]] = ()
    # Options that Stoker does not act on, each with the value that describes what it does anyway.
    _fixed: ClassVar[dict[str, Any]] = {}
    _groups: ClassVar[dict[str, type[_Group]]] = {}

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys([*self._used, *self._fixed]))
        vars(self).update({name: group() for name, group in self._groups.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"there is no option {name!r}; there are {', '.join(vars(self))}")
        if name in self._groups and not isinstance(value, self._groups[name]):
            raise TypeError(f"{name} must be a {self._groups[name].__name__}, not {value!r}")
        if name in self._fixed and value is not None and value != self._fixed[name]:
            warnings.warn(f"the option {name}={value!r} has no effect on Stoker", stacklevel=2)
        vars(self)[name] = value

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no option {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __repr__(self) -> str:
        chosen = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(chosen)})"

    def merge(self, options: Self) -> Self:
        """A copy in which what `options` sets takes precedence."""
        merged = copy.copy(self)
        for name, value in vars(options).items():
            if value is not None:
                own = vars(self)[name]
                vars(merged)[name] = own.merge(value) if name in self._groups else value
        return merged


class ThreadingOptions(_Group):
    _used = ("private_threadpool_size",)
    _fixed: ClassVar = {"max_intra_op_parallelism": 1}


class AutotuneOptions(_Group):
    _used = ("cpu_budget", "ram_budget")
    _fixed: ClassVar = {"enabled": True, "autotune_algorithm": None, "initial_parallelism": None}


class OptimizationOptions(_Group):
    _fixed: ClassVar = dict.fromkeys(
        (
            *("apply_default_optimizations", "filter_fusion", "filter_parallelization"),
            *("inject_prefetch", "map_and_batch_fusion", "map_and_filter_fusion", "map_fusion"),
            *("map_parallelization", "noop_elimination", "parallel_batch"),
            *("seq_interleave_prefetch", "shuffle_and_repeat_fusion"),
        ),
        True,
    )


class DistributeOptions(_Group):
    _fixed: ClassVar = {"auto_shard_policy": AutoShardPolicy.OFF, "num_devices": None}


class Options(_Group):
    """For `Dataset.with_options`. `threading.private_threadpool_size` and `autotune.cpu_budget`
    limit an iterator's threads, and `autotune.ram_budget` the bytes that it chooses to read ahead.
    """

    _used = ("deterministic", "experimental_deterministic")  # either order is permitted the same
    _fixed: ClassVar = {
        "dataset_name": None,
        "experimental_external_state_policy": None,
        "experimental_slack": False,
        "experimental_symbolic_checkpoint": True,
        "experimental_warm_start": True,
    }
    _groups: ClassVar = {
        "autotune": AutotuneOptions,
        "experimental_distribute": DistributeOptions,
        "experimental_optimization": OptimizationOptions,
        "threading": ThreadingOptions,
    }

    @property
    def experimental_threading(self) -> Any:
        return self.threading


def budgets(options: Options) -> dict[str, int]:
    """The settings of src/data/stages/flow/options.c."""
    limits = (options.threading.private_threadpool_size, options.autotune.cpu_budget)
    threads = min((operator.index(limit) for limit in limits if limit), default=0)
    return {
        "thread_budget": threads,
        "memory_budget": operator.index(options.autotune.ram_budget or 0),
    }
