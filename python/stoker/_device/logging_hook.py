"""Logs values from inside compiled programs."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from stoker._device import running
from stoker._device.queues import OutfeedMode, OutfeedQueue

_logger = logging.getLogger("stoker")


class LoggingHook:
    """Logs what `log` is given, at INFO on the logger "stoker", through an outfeed queue.

    `every_n_iter` counts calls from the host, not steps on the device. `at_end` logs once more when
    the strategy's scope ends, or at `end`. With the mode ALL, a line has all the new values.
    """

    LoggingMode = OutfeedMode

    def __init__(
        self,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[str, Any]], str] | None = None,
        logging_mode: OutfeedMode = OutfeedMode.LAST,
    ) -> None:
        intervals = [value for value in (every_n_iter, every_n_secs) if value is not None]
        if len(intervals) > 1 or not (intervals or at_end):
            raise ValueError("give at_end, or one of every_n_iter and every_n_secs, or both kinds")
        if intervals and not intervals[0] > 0:
            raise ValueError(f"the interval must be positive, not {intervals[0]}")
        self._every_n_iter, self._every_n_secs, self._at_end = every_n_iter, every_n_secs, at_end
        self._formatter = formatter or _format
        self._keeps_all = logging_mode is OutfeedMode.ALL
        self._queue = OutfeedQueue(logging_mode)
        self._unlogged: list[dict[str, Any]] = []
        self._last: list[dict[str, Any]] = []
        self._calls = 0
        self._logged_at = -float("inf")
        running.hooks.add(self)

    def log(self, tensors: Any) -> None:
        """For a traced function. Takes a dict of arrays, a list of them, or one."""
        if not isinstance(tensors, Mapping):
            listed = tensors if isinstance(tensors, list | tuple) else [tensors]
            tensors = {f"tensor_{i}": tensor for i, tensor in enumerate(listed)}
        self._queue.enqueue(dict(tensors))

    def after_run(self) -> None:
        """Strategy.run and Keras call this. Call it yourself after a plain `jax.jit` function."""
        if not self._collect():
            return
        self._calls += 1
        if self._every_n_iter:
            due = (self._calls - 1) % self._every_n_iter == 0
        else:
            waited = time.monotonic() - self._logged_at
            due = self._every_n_secs is not None and waited >= self._every_n_secs
        if due:
            self._write(self._unlogged)

    def end(self) -> None:
        """Logs the final values, if `at_end` is set."""
        self._collect()
        if self._at_end and self._last:
            self._write(self._unlogged if self._keeps_all else self._last)
        self._last = []

    def _collect(self) -> bool:
        """Whether a run has logged anything since the last look."""
        values = self._queue._dequeue_if_any()
        if values is None:
            return False
        self._last = [values]
        self._unlogged = [*self._unlogged, values] if self._keeps_all else [values]
        return True

    def _write(self, parts: list[dict[str, Any]]) -> None:
        if len(parts) > 1:
            parts = [jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)]
        if parts:
            _logger.info("%s", self._formatter(parts[0]))
        self._unlogged = []
        self._logged_at = time.monotonic()


def _format(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())
