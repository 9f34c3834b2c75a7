"""The names with which code speaks of TensorFlow's graph. They compute nothing."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from stoker.ops._spec import TensorSpec
from stoker.ops._tensor import Composite, Traced
from stoker.ops._tracing import effects, recording
from stoker.ops._tracing.values import as_tensor, fixed_value, operand


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """Operations have no names here, so it only gives its own."""
    if not isinstance(name, str):
        raise ValueError(f"a scope's name must be a string, not {name!r}")
    yield f"{name.rstrip('/')}/" if name else ""


@contextlib.contextmanager
def control_dependencies(control_inputs: Sequence[Any] | None) -> Iterator[None]:
    """Has the tensors computed even if nothing uses them. Checks always run, and in order."""
    for value in control_inputs or ():
        if isinstance(value, Traced):
            effects.add_effect(value)
    yield


def init_scope() -> contextlib.AbstractContextManager[None]:
    """Tables and constants are made at once wherever they are written."""
    return contextlib.nullcontext()


def executing_eagerly() -> bool:
    """False while a dataset's function is traced."""
    return not recording.tracing()


def no_op(name: str | None = None) -> None:
    """For a branch or a dependency that does nothing."""


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The value, if it is the same for every element; or else None."""
    if isinstance(tensor, Traced):
        value = fixed_value(tensor)
        return tensor._known if value is None and partial else value
    return tensor.numpy() if hasattr(tensor, "numpy") else tensor


def type_spec_from_value(value: Any) -> Any:
    if isinstance(value, Composite):
        return as_tensor(value)._spec
    tensor = operand(value)
    return TensorSpec(tensor.shape, tensor.dtype)


class Module:
    """A base class with a name. It has no variables to track."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return getattr(self, "_name", None) or type(self).__name__.lower()
