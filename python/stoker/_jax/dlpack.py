"""Hands arrays to other libraries by DLPack, which JAX does only for platforms that it knows."""

from typing import Any

import numpy as np

from stoker import _core
from stoker._jax import private
from stoker._jax.primitives import PLATFORM

_CPU = (1, 0)
_READ_ONLY, _COPIED, _UNVERSIONED = 1, 2, -1
_CODES_BY_KIND = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_CODES_BY_NAME = {
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}


def _is_ours(array: Any) -> bool:
    devices = array.sharding.device_set
    return len(devices) == 1 and next(iter(devices)).platform == PLATFORM


def _export(
    array: Any,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """NumPy's view keeps the memory as it is, even if the array is deleted or donated."""
    if stream not in (None, -1):
        raise BufferError(f"the stoker device has no stream {stream}")
    if dl_device is not None and tuple(dl_device) != _CPU:
        raise BufferError(f"an array on the stoker device is in the CPU's memory, not {dl_device}")
    view = np.array(array) if copy else np.asarray(array)
    is_numpys = view.dtype.type.__module__ == "numpy"
    code = _CODES_BY_KIND[view.dtype.kind] if is_numpys else _CODES_BY_NAME.get(view.dtype.name)
    if code is None:
        raise BufferError(f"DLPack has no form for the device's {view.dtype}")
    flags = _UNVERSIONED if (max_version or (0,))[0] < 1 else _COPIED if copy else _READ_ONLY
    return _core.dlpack(view, view.ctypes.data, view.shape, code, 8 * view.itemsize, flags)


def register() -> None:
    arrays = private.ArrayImpl
    their_export, their_device = arrays.__dlpack__, arrays.__dlpack_device__

    def export(array: Any, **options: Any) -> Any:
        return (_export if _is_ours(array) else their_export)(array, **options)

    arrays.__dlpack__ = export
    arrays.__dlpack_device__ = lambda array: _CPU if _is_ours(array) else their_device(array)
