"""What stands for a Python function in a pipeline's fingerprint."""

import inspect
from collections.abc import Callable
from typing import Any


def identity(callback: Callable[..., Any]) -> str:
    """Its name, and its source if there is one."""
    function = getattr(callback, "func", callback)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    try:
        return f"{name}\n{inspect.getsource(function)}"
    except (OSError, TypeError):
        return str(name)
