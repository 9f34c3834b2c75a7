"""Sending elements to a device of JAX or PyTorch ahead of their use."""

from __future__ import annotations

import collections
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from stoker import _nest, errors


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU"


def to_torch(value: Any) -> Any:
    """Shares the memory, unless that is read-only. Strings stay as they are."""
    import torch

    if not _is_numeric(value):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return to_torch(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def _torch_sender(device: Any) -> Callable[[Any], Any]:
    import torch

    device = torch.device(device)

    def send(value: Any) -> Any:
        tensor = to_torch(value)
        if not isinstance(tensor, torch.Tensor):
            return tensor
        # A copy from pageable memory would wait for the device.
        is_pinned = device.type == "cuda" and tensor.device.type == "cpu"
        return (tensor.pin_memory() if is_pinned else tensor).to(device, non_blocking=is_pinned)

    return send


def _sender(device: Any) -> Callable[[Any], Any]:
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    if jax and isinstance(device, jax.Device | jax.sharding.Sharding):
        return lambda value: jax.device_put(value, device) if _is_numeric(value) else value
    if torch and isinstance(device, torch.device):
        return _torch_sender(device)
    raise TypeError(f"expected a jax.Device, a jax Sharding or a torch.device, not {device!r}")


class _Prefetcher:
    """Both frameworks copy in the background, so it is enough to start early. An error keeps its
    place in the stream."""

    def __init__(self, elements: Iterator[Any], send: Callable[[Any], Any], depth: int) -> None:
        self._elements, self._send, self._depth = elements, send, depth
        self._ready: collections.deque[Any] = collections.deque()

    def __iter__(self) -> _Prefetcher:
        return self

    def __next__(self) -> Any:
        while len(self._ready) <= self._depth:
            try:
                self._ready.append(_nest.map_leaves(self._send, next(self._elements)))
            except StopIteration:
                break
            except errors.OpError as error:
                self._ready.append(error)
        if not self._ready:
            raise StopIteration
        if isinstance(element := self._ready.popleft(), errors.OpError):
            raise element
        return element


class OnDevice:
    def __init__(self, source: Iterable[Any], send: Callable[[Any], Any], depth: int) -> None:
        self._source, self._send, self._depth = source, send, depth

    def __iter__(self) -> Iterator[Any]:
        start = getattr(self._source, "as_numpy_iterator", self._source.__iter__)
        return _Prefetcher(start(), self._send, self._depth)


def prefetch_to_device(
    device: Any, buffer_size: int | None = None
) -> Callable[[Iterable[Any]], Iterable[Any]]:
    """For a dataset's last `apply`: its numbers arrive on the device, `buffer_size` (2) elements
    ahead of their use. `device` is a jax.Device, a jax Sharding or a torch.device."""
    depth = 2 if buffer_size in (None, -1) else operator.index(buffer_size or 0)
    if depth < 0:
        raise errors.InvalidArgumentError(f"buffer_size must not be negative, unlike {depth}")
    send = _sender(device)
    return lambda source: OnDevice(source, send, depth)
