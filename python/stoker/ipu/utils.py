"""All of `ipu.config`, the old function style of configuring, and a few queries."""

import re
import warnings

from stoker import config as _native
from stoker.ipu import config as _config
from stoker.ipu._config import functions, names
from stoker.ipu._config.functions import *  # noqa: F403
from stoker.ipu.config import *  # noqa: F403

__all__ = [
    "extract_compile_reports",
    "extract_execute_reports",
    "extract_poplar_serialized_graphs",
    "get_num_of_ipus_in_device",
    "move_variable_initialization_to_cpu",
    "reset_ipu_seed",
    "running_on_ipu_model",
]
__all__ += functions.__all__
__all__ += _config.__all__


def reset_ipu_seed(seed: int, device: str = "/device:IPU:0", cpu_device: str = "cpu") -> None:
    """Reseeds stochastic rounding, whose one stream serves all devices."""
    _device(device)
    names.check_host("cpu_device", cpu_device)
    _native.seed_rounding(seed)


def move_variable_initialization_to_cpu(graph: object = None) -> None:
    """Variables are always initialised there."""


def get_num_of_ipus_in_device(ipu_device: str, device: str = "cpu") -> int:
    """The number of units in a device such as "/device:IPU:0"."""
    names.check_host("device", device)
    return len(_device(ipu_device).units)


def running_on_ipu_model() -> bool:
    """Whether `use_ipu_model` is in force."""
    return bool(_native.get_option("flags.use_ipu_model"))


def extract_compile_reports(events: object) -> list[object]:
    """Deprecated, and always empty, as on the IPU."""
    warnings.warn("Trace events hold no reports", DeprecationWarning, stacklevel=2)
    return []


extract_execute_reports = extract_poplar_serialized_graphs = extract_compile_reports


def _device(name: str) -> _native.Device:
    devices = _native.devices()
    match = re.search(r"IPU:(\d+)$", name, re.IGNORECASE)
    if not match or int(match[1]) >= len(devices):
        raise ValueError(f"{name!r} is not one of /device:IPU:0 to /device:IPU:{len(devices) - 1}")
    return devices[int(match[1])]
