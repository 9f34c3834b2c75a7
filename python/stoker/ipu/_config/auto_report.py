"""Poplar's autoReport options, which record a profile. POPLAR_ENGINE_OPTIONS wins over a config."""

import json
import os
from collections.abc import Mapping
from typing import Any

_DIRECTORY = "autoReport.directory"
_SWITCHES = ("autoReport.all", "autoReport.outputGraphProfile", "autoReport.outputExecutionProfile")
KEYS = (_DIRECTORY, *_SWITCHES)


def engine_options() -> dict[str, Any]:
    text = os.environ.get("POPLAR_ENGINE_OPTIONS", "").strip() or "{}"
    try:
        options = json.loads(text)
    except ValueError as error:
        raise ValueError(f"POPLAR_ENGINE_OPTIONS is not JSON: {error}") from None
    if not isinstance(options, dict):
        raise ValueError(f"POPLAR_ENGINE_OPTIONS must be a JSON object, not {text}")
    return options


def _is_on(name: str, value: object) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError(f"{name} must be 'true' or 'false', not {value!r}")
    return str(value).lower() == "true"


def directory(configured: Mapping[str, Any]) -> str | None:
    """Where a profile is to go, if one is asked for."""
    options = {**configured, **engine_options()}
    asked = [name for name in _SWITCHES if _is_on(name, options.get(name, False))]
    return str(options.get(_DIRECTORY) or os.curdir) if asked else None
