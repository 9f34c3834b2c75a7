"""How many replicas the function that is being traced will run as."""

from __future__ import annotations

import operator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax

from stoker import _core
from stoker._device import running

# Part of the key of JAX's caches. None gives each replica one unit.
_chosen_local_count: Any = jax.make_user_context(None)  # type: ignore[no-untyped-call]


def local_count(count: int) -> AbstractContextManager[None]:
    """Inside, functions are traced for this many replicas in each process."""
    return _chosen_local_count(count)  # type: ignore[no-any-return]


class Replication(NamedTuple):
    units: int  # of the device
    local: int  # replicas in each process
    processes: int
    process_index: int

    @property
    def total(self) -> int:
        return self.local * self.processes

    @property
    def options(self) -> str:
        """For a call that the local replicas make together: see src/ir/parallel/collectives.h."""
        return f"replicas={self.local}" if self.units > 1 else ""

    def group_size(self, wanted: int | None) -> int:
        """Checks the size of a group, or gives the default."""
        size = self.total if wanted is None else operator.index(wanted)
        if size < 1 or self.total % size:
            raise ValueError(f"a group size of {size} does not divide the {self.total} replicas")
        if self.local % size and size % self.local:
            raise ValueError(
                f"a group of {size} must lie within a process or hold whole ones, and each "
                f"process has {self.local} replicas"
            )
        return size

    def group_options(self, size: int) -> str:
        spanning = f",processes={self.processes}" if size > self.local else ""
        return f"size={size},replicas={self.local}{spanning}"


def current() -> Replication:
    """For the device in use."""
    units = len(_core.devices()[running.find_device().id][0])
    return Replication(units, _chosen_local_count.value or units, *_core.processes())
