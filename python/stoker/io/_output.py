"""The life of a file that is being written: it ends whole, or leaves the older file."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from stoker import _core, errors

# Programs end their loops with these, and so would not notice that the file is missing.
_QUIET_ENDS = StopIteration, GeneratorExit, SystemExit, errors.OutOfRangeError


def _last_uncaught() -> object:
    return getattr(sys, "last_value", None)


def _catchers() -> set[tuple[CodeType, int]]:
    """The running functions that could catch an exception, and the line that each is at."""
    found: set[tuple[CodeType, int]] = set()
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        is_ours = frame.f_globals.get("__package__") == __package__
        if frame.f_code.co_exceptiontable and not is_ours:
            found.add((frame.f_code, frame.f_lineno))
    return found


def _size_of(path: bytes) -> int:
    with contextlib.suppress(errors.OpError):
        return _core.identify_file(path)[0]
    return 0


def _absolute(path: bytes) -> bytes:
    with contextlib.suppress(OSError):
        return path if b"://" in path else os.path.join(os.getcwdb(), path)
    return path


class Output:
    """Owns a sink or a record writer of the core, and keeps it to one thread at a time."""

    _handle: Any = None

    def __init__(
        self,
        path: bytes,
        handle: object,
        publish: Callable[[Any, bool], None],
        retract: Callable[[Any], None],
        closed: errors.OpError,
        seal: Callable[[Any], None] = lambda handle: None,
    ) -> None:
        self._path, self._publish, self._retract = path, publish, retract
        self._closed, self._seal, self._place = closed, seal, _absolute(path)
        self._failure: Exception | None = None
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._uncaught = _last_uncaught()
        self._is_doomed = self._was_written = False
        self._catchers = _catchers()
        self._older_size: int | None = None
        self.closes_when_dropped = True
        self._handle = handle
        _outputs.add(self)

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        """A failure discards the file, and every later call repeats it."""
        with self._lock:
            self._call(function, arguments)
            self._was_written = True

    def _call(self, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        if self._handle is None:
            error = self._failure or self._closed
            raise type(error)(*error.args)
        try:
            function(self._handle, *arguments)
        except (errors.OpError, MemoryError) as error:
            self._failure = type(error)(*error.args)  # without the traceback, which holds `self`
            self._discard(error)
            raise

    def publish(self, last: bool) -> None:
        self.call(self._publish, last)

    def publish_so_far(self) -> None:
        self._note_older()
        self.publish(False)

    def flush(self) -> None:
        """Does nothing once it is closed."""
        if self._handle is not None or self._failure:
            self.publish_so_far()

    def close(self) -> None:
        with self._lock:
            if self._handle is None and not self._failure:
                return
            try:
                self._call(self._publish, (True,))
            except BaseException as error:
                self._failure = None  # closing again is harmless
                self._discard(error)
                raise
            _core.close_output(self._handle)
            self._handle = None

    def discard(self, cause: BaseException | None) -> None:
        with self._lock:
            self._discard(cause)

    def _discard(self, cause: BaseException | None) -> None:
        handle, self._handle = self._handle, None
        if handle is None:
            return
        try:
            if self._process == os.getpid():
                self._retract(handle)
        except errors.OpError as error:
            if cause is None:
                raise
            cause.add_note(f"The older file could not be put back: {error}")
        finally:
            _core.close_output(handle)

    def leave(self, exception: BaseException | None) -> None:
        """Ends a `with` block."""
        if exception is None:
            return self.close()
        was_open = self._handle is not None and self._process == os.getpid()
        self.discard(exception)
        if was_open and isinstance(exception, _QUIET_ENDS):
            self._warn(f"{type(exception).__name__} left its `with` block")

    def _warn(self, reason: str) -> None:
        message = f"{_core.show_path(self._path)} was not written to its end, since {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)

    def note_uncaught(self) -> None:
        self._is_doomed |= _last_uncaught() not in (None, self._uncaught)

    def _note_older(self) -> int:
        if self._older_size is None:
            self._older_size = _size_of(self._place)
        return self._older_size

    def _close_unless_short(self) -> None:
        """A caught exception leaves no trace. It may have cut the writing short if code that could
        catch one has moved on, or if nothing was written."""
        is_in_doubt = not self._was_written or not self._catchers <= _catchers()
        if is_in_doubt and self._note_older() > 0:
            self.call(self._seal)
            self.publish(False)
            if _size_of(self._place) < self._note_older():
                self.discard(None)
                return self._warn("it was never closed, and is shorter than the file that stays")
        self.close()

    def __del__(self) -> None:
        if self._handle is None or self._process != os.getpid():
            return
        self.note_uncaught()
        if self.closes_when_dropped and not self._is_doomed:
            return self._close_unless_short()
        self.discard(None)
        if self.closes_when_dropped:
            self._warn("the program failed before closing it")


_outputs: weakref.WeakSet[Output] = weakref.WeakSet()


@atexit.register
def _note_uncaught() -> None:
    """Python forgets the exception that ended it before it drops the program's objects."""
    for output in _outputs:
        output.note_uncaught()


def bytes_output(path: bytes) -> Output:
    return Output(
        path,
        _core.open_sink(path),
        lambda sink, last: _core.publish_bytes(sink, path, last),
        lambda sink: _core.retract_bytes(sink, path),
        errors.PermissionDeniedError(f"{_core.show_path(path)} is not open for writing"),
    )


def record_output(path: bytes, deflate: tuple[int, ...]) -> Output:
    closed = errors.FailedPreconditionError("the writer is closed")
    writer = _core.record_writer(path, deflate)
    return Output(path, writer, _core.publish, _core.retract, closed, _core.seal)
