"""Registers the device with JAX."""

import dataclasses
import logging
import os
from typing import Any

from jax.extend import backend, source_info_util

from stoker import _core
from stoker._jax import private

PLATFORM = "stoker"

# Below the CPU's 0, so that installing Stoker does not change the default device.
_PRIORITY = -100

_registered = False


def _register_plugin() -> None:
    private.check_version()
    # jaxlib 0.10 wants a table of exactly its own length, and later ones of at least theirs.
    _core.offer_profiler(0 if private.release() < (0, 11) else 32)
    private.register_plugin(PLATFORM, priority=_PRIORITY, library_path=_core.__file__)
    # A plugin that cannot start would otherwise stop every backend. JAX still raises its error
    # for a user who asks for the platform.
    factories = private._backend_factories
    factories[PLATFORM] = dataclasses.replace(
        factories[PLATFORM], fail_quietly=True, experimental=False
    )


def _register_refusal(error: Exception) -> None:
    """Only a program that asks for the device hears why there is none."""

    def refuse() -> Any:
        raise error

    backend.register_backend_factory(PLATFORM, refuse, priority=_PRIORITY, fail_quietly=True)


def _add_features() -> None:
    from stoker._jax import callbacks, devices, dlpack, linalg, text

    source_info_util.register_exclusion(os.path.dirname(_core.__file__))  # errors name users' lines
    features = {
        "buffer donation": devices.allow_donation,
        "the persistent cache": devices.allow_persistent_cache,
        "callbacks": callbacks.register,
        "linear algebra": linalg.register,
        "as_text": text.register,
        "DLPack": dlpack.register,
    }
    for name, add in features.items():
        try:
            add()
        except (private.UnsupportedJaxError, AttributeError) as error:
            known = isinstance(error, private.UnsupportedJaxError)
            reason = error if known else private.changed(f"a name ({error})")
            logging.getLogger("stoker").warning("The stoker device lacks %s. %s", name, reason)


def register() -> None:
    """Makes `stoker` a platform of JAX. A second call does nothing."""
    global _registered
    if _registered:
        return
    _registered = True
    try:
        _register_plugin()
    except private.UnsupportedJaxError as error:
        _register_refusal(error)
    except Exception as error:
        _register_refusal(private.changed(f"how plugins load ({error})"))
    else:
        _add_features()
