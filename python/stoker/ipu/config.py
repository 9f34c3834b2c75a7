"""IPUConfig, and the functions that apply it."""

import copy
import os
import warnings
from collections.abc import Mapping
from typing import Any

from stoker import config as native
from stoker import errors
from stoker._config.options import AttributeMetadata
from stoker.ipu._config import auto_report, flags, names
from stoker.ipu._config.names import (
    ExecutionProfileType,
    MergeRemoteBuffersBehaviour,
    NoEffectWarning,
    SchedulingAlgorithm,
    StochasticRoundingBehaviour,
)

__all__ = [
    "AttributeMetadata",
    "DeviceConnectionType",
    "ExecutionProfileType",
    "IPUConfig",
    "MergeRemoteBuffersBehaviour",
    "NoEffectWarning",
    "SchedulingAlgorithm",
    "SelectionOrder",
    "StochasticRoundingBehaviour",
    "configure_ipu_system",
    "get_ipu_config",
    "reset_ipu_configuration",
]

DeviceConnectionType = native.DeviceConnectionType
SelectionOrder = native.SelectionOrder

_TILES_OF_AN_IPU = 1472


class IPUConfig(native.Config):
    """A `stoker.Config` with the IPU's names. Options that do nothing here warn when set."""

    def _options(self) -> Mapping[str, AttributeMetadata]:
        return names.options()

    def _store(self, option: AttributeMetadata, value: Any) -> None:
        if not option._native and value != option.default and not isinstance(value, dict):
            names.warn_no_effect(option.name, stacklevel=3)
        for name in (option.name, *names.SYNONYMS.get(option.name, ())):
            self._values[name] = value

    def _native_values(self) -> dict[str, Any]:
        """Dictionaries warn here, since a script may fill them in place."""
        values = {}
        for name, value in self._given().items():
            if row := self._options()[name]._native:
                values[row] = (
                    bool(value.value) if type(value) is StochasticRoundingBehaviour else value
                )
            elif isinstance(value, dict):
                for key in value:
                    if name != "compilation_poplar_options" or key not in auto_report.KEYS:
                        names.warn_no_effect(f"{name}[{key!r}]", stacklevel=4)
        if reports := auto_report.directory(self._given().get("compilation_poplar_options", {})):
            values.setdefault("flags.profile_directory", reports)
        _scale_io_tiles(values)
        return values

    def configure_ipu_system(self, device: str = "cpu", reset_configuration: bool = True) -> None:
        """Applies this configuration."""
        configure_ipu_system(self, device, reset_configuration)


def _scale_io_tiles(values: dict[str, Any]) -> None:
    """A count that would leave no core for compute was meant for an IPU: keep its proportion."""
    if values.get("flags.use_ipu_model", native.get_option("flags.use_ipu_model")):
        return
    wanted = values.get("io_tiles.num_io_tiles", 0)
    selection = values.get("auto_select_units", values.get("select_units"))
    devices = len(selection) if isinstance(selection, list | tuple) else 1
    cores = max(1, len(os.sched_getaffinity(0)) // devices)
    if wanted > 1 and wanted >= cores:
        scaled = values["io_tiles.num_io_tiles"] = max(1, round(cores * wanted / _TILES_OF_AN_IPU))
        warnings.warn(
            f"For I/O, {wanted} of an IPU's {_TILES_OF_AN_IPU} tiles "
            f"become {scaled} of {cores} cores",
            stacklevel=5,
        )


_applied: IPUConfig | None = None


def configure_ipu_system(
    config: IPUConfig, device: str = "cpu", reset_configuration: bool = True
) -> None:
    """Applies a configuration. A different second one warns, or without a reset is an error.

    `device` is the host that does the configuring, which here is always this process.
    """
    global _applied
    if not isinstance(config, IPUConfig):
        raise TypeError(f"configure_ipu_system takes an IPUConfig, not {config!r}")
    names.check_host("device", device)
    flags.read_environment()
    if _applied is not None and _applied != config:
        if not reset_configuration:
            raise errors.FailedPreconditionError(
                "the devices are configured already: call reset_ipu_configuration() first"
            )
        warnings.warn("Resetting the devices for a different configuration", stacklevel=2)
    native._configure(config)
    _applied = copy.copy(config)


def reset_ipu_configuration() -> None:
    """Waits for running programs, lets go of the units and forgets the configuration."""
    global _applied
    native.configure(None)
    _applied = None


def get_ipu_config(session: object = None) -> list[IPUConfig]:
    """A copy of the applied configuration for each device. There are no sessions to pass."""
    if session is not None:
        names.warn_no_effect("get_ipu_config's session", stacklevel=2)
    if _applied is None:
        raise RuntimeError("No IPU devices are configured: call configure_ipu_system first")
    return [copy.copy(_applied) for _ in native.devices()]
