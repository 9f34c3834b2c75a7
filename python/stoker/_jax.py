"""Registers the device with JAX. Only the `_jax*` modules touch JAX's private names."""

import dataclasses
import logging
import re

import jax
from jax._src import config, lib, xla_bridge
from jax._src.interpreters import mlir

from stoker import _core, _jax_callbacks, _jax_devices, _jax_linalg, _jax_text

PLATFORM = "stoker"

# The releases of JAX, as (major, minor), whose private names the tests have seen.
OLDEST_TESTED = (0, 10)
NEWEST_TESTED = (0, 10)

# A jaxlib with a longer table of profiler functions would crash in jax.profiler.trace.
_NEWEST_PROFILED = (0, 10, 2)

# Below the CPU's 0, so that installing Stoker does not change the default device.
_PRIORITY = -100


def is_tested(version: str) -> bool:
    """Whether this release of JAX is in the tested range."""
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    return OLDEST_TESTED <= release <= NEWEST_TESTED


def register() -> None:
    """Makes `stoker` a platform of JAX. A second call does nothing."""
    factories = xla_bridge._backend_factories
    if PLATFORM in factories:
        return
    if not is_tested(jax.__version__) and PLATFORM in (config.jax_platforms.value or ""):
        logging.getLogger("stoker").warning(
            "Stoker is tested with JAX %d.%d to %d.%d, not %s",
            *OLDEST_TESTED,
            *NEWEST_TESTED,
            jax.__version__,
        )
    if OLDEST_TESTED <= lib.version <= _NEWEST_PROFILED:
        _core.offer_profiler()
    xla_bridge.register_plugin(PLATFORM, priority=_PRIORITY, library_path=_core.__file__)
    # A plugin that cannot start would otherwise stop every backend. JAX still raises its error
    # for a user who asks for the platform.
    factories[PLATFORM] = dataclasses.replace(
        factories[PLATFORM], fail_quietly=True, experimental=False
    )
    mlir._platforms_with_donation.append(PLATFORM)
    _jax_callbacks.register(PLATFORM)
    _jax_linalg.register(PLATFORM)
    _jax_text.register(PLATFORM)
    _jax_devices.allow_persistent_cache()
