"""Lets a function that is being traced decide how many replicas it runs as.

A pipeline needs several units for each replica, which nobody knows until tracing reaches it. The
trace then starts again, so that the function's other queues and collectives agree with it.
"""

from __future__ import annotations

import contextlib
import contextvars
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from stoker._device import replication


class _TraceAgainError(BaseException):
    """No Exception, which AutoGraph would replace by its own."""

    def __init__(self, replicas: int) -> None:
        self.replicas = replicas


_may_restart = contextvars.ContextVar("may_restart", default=False)
_replicas_by_function: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _is_chosen() -> bool:
    return replication._chosen_local_count.value is not None


def call(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any], key: Any = None
) -> Any:
    """Calls a function that traces. The count is remembered for `key`, or else for the function."""
    key = function if key is None else key
    known = None if _is_chosen() else _replicas_by_function.get(key)
    token = _may_restart.set(not _is_chosen())
    try:
        with replication.local_count(known) if known else contextlib.nullcontext():
            return function(*args, **keywords)
    except _TraceAgainError as request:
        replicas = _replicas_by_function[key] = request.replicas
    finally:
        _may_restart.reset(token)
    with replication.local_count(replicas):
        return function(*args, **keywords)


def running_as(replicas: int) -> AbstractContextManager[None]:
    """For code that fits the device so many times. A smaller count, if chosen, stands."""
    local = replication.current().local
    if _may_restart.get() and local != replicas:
        raise _TraceAgainError(replicas)
    if _is_chosen() and local > replicas:
        raise ValueError(f"the device holds {replicas} replicas of this pipeline, not {local}")
    return replication.local_count(local if _is_chosen() else replicas)
