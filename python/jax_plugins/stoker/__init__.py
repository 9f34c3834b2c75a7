"""JAX finds this package by its name and calls `initialize` before it starts any backend."""

import logging


def initialize() -> None:
    """Offers the `stoker` platform to JAX. If that fails, JAX carries on without it."""
    try:
        from stoker._jax import plugin

        plugin.register()
    except Exception as error:
        logging.getLogger("stoker").warning("The stoker device is unavailable: %s", error)
