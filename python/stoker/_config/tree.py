"""Options with dotted names, as a tree of attributes."""

import copy
import difflib
from collections.abc import Mapping
from typing import Any, Self

from stoker._config.options import AttributeMetadata


class UnknownOptionError(ValueError, AttributeError):
    """There is no option or category of this name."""


class Category:
    """The options whose names start alike. All the categories of a tree share its values."""

    _root: "OptionTree"
    _prefix: str

    def __init__(self, root: "OptionTree", prefix: str) -> None:
        vars(self).update(_root=root, _prefix=prefix)

    def get_attribute_metadata(self, name: str) -> AttributeMetadata:
        """Describes the option or category that has this dotted name below this one."""
        options, full = self._root._options(), self._prefix + name
        if full in options:
            return options[full]
        if members := [each for each in options if each.startswith(full + ".")]:
            return AttributeMetadata(full, f"The category of {', '.join(members)}.")
        raise UnknownOptionError(f"No such option: {full!r}{_suggestion(full, options)}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        option = self.get_attribute_metadata(name)
        if not option.types:
            return Category(self._root, option.name + ".")
        if isinstance(option.default, list | dict):  # which the caller may go on to fill
            return self._root._values.setdefault(option.name, option.default.copy())
        return self._root._values.get(option.name, option.default)

    def __setattr__(self, name: str, value: Any) -> None:
        option = self.get_attribute_metadata(name)
        if not option.types:
            raise ValueError(f"{option.name} is a category and cannot be assigned: set its options")
        option.check_type(value)
        option._check_value(value)
        option.warn_if_deprecated(stacklevel=3)
        if option._kind == "choice" and option._native and not isinstance(value, bool):
            value = option._parse(option._text(value).decode())
        self._root._store(option, copy.copy(value))

    def __delattr__(self, name: str) -> None:
        self._root._values.pop(self.get_attribute_metadata(name).name, None)

    def __dir__(self) -> list[str]:
        below = (name for name in self._root._options() if name.startswith(self._prefix))
        children = {name.removeprefix(self._prefix).partition(".")[0] for name in below}
        return [*children, *(name for name in dir(type(self)) if not name.startswith("_"))]

    def __repr__(self) -> str:
        given = {k: v for k, v in self._root._given().items() if k.startswith(self._prefix)}
        return f"{type(self).__name__}({given})"


def _suggestion(wrong: str, options: Mapping[str, AttributeMetadata]) -> str:
    """A name in the wrong category is found by its last part."""
    paths = [name.split(".") for name in options]
    known = sorted({".".join(path[: i + 1]) for path in paths for i in range(len(path))})
    by_last_part = {name.rpartition(".")[2]: name for name in known}
    last_part = wrong.rpartition(".")[2]
    matches = [by_last_part[m] for m in difflib.get_close_matches(last_part, by_last_part, 1, 0.85)]
    matches += difflib.get_close_matches(wrong, known, 1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


class OptionTree(Category):
    """The root, which holds the values."""

    _values: dict[str, Any]

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(self, "")
        vars(self).update(_values={})
        for name, value in (options or {}).items():
            setattr(self, name, value)

    def _options(self) -> Mapping[str, AttributeMetadata]:
        raise NotImplementedError

    def _store(self, option: AttributeMetadata, value: Any) -> None:
        self._values[option.name] = value

    def _given(self) -> dict[str, Any]:
        """The options that are set. None and an empty collection leave an option unset."""
        empty = (k for k, v in self._values.items() if isinstance(v, list | tuple | dict) and not v)
        unset = {*empty}
        return {k: v for k, v in self._values.items() if v is not None and k not in unset}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._given() == other._given()

    def __reduce__(self) -> tuple[type[Self], tuple[()], dict[str, Any]]:
        return type(self), (), {"_values": copy.deepcopy(self._values)}
