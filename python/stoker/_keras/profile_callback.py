"""Profiling from Keras."""

import os
from pathlib import Path
from typing import Any, ClassVar

import keras

from stoker._device.profile import Recording


class ProfileCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Profiles a whole `fit`, or only one of its epochs, counted from 0.

    Afterwards `path` is the file that was written.
    """

    # Keras does not tell callbacks that a fit has failed, so the next one ends its recording.
    _running: ClassVar[Recording | None] = None

    def __init__(self, directory: str | os.PathLike[str], epoch: int | None = None) -> None:
        super().__init__()
        if epoch is not None and epoch < 0:
            raise ValueError(f"epoch must be at least 0, not {epoch}")
        self._recording = Recording(directory)
        self._epoch = epoch

    @property
    def path(self) -> Path | None:
        return self._recording.path

    def _start(self) -> None:
        self._stop()
        ProfileCallback._running = self._recording.__enter__()

    def _stop(self) -> None:
        running, ProfileCallback._running = ProfileCallback._running, None
        if running:
            running.__exit__()

    def on_train_begin(self, logs: Any = None) -> None:
        if self._epoch is None:
            self._start()
        elif self._epoch >= (epochs := self.params["epochs"]):
            raise ValueError(f"cannot profile epoch {self._epoch}: the last is {epochs - 1}")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if epoch == self._epoch:
            self._start()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch == self._epoch:
            self._stop()

    def on_train_end(self, logs: Any = None) -> None:
        self._stop()
