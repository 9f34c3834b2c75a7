"""Outlined functions, with the IPU's arguments."""

from collections.abc import Callable
from typing import Any

import jax

from stoker import nn
from stoker.ipu._config.names import without_effect

__all__ = ["outlined_function"]


def outlined_function(
    func: Callable[..., Any] | None = None,
    unique_sharding: bool = False,
    keep_input_layouts: bool | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    without_effect(
        unique_sharding=(unique_sharding, False), keep_input_layouts=(keep_input_layouts, None)
    )

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        return nn.outlined_function(jax.named_call(function, name=name) if name else function)

    return decorate if func is None else decorate(func)
