"""State that changes, which tracing would freeze at the value that it has now."""

import contextlib
import functools
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn


class _Frozen(TypeError):
    pass


def refuse(what: str) -> NoReturn:
    raise _Frozen(
        f"a dataset's function cannot use {what}: it is traced once, so every element would see "
        "the same value. Read it inside numpy_function, or zip the datasets. If one value is "
        "what you mean, take it before the function"
    )


@functools.cache
def _keras_scope(keras: Any) -> Any:
    """Keras asks the current scope whenever a variable is read or assigned."""

    def used(self: Any, variable: Any) -> NoReturn:
        refuse("a Keras variable")

    return type("Scope", (keras.StatelessScope,), {"get_current_value": used, "add_update": used})


def _is_from_tensorflow(error: Exception) -> bool:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(frame.f_globals.get("__name__", "").startswith("tensorflow.") for frame in frames)


@contextlib.contextmanager
def refused() -> Iterator[None]:
    """Within this, the thread cannot read the variables and iterators of the frameworks that are
    loaded. In a graph of its own TensorFlow runs nothing, its random ops included."""
    keras, tensorflow = sys.modules.get("keras"), sys.modules.get("tensorflow")
    with contextlib.ExitStack() as stack:
        if hasattr(keras, "StatelessScope"):
            stack.enter_context(_keras_scope(keras)(initialize_variables=False))
        if tensorflow and hasattr(tensorflow, "Graph"):
            stack.enter_context(tensorflow.Graph().as_default())
        try:
            yield
        except Exception as error:
            if isinstance(error, _Frozen) or not _is_from_tensorflow(error):
                raise
            refuse("TensorFlow's own variables, iterators or operations")
