"""Keeps what JAX knows of the platform and its devices true."""

from typing import Any

import jax

from stoker._jax import private
from stoker._jax.primitives import PLATFORM


def _restart_backend() -> None:
    """JAX asks a client for its devices once. Arrays keep the old client alive."""
    with private._backend_lock:
        old = private._backends.get(PLATFORM)
        new = private._backends[PLATFORM] = private._init_backend(PLATFORM)
        private._backend_errors.pop(PLATFORM, None)
        if private._default_backend is old:
            private.replace("_default_backend", new)


def follow(device_count: int, changed: bool) -> None:
    """Gives JAX the new devices, and drops what it compiled under the old options."""
    backend = private._backends.get(PLATFORM)
    if backend is None and PLATFORM not in private._backend_errors:
        return
    if backend is None or backend.device_count() != device_count:
        _restart_backend()
    elif not changed:
        return
    jax.clear_caches()  # type: ignore[no-untyped-call]


def allow_persistent_cache() -> None:
    """JAX decides by the name of the first platform that compiles, from a list that lacks ours."""
    is_cache_used = private.is_cache_used

    def also_for_stoker(backend: Any) -> bool:
        if backend.platform == PLATFORM:
            return bool(private._is_cache_enabled())
        return bool(is_cache_used(backend))

    private.replace("is_cache_used", also_for_stoker)


def allow_donation() -> None:
    private._platforms_with_donation.append(PLATFORM)
