"""Configuring the devices. docs/configuration.md is the guide, and docs/options.md the list."""

import argparse
import contextlib
import copy
import dataclasses
import operator
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from stoker import _core, errors
from stoker._config import options as _options
from stoker._config.options import AttributeMetadata
from stoker._config.tree import OptionTree

__all__ = [
    "AttributeMetadata",
    "Config",
    "Device",
    "applied",
    "configure",
    "devices",
    "get_option",
    "seed_rounding",
]


def __getattr__(name: str) -> Any:
    """SelectionOrder, DeviceConnectionType and the other choices' classes come from the table."""
    if name not in _options.enums():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _options.enums()[name]


class Config(OptionTree):
    """A tree of options, which does nothing until it is applied.

        config = stoker.Config()
        config.io_tiles.num_io_tiles = 1
        config.apply()

    `Config({"io_tiles.num_io_tiles": 1})` is the same, and `del` unsets an option.
    """

    def _options(self) -> Mapping[str, AttributeMetadata]:
        return _options.table()

    def _native_values(self) -> dict[str, Any]:
        """What is set, under the names of the library's table."""
        return self._given()

    def apply(self) -> None:
        """The same as `stoker.configure(self)`."""
        _configure(self)

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser, prefix: str = "") -> None:
        """Gives the parser each option, spelled as in STOKER_FLAGS but after `prefix`."""
        group = parser.add_argument_group("Stoker's options")
        for option in cls()._options().values():
            if not option._native or option.name == "flags.help":
                continue
            is_switch = bool in option.types
            group.add_argument(
                f"--{prefix}{option.name.removeprefix('flags.')}",
                dest=f"stoker.{option.name}",
                type=_argument_parser(option),
                default=argparse.SUPPRESS,
                nargs="?" if is_switch else None,
                const="true" if is_switch else None,
                metavar="|".join(option._choices) or option._kind.upper(),
                help=option._help.replace("%", "%%"),
            )

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        """The options given to a parser that `add_arguments` prepared."""
        ours = ((k, v) for k, v in vars(arguments).items() if k.startswith("stoker."))
        return cls({name.removeprefix("stoker."): value for name, value in ours})


def _argument_parser(option: AttributeMetadata) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return option._parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


_lock = threading.RLock()
_current: dict[str, Any] = {}  # what the last `configure` set


def _apply(values: Mapping[str, Any]) -> list[str]:
    """Returns the library's warnings."""
    global _current
    table = _options.table()
    with _lock:
        before = _core.applied_options()
        try:
            notes = _core.configure(tuple((k, table[k]._text(v)) for k, v in values.items()))
        except errors.InvalidArgumentError as error:
            raise ValueError(str(error)) from None
        _current = copy.deepcopy(dict(values))
        if "jax" in sys.modules:
            from stoker._jax import devices as jax_devices

            jax_devices.follow(len(_core.devices()), changed=_core.applied_options() != before)
    return notes.splitlines()


def _configure(config: Config | None) -> None:
    if config is not None and not isinstance(config, Config):
        raise TypeError(f"configure takes a Config, not {config!r}")
    for note in _apply({} if config is None else config._native_values()):
        warnings.warn(note, stacklevel=3)


def configure(config: Config | None) -> None:
    """Applies a configuration in place of the last, or with None no options but STOKER_FLAGS.

    It waits for running programs, and JAX compiles its functions afresh. After an error the
    previous configuration stands.
    """
    _configure(config)


@contextlib.contextmanager
def applied(options: Config | Mapping[str, Any]) -> Iterator[None]:
    """Applies these options over the present ones, for all threads, until the block ends."""
    before = _current
    extra = options if isinstance(options, Config) else Config(options)
    _configure(Config({**before, **extra._native_values()}))
    try:
        yield
    finally:
        _apply(before)


def get_option(name: str) -> Any:
    """The value in force: from the applied configuration, STOKER_FLAGS or the default."""
    option = Config().get_attribute_metadata(name)
    if not option.types:
        raise ValueError(f"{name} is a category, which has no value")
    text = _core.applied_options().get(name)
    return copy.copy(option.default) if text is None else option._parse(text)


@dataclasses.dataclass(frozen=True)
class Device:
    """A configured device. Unless it was selected by ID, its threads may run on other cores."""

    id: int
    units: tuple[int, ...]  # in the selection order
    compute_tiles: int
    io_tiles: int
    compute_cores: tuple[int, ...]
    io_cores: tuple[int, ...]
    attached: bool


def devices() -> list[Device]:
    """The devices of the applied configuration, in the order of `jax.devices("stoker")`."""
    return [Device(number, *fields) for number, fields in enumerate(_core.devices())]


def seed_rounding(seed: int) -> None:
    """Restarts stochastic rounding, which starts at seed 0, and the device's unseeded ops."""
    _core.seed_rounding(operator.index(seed))
