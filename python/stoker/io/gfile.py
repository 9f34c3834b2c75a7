"""The common calls of tf.io.gfile, for local files, gs://, s3:// and http(s)://."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import re
import shutil
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, Self

from stoker import _core, errors
from stoker.io._output import Output, bytes_output

__all__ = [
    "GFile",
    "copy",
    "exists",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]

_Path = str | bytes | os.PathLike[str]
_STORES = ("gs://", "s3://")
_URLS = ("http://", "https://")
_STEP_BYTES = 1 << 20


def _shown(path: _Path) -> str:
    return _core.show_path(os.fsencode(path))


def _local(path: _Path) -> str | None:
    name = os.fsdecode(path)
    return None if name.startswith(_STORES + _URLS) else name.removeprefix("file://")


@contextlib.contextmanager
def _translated(path: _Path) -> Iterator[None]:
    kinds = {
        FileNotFoundError: errors.NotFoundError,
        FileExistsError: errors.AlreadyExistsError,
        PermissionError: errors.PermissionDeniedError,
    }
    try:
        yield
    except OSError as error:
        kind = kinds.get(type(error), errors.FailedPreconditionError)
        raise kind(f"{_shown(path)}: {error.strerror}") from None


def glob(pattern: _Path | Iterable[_Path]) -> list[str]:
    """What matches one pattern or several, sorted within each."""
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [os.fsdecode(path) for each in patterns for path in _core.glob(os.fsencode(each))]


def _literal(path: _Path) -> str:
    name = os.fsdecode(path)
    return name if name.startswith(_URLS) else re.sub(r"[*?\[\\]", r"\\\g<0>", name)


def _is_bucket(path: _Path) -> bool:
    return re.fullmatch(r"(gs|s3)://[^/]+/?", os.fsdecode(path)) is not None


def exists(path: _Path) -> bool:
    if (name := _local(path)) is not None:
        return os.path.exists(name)
    try:
        return isdir(path) if _is_bucket(path) else bool(glob(_literal(path)))
    except errors.NotFoundError:
        return False


def isdir(path: _Path) -> bool:
    """A store has a folder wherever it has an object below."""
    if (name := _local(path)) is not None:
        return os.path.isdir(name)
    if os.fsdecode(path).startswith(_URLS):
        return False
    folder = _literal(path).rstrip("/")
    try:
        return bool(glob(folder + ("/*" if _is_bucket(path) else "/"))) or _is_bucket(path)
    except errors.NotFoundError:
        return False


def listdir(path: _Path) -> list[str]:
    if (name := _local(path)) is not None:
        with _translated(path):
            return sorted(os.listdir(name))
    if not isdir(path):
        raise errors.NotFoundError(f"{_shown(path)}: no such folder")
    return sorted({found.rpartition("/")[2] for found in glob(_literal(path).rstrip("/") + "/*")})


def join(path: _Path, *paths: _Path) -> str:
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def makedirs(path: _Path) -> None:
    """A store's folders need no making."""
    if (name := _local(path)) is not None:
        with _translated(path):
            os.makedirs(name, exist_ok=True)


def _on_disk(act: Callable[..., Any], *paths: _Path) -> Any:
    names = list(map(_local, paths))
    if None in names:
        shown = _shown(paths[names.index(None)])
        raise errors.UnimplementedError(f"{shown}: {act.__name__} takes only local paths")
    with _translated(paths[0]):
        return act(*names)


def mkdir(path: _Path) -> None:
    if _local(path) is not None and not isdir(path):
        _on_disk(os.mkdir, path)


def remove(path: _Path) -> None:
    _on_disk(os.remove, path)


def rmtree(path: _Path) -> None:
    _on_disk(shutil.rmtree if isdir(path) else os.remove, path)


def rename(src: _Path, dst: _Path, overwrite: bool = False) -> None:
    if not overwrite and exists(dst):
        raise errors.AlreadyExistsError(f"{_shown(dst)} exists already")
    _on_disk(os.replace, src, dst)


def stat(path: _Path) -> Any:
    """With `length`, `mtime_nsec` and `is_directory`."""
    found = _on_disk(os.stat, path)
    facts = {"length": found.st_size, "mtime_nsec": found.st_mtime_ns, "is_directory": isdir(path)}
    return types.SimpleNamespace(**facts)


