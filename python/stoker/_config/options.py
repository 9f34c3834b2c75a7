"""The library's table of options, and their values as Python has them."""

import dataclasses
import enum
import functools
import numbers
import os
import warnings
from collections.abc import Mapping
from typing import Any

from stoker import _core, errors

_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "integer": (int,),
    "real": (float,),
    "text": (str,),
    "path": (str, os.PathLike),
    "choice": (str,),
    "choices": (str, list, tuple),
    "integers": (int, list, tuple),
}


def _is_instance(value: object, wanted: type) -> bool:
    """NumPy's numbers count, and a bool is no number."""
    abstract: dict[type, type] = {int: numbers.Integral, float: numbers.Real}
    if wanted in abstract and isinstance(value, bool):
        return False
    return isinstance(value, abstract.get(wanted, wanted))


@dataclasses.dataclass(frozen=True)
class AttributeMetadata:
    """Describes an option, or a category, which has no types and no default. `__doc__` is its help.

    `name` is the full name, such as "io_tiles.num_io_tiles".
    """

    name: str
    _help: str
    types: tuple[type, ...] = ()
    default: Any = None
    deprecated_msg: str | None = None
    _kind: str = ""  # as the table calls the type
    _choices: tuple[str, ...] = ()
    _native: str | None = None  # the row of the table that it sets
    _compile_option: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self._help)

    @property
    def deprecated(self) -> bool:
        return self.deprecated_msg is not None

    def check_type(self, value: object) -> None:
        """Raises TypeError unless the option takes values like this one."""
        if not self.types:
            raise TypeError(f"{self.name} is a category, which has no value")
        if not any(_is_instance(value, wanted) for wanted in self.types):
            raise TypeError(f"{self.name} takes {self.type}, not {value!r}")
        item = int if self._kind == "integers" else str
        if isinstance(value, list | tuple) and not all(_is_instance(v, item) for v in value):
            raise TypeError(f"{self.name} takes items of {item.__name__}, not {value!r}")

    def warn_if_deprecated(self, stacklevel: int = 2) -> None:
        if self.deprecated:
            message = f"{self.name} is deprecated: {self.deprecated_msg}"
            warnings.warn(message, DeprecationWarning, stacklevel=stacklevel)

    def _text(self, value: Any) -> bytes:
        """The value as the library reads it."""
        if isinstance(value, enum.Enum):
            value = value.name
        elif isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        return os.fsencode(value if isinstance(value, os.PathLike) else str(value))

    def _check_value(self, value: object) -> None:
        """Raises ValueError for a number out of range, or a word that is not a choice."""
        if self._native and value is not None and self._kind != "bool":
            try:
                _core.check_option(self._native, self._text(value))
            except errors.InvalidArgumentError as error:
                raise ValueError(str(error).replace(self._native, self.name, 1)) from None

    def _parse(self, text: str) -> Any:
        """The value that a flag's text stands for."""
        assert self._native
        try:
            text = _core.check_option(self._native, os.fsencode(text))
        except errors.InvalidArgumentError as error:
            raise ValueError(str(error)) from None
        return _value_of(self._kind, text, self.types[0])

    @property
    def type(self) -> str | None:
        """The accepted types in words, such as "int, list or tuple"."""
        names = [each.__name__.replace("NoneType", "None") for each in self.types]
        return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or None


def _value_of(kind: str, text: str, first_type: Any) -> Any:
    if kind in ("integers", "choices"):
        items = [item.strip() for item in text.strip(" []()").split(",") if item.strip()]
        return [int(item) for item in items] if kind == "integers" else items
    return text == "true" if kind == "bool" else first_type(text)


@functools.cache
def table() -> Mapping[str, AttributeMetadata]:
    """The native options, by name."""
    options = {}
    for name, kind, default, doc, listed, enum_name, compile_option in _core.option_table():
        choices = tuple(listed.split(",")) if listed else ()
        types = _TYPES[kind]
        if enum_name:
            members = {choice.upper(): choice for choice in choices}
            types = (enum.Enum(enum_name, members, module="stoker.config"), *types)  # type: ignore[arg-type]
        types += (bool,) * ("true" in choices) + (type(None),) * (default is None)
        value = None if default is None else _value_of(kind, default, types[0])
        options[name] = AttributeMetadata(
            name, doc, types, value, None, kind, choices, name, compile_option
        )
    return options


def enums() -> dict[str, Any]:
    """The classes of the options' choices, by name."""
    firsts = (option.types[0] for option in table().values())
    return {first.__name__: first for first in firsts if issubclass(first, enum.Enum)}
