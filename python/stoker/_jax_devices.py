"""Keeps JAX in step with the configuration. Like `_jax`, it touches JAX's private names."""

from typing import Any

import jax
from jax._src import compilation_cache, xla_bridge

PLATFORM = "stoker"


def _restart_backend() -> None:
    """JAX asks a client for its devices once. Arrays keep the old client alive."""
    with xla_bridge._backend_lock:
        old = xla_bridge._backends.get(PLATFORM)
        new = xla_bridge._backends[PLATFORM] = xla_bridge._init_backend(PLATFORM)
        xla_bridge._backend_errors.pop(PLATFORM, None)
        if xla_bridge._default_backend is old:
            xla_bridge._default_backend = new


def follow(device_count: int, changed: bool) -> None:
    """Gives JAX the new devices, and drops what it compiled under the old options."""
    backend = xla_bridge._backends.get(PLATFORM)
    if backend is None and PLATFORM not in xla_bridge._backend_errors:
        return
    if backend is None or backend.device_count() != device_count:
        _restart_backend()
    elif not changed:
        return
    jax.clear_caches()  # type: ignore[no-untyped-call]


def allow_persistent_cache() -> None:
    """JAX decides by the name of the first platform that compiles, from a list that lacks ours."""
    is_cache_used = compilation_cache.is_cache_used

    def also_for_stoker(backend: Any) -> bool:
        if backend.platform == PLATFORM:
            return bool(compilation_cache._is_cache_enabled())
        return is_cache_used(backend)

    compilation_cache.is_cache_used = also_for_stoker
