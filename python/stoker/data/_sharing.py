"""Sharing a dataset out among processes, so that each element goes to exactly one."""

from __future__ import annotations

import itertools
import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stoker import _core, errors

_agreements = itertools.count()


class Sharing(NamedTuple):
    """The first two are the ids of the processes that have given a dataset random choices which no
    other process can repeat."""

    values: frozenset[int] = frozenset()
    order: frozenset[int] = frozenset()
    is_sharded: bool = False


def of_stage(kind: str, inputs: Iterable[Sharing], settings: Mapping[str, Any]) -> Sharing:
    if settings.get("_agreement") is not None:
        return Sharing(is_sharded=True)
    values, order, is_sharded = Sharing(
        is_sharded=kind in ("select", "global_shuffle") and "step" in settings
    )
    for source in inputs:
        values, order = values | source.values, order | source.order
        is_sharded |= source.is_sharded
    if settings.get("_entropy") and settings.get("_global") is None:
        values |= {os.getpid()}
        order |= {os.getpid()} if kind in ("shuffle", "global_shuffle") else set()
    return Sharing(values, order | values if kind in ("filter", "choose") else order, is_sharded)


def next_agreement() -> int:
    """The same in all processes, since they make the same calls."""
    return next(_agreements)


def _tensorflow_tasks() -> int:
    try:
        return sum(map(len, json.loads(os.environ["TF_CONFIG"])["cluster"].values()))
    except (KeyError, ValueError, TypeError, AttributeError):
        return 1


def _is_in_job() -> bool:
    jax = sys.modules.get("jax.distributed")
    torch = sys.modules.get("torch.distributed")
    return (
        _core.processes()[0] > 1
        or os.environ.get("WORLD_SIZE", "1") not in ("", "1")
        or _tensorflow_tasks() > 1
        or bool(jax and jax.is_initialized())
        or bool(
            torch and torch.is_available() and torch.is_initialized() and torch.get_world_size() > 1
        )
    )


_first_process = os.getpid()


def _is_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _first_process or bool(
        multiprocessing and multiprocessing.parent_process()
    )


def check_shard(source: Sharing) -> None:
    """Forked workers do share the orders that they have inherited."""
    if source.order and (_is_in_job() or (os.getpid() in source.order and _is_worker())):
        raise errors.InvalidArgumentError(
            "shard: the order of the elements is random and has no seed, so it differs between "
            "processes, and their shards would overlap. Use stoker.replicas.shard, shard before "
            "shuffling (list_files shuffles unless shuffle=False), or give all of them one seed"
        )