def walk(top: _Path, topdown: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    names = listdir(top) if isdir(top) else None
    if names is None:
        return
    folders = [name for name in names if isdir(join(top, name))]
    here = os.fsdecode(top), folders, sorted(set(names) - set(folders))
    yield from [here] * topdown
    for name in folders:
        yield from walk(join(top, name), topdown)
    yield from [here] * (not topdown)


def copy(src: _Path, dst: _Path, overwrite: bool = False) -> None:
    """The copy appears whole or not at all."""
    if not overwrite and exists(dst):
        raise errors.AlreadyExistsError(f"{_shown(dst)} exists already")
    with GFile(src, "rb") as source, GFile(dst, "wb") as target:
        while data := source.read(_STEP_BYTES):
            target.write(data)


class _Source(io.RawIOBase):
    def __init__(self, path: bytes) -> None:
        self._path = path
        self._position = 0
        self._source = _core.open_source(path, 0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = _core.read_into(self._source, self._path, buffer)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            if (name := _local(self._path)) is None:
                raise errors.UnimplementedError("only a local file can seek from its end")
            offset += os.path.getsize(name)
        elif whence == os.SEEK_CUR:
            offset += self._position
        if offset < 0:
            raise ValueError(f"cannot seek to byte {offset}")
        _core.move_source(self._source, self._path, self._position, offset)
        self._position = offset
        return offset


class GFile:
    """A file in mode r, rb, w or wb. Text is UTF-8 and loses its byte-order mark; a line of it
    loses every CR, as in TensorFlow.

    What is written appears at `close`, or at the first `flush`. After a failed write, or an
    exception in its `with` block, an older file of that name remains.
    """

    _reader: io.BufferedReader[_Source] | None = None
    _output: Output | None = None

    def __init__(self, name: _Path, mode: str = "r") -> None:
        if mode not in ("r", "rb", "w", "wb"):
            raise errors.InvalidArgumentError(f"mode must be r, rb, w or wb, not {mode!r}")
        self.name, self.mode = os.fsdecode(name), mode
        self._path = os.fsencode(name)
        if mode.startswith("r"):
            self._reader = io.BufferedReader(_Source(self._path), _STEP_BYTES)
        else:
            self._output = bytes_output(self._path)

    def _open_reader(self) -> io.BufferedReader[_Source]:
        if self._reader is None:
            raise errors.PermissionDeniedError(f"{_shown(self._path)} is not open for reading")
        return self._reader

    def _refuse(self, problem: str) -> NoReturn:
        raise errors.InvalidArgumentError(f"{_shown(self._path)}: {problem}")

    def _start_reading(self) -> tuple[io.BufferedReader[_Source], bool]:
        """The reader, past any byte-order mark, and whether it is at the start of text."""
        reader = self._open_reader()
        if self.mode == "rb" or reader.tell():
            return reader, False
        start = reader.peek(len(codecs.BOM_UTF8))
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._refuse("the text is UTF-16; convert it to UTF-8")
        if start.startswith(codecs.BOM_UTF8):
            reader.read(len(codecs.BOM_UTF8))
        return reader, True

    def read(self, n: int = -1) -> Any:
        """`n` counts bytes; in text, a character that it would split is read to its end."""
        reader, _ = self._start_reading()
        data = reader.read(n)
        while self.mode == "r" and data and b"\x80" <= reader.peek(1)[:1] < b"\xc0":
            data += reader.read(1)
        return data if self.mode == "rb" else data.decode()

    def readline(self) -> Any:
        reader, is_first = self._start_reading()
        line = reader.readline()
        if is_first and not line.endswith(b"\n") and b"\r" in line[:-1]:
            self._refuse("the lines end with CR alone; convert them to LF or CR LF")
        return line if self.mode == "rb" else line.replace(b"\r", b"").decode()

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._open_reader()) if self.mode == "rb" else iter(self.readline, "")

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._open_reader().seek(offset, whence)

    def tell(self) -> int:
        return self._open_reader().tell()

    def seekable(self) -> bool:
        return self._reader is not None

    def write(self, file_content: bytes | str) -> None:
        if self._output is None:
            raise errors.PermissionDeniedError(f"{_shown(self._path)} is not open for writing")
        self._output.call(_core.write_bytes, self._path, file_content)

    def flush(self) -> None:
        if self._output is not None:
            self._output.flush()

    def close(self) -> None:
        self._reader = None
        if self._output is not None:
            self._output.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._reader = None
        if self._output is not None:
            self._output.leave(exception[1])
