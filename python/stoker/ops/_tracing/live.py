"""State that changes, which tracing would freeze at the value that it has now."""

import contextlib
import contextvars
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

# Each makes a context in which one framework's variables call `refuse` when they are used.
guards: list[Callable[[], contextlib.AbstractContextManager[Any]]] = []

# While other code traces a function: why `next` of an iterator is an error there.
iterator_refusal: contextvars.ContextVar[str | None] = contextvars.ContextVar("why", default=None)


class _Frozen(TypeError):
    pass


def refuse(what: str) -> NoReturn:
    raise _Frozen(
        f"a dataset's function cannot use {what}: it is traced once, so every element would see "
        "the same value. Read it inside numpy_function, or zip the datasets. If one value is "
        "what you mean, take it before the function"
    )


def is_refusal(error: Exception) -> bool:
    return isinstance(error, _Frozen)


def _is_from_tensorflow(error: Exception) -> bool:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(frame.f_globals.get("__name__", "").startswith("tensorflow.") for frame in frames)


@contextlib.contextmanager
def refused() -> Iterator[None]:
    """Within this, the thread cannot read the variables and iterators of the frameworks that are
    loaded. In a graph of its own TensorFlow runs nothing, its random ops included."""
    tensorflow = sys.modules.get("tensorflow")
    with contextlib.ExitStack() as stack:
        for guard in guards:
            stack.enter_context(guard())
        if tensorflow and hasattr(tensorflow, "Graph"):
            stack.enter_context(tensorflow.Graph().as_default())
        try:
            yield
        except Exception as error:
            if isinstance(error, _Frozen) or not _is_from_tensorflow(error):
                raise
            refuse("TensorFlow's own variables, iterators or operations")
