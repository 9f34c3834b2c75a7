"""The calls with which a script keeps its input pipeline off the accelerators, as it always is."""

import types
from collections.abc import Sequence
from typing import Any

__all__ = ["experimental", "set_visible_devices"]


def set_visible_devices(devices: Sequence[Any], device_type: str | None = None) -> None:
    if devices or device_type not in ("GPU", "TPU"):
        raise ValueError("input pipelines run on the CPU: only all GPUs or TPUs can be hidden")


experimental = types.SimpleNamespace(set_visible_devices=set_visible_devices)
