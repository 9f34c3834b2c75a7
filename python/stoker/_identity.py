"""What stands for a Python function in a pipeline's fingerprint. See stk_host_part in
src/data/plan/fingerprint.h for its three parts."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import inspect
import os
import pathlib
import random
import re
import sysconfig
import types
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from stoker import _core

_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_SHOWN = (
    *(pathlib.PurePath, enum.Enum, np.generic, np.dtype, decimal.Decimal, fractions.Fraction),
    *(datetime.date, datetime.time, datetime.timedelta, str, bytes, int, float),
)
_LIBRARIES = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    os.path.dirname(__file__) + os.sep,
    "<frozen ",
)
_MOST_VALUES, _MOST_LIVE_VALUES = 1_000_000, 20_000
_LARGEST_WHOLE_ARRAY, _SAMPLES = 1 << 30, 1 << 16


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def _is_library_file(path: str) -> bool:
    return path.startswith(_LIBRARIES) or "site-packages" in path


def _is_library_class(cls: type) -> bool:
    try:
        return _is_library_file(inspect.getfile(cls))
    except (OSError, TypeError):
        return cls.__module__ != "__main__"


def _name(value: Any) -> str:
    return str(getattr(value, "__qualname__", None) or getattr(value, "__name__", ""))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _attributes(value: Any) -> dict[str, Any]:
    slots = (
        name
        for cls in type(value).__mro__
        for name, member in vars(cls).items()
        if isinstance(member, types.MemberDescriptorType)
    )
    found = {name: getattr(value, name, None) for name in slots}
    return found | dict(getattr(value, "__dict__", {}))


def _array_parts(array: np.ndarray[Any, Any]) -> list[Any]:
    array = np.asarray(array)
    if array.dtype.hasobject:
        return [array.shape, array.ravel().tolist()]
    # A larger one is likely a view of a file, which it would take too long to read.
    step = array.size // _SAMPLES if array.nbytes > _LARGEST_WHOLE_ARRAY else 1
    values = array.flat[::step] if step > 1 else np.ascontiguousarray(array).ravel()
    return [str(array.dtype), array.shape, zlib.crc32(values.view(np.uint8).data)]


class _Walk:
    """Digests all that can be reached from a function, breadth first and without addresses."""

    def __init__(self) -> None:
        self.live: list[Any] = []  # what may be in another state in the next run
        self._seen: dict[int, tuple[int, Any]] = {}

    def digest(self, root: Any, most: int, *, is_live: bool) -> str:
        digest, queue = hashlib.sha256(), collections.deque([root])
        for _ in range(most):
            if not queue:
                break
            value = queue.popleft()
            if type(value) in _PLAIN:
                text = hex(value) if type(value) is int else repr(value)
            elif isinstance(value, list | tuple) and set(map(type, value)) <= _PLAIN:
                text = repr(list(value))
            elif id(value) in self._seen:
                text = f"@{self._seen[id(value)][0]}"
            else:
                self._seen[id(value)] = len(self._seen), value
                parts = self._safe_parts(value, is_live)
                text = f"{type(value).__qualname__} {len(parts)}"
                queue += parts
            digest.update(text.encode(errors="backslashreplace") + b"\0")
        return digest.hexdigest()

    def _safe_parts(self, value: Any, is_live: bool) -> list[Any]:
        try:
            parts = self._parts(value)
            if parts is None and not is_live:
                del self._seen[id(value)]
                self.live.append(value)
            return (_live_parts(value) if is_live else []) if parts is None else parts
        except Exception:  # any object may refuse to be looked at
            return []

    def _parts(self, value: Any) -> list[Any] | None:
        """None for an object of a library, whose state need not bear on its use."""
        if isinstance(value, np.ndarray):
            return _array_parts(value)
        if isinstance(value, _SHOWN):
            return [str(value)]
        if isinstance(value, list | tuple | collections.deque):
            return [list(value)] if set(map(type, value)) <= _PLAIN else list(value)
        if isinstance(value, set | frozenset):
            return [sorted(_Walk().digest(item, 100, is_live=True) for item in value)]
        if isinstance(value, dict | types.MappingProxyType):
            return [list(value), list(value.values())]
        if isinstance(value, bytearray | memoryview):
            return [zlib.crc32(bytes(value))]
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, slice):
            return [value.start, value.stop, value.step]
        return self._code_parts(value)

    def _code_parts(self, value: Any) -> list[Any] | None:
        if isinstance(value, types.FunctionType):
            return self._function_parts(value)
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
            return [getattr(value, "__func__", _name(value)), value.__self__]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            if _is_library_class(value):
                return [_name(value)]
            members = vars(value).items()
            own = {k: v for k, v in members if k[:2] != "__" or isinstance(v, types.FunctionType)}
            return [_name(value), value.__bases__, own]
        return _object_parts(value)

    def _function_parts(self, function: types.FunctionType) -> list[Any]:
        cells = []
        for cell in function.__closure__ or ():
            try:
                cells.append(cell.cell_contents)
            except ValueError:  # not yet assigned
                cells.append(None)
        if _is_library_file(function.__code__.co_filename):
            return [_name(function), cells]
        codes = list(_codes(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        # A module of the user's may hold settings or helpers.
        for name, module in list(used.items()):
            if isinstance(module, types.ModuleType) and not _is_library_file(
                getattr(module, "__file__", None) or _LIBRARIES[0]
            ):
                used[name] = {key: vars(module)[key] for key in names if key in vars(module)}
        constants = [x for code in codes for x in code.co_consts if type(x) in _PLAIN]
        self.live.append([code.co_code for code in codes])  # differs between versions of Python
        defaults = function.__defaults__, function.__kwdefaults__
        return [_source(function), names, constants, defaults, cells, used]


def _object_parts(value: Any) -> list[Any] | None:
    cls = type(value)
    if cls.__module__.startswith("stoker."):
        return [_core.fingerprint(value._plan)] if hasattr(value, "_plan") else [repr(value)]
    is_record = isinstance(value, argparse.Namespace | types.SimpleNamespace)
    if is_record or dataclasses.is_dataclass(value) or not _is_library_class(cls):
        return [cls, _attributes(value)]
    if hasattr(cls, "__dlpack__"):
        return _array_parts(np.asarray(value))
    return [value.__wrapped__] if "__wrapped__" in getattr(value, "__dict__", ()) else None


def _live_parts(value: Any) -> list[Any]:
    if isinstance(value, random.Random):
        return [value.getstate()]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, types.GeneratorType):
        return [_name(value), value.gi_frame and dict(value.gi_frame.f_locals)]
    if isinstance(value, Mapping) or hasattr(value, "__dict__"):
        return [getattr(value, "name", None), _attributes(value)]
    return list(value.__reduce_ex__(4))[1:3]


def identity(callback: Callable[..., Any]) -> str:
    """Its name and source; a digest of its arguments, its closure and the globals that it names;
    and one of the libraries' objects among those."""
    function = getattr(callback, "func", callback)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    source = _source(function)
    walk = _Walk()
    values = walk.digest(callback, _MOST_VALUES, is_live=False)
    live = walk.digest(list(walk.live), _MOST_LIVE_VALUES, is_live=True)
    return "\0".join([f"{name}\n{source}" if source else str(name), values, live])
