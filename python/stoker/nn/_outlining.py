"""Calls that the compiler does not inline."""

import functools
from collections.abc import Callable
from typing import Any

from stoker._device import foreign
from stoker._jax.outlining import call_out_of_line


def outlined_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator: each call runs as a plan of its own, and nothing fuses across its boundary.

    Positional arguments are arrays, or pytrees of them. Keywords pass as they are.
    """

    @functools.wraps(function)
    def outlined(*args: Any, **kwargs: Any) -> Any:
        if door := foreign.door.get():  # TensorFlow's lowering inlines every call
            return door.with_autograph(function)(*args, **kwargs)
        return call_out_of_line(functools.partial(function, **kwargs), args)

    return outlined
