"""TF_POPLAR_FLAGS, which lie under those of STOKER_FLAGS."""

import os
import re
import shlex
import warnings

from stoker import _core, config, errors
from stoker._config import options
from stoker.ipu._config import auto_report, names

_VALUE = r"""(?:(?:=|\s+(?=[^-\s]))(?:"[^"]*"|'[^']*'|[^\s"'])*)?"""


_read = ("", "")


def read_environment() -> None:
    """Does nothing if the variables are as they were."""
    global _read
    now = os.environ.get("TF_POPLAR_FLAGS", ""), os.environ.get("POPLAR_ENGINE_OPTIONS", "")
    if now != _read:
        _apply()
        _read = now


def _apply() -> None:
    flags = os.environ.get("TF_POPLAR_FLAGS", "")
    for key in auto_report.engine_options():
        if key not in auto_report.KEYS:
            names.warn_no_effect(f"POPLAR_ENGINE_OPTIONS[{key!r}]", stacklevel=1)
    if reports := auto_report.directory({}):
        flags = f"--profile_directory={shlex.quote(os.path.abspath(reports))} {flags}"
    for name in names.FLAGS:
        if f"flags.{name}" not in options.table():
            pattern = rf"""(?<![^\s"'])--?{name.replace("_", "[-_]")}(?![\w.-]){_VALUE}"""
            flags, count = re.subn(pattern, "", flags)
            if count:
                names.warn_no_effect(f"TF_POPLAR_FLAGS: --{name}", stacklevel=1)
    try:
        _core.set_lower_flags(os.fsencode(flags))
    except errors.InvalidArgumentError as error:
        raise ValueError(f"TF_POPLAR_FLAGS: {error}") from None
    for note in config._apply(config._current):
        warnings.warn(note, stacklevel=1)
