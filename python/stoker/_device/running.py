"""What surrounds every run from Python: the choice of device, its errors, and the hooks."""

from __future__ import annotations

import contextlib
import contextvars
import re
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import jax

from stoker import errors
from stoker._jax import plugin
from stoker._jax.primitives import is_tracing


class Scope(NamedTuple):
    ordinal: int
    prefetch_depth: int | None = None

    @property
    def device(self) -> Any:
        """Looked up each time, since a new configuration may give JAX new devices."""
        return find_device(self.ordinal)


class Hook(Protocol):
    def after_run(self) -> None: ...
    def end(self) -> None: ...


scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)
hooks: weakref.WeakSet[Hook] = weakref.WeakSet()


def chosen_device() -> Any:
    """What `jax.default_device` has set: a device, a platform's name or None."""
    return jax.default_device.value


def default_device() -> Any:
    """JAX's default device, if that is one of Stoker's."""
    device = chosen_device()
    if device is None or isinstance(device, str):
        device = jax.local_devices(backend=device)[0]
    return device if device.platform == plugin.PLATFORM else None


def find_device(ordinal: int | None = None) -> Any:
    """The device of this number; or the one in use; or the first."""
    if ordinal is None and (device := default_device()) is not None:
        return device
    devices = jax.devices(plugin.PLATFORM)
    if not 0 <= (ordinal or 0) < len(devices):
        raise ValueError(f"there is no device {ordinal}: the configuration has {len(devices)}")
    return devices[ordinal or 0]


_CLASS_BY_STATUS = {
    re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__.removesuffix("Error")).upper(): cls
    for cls in errors.OpError.__subclasses__()
}


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """JAX has one class for all of a device's failures, and puts the status in the message."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        status, _, message = str(error).partition(": ")
        if status not in _CLASS_BY_STATUS:
            raise
        raise _CLASS_BY_STATUS[status](message) from error.__cause__


def after_run() -> None:
    for hook in list(hooks) if hooks else ():
        hook.after_run()


@contextlib.contextmanager
def on_device() -> Iterator[None]:
    """Around code that is either being traced, or is to run now on the device in use."""
    if is_tracing():
        yield
        return
    with jax.default_device(find_device()), own_errors():
        yield
    after_run()
