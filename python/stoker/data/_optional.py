"""A value that may be absent, as `get_next_as_optional` gives it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from stoker import _nest, errors, ops
from stoker.ops._tensor import Composite


@dataclass(frozen=True)
class Optional:
    """It exists outside a dataset's function only."""

    element_spec: Any
    _values: tuple[Any, ...]

    @staticmethod
    def from_value(value: Any) -> Optional:
        value = _nest.map_leaves(
            lambda x: x if isinstance(x, Composite) else ops.convert_to_tensor(x), value
        )
        return Optional(_nest.map_leaves(ops.type_spec_from_value, value), (value,))

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        return Optional(element_spec, ())

    def has_value(self, name: str | None = None) -> Any:
        return ops.constant(bool(self._values))

    def get_value(self, name: str | None = None) -> Any:
        if not self._values:
            raise errors.InvalidArgumentError("the optional has no value")
        return self._values[0]
