"""TF_POPLAR_FLAGS, which lie under those of STOKER_FLAGS."""

import os
import re
import shlex
import warnings

from stoker import _core, config, errors
from stoker._config import options
from stoker.ipu._config import auto_report, names

_VALUE = r"""(?:(?:=|\s+(?=[^-\s]))(?:"[^"]*"|'[^']*'|[^\s"'])*)?"""


def read_environment() -> None:
    flags = os.environ.get("TF_POPLAR_FLAGS", "")
    for key in auto_report.engine_options():
        if key not in auto_report.KEYS:
            names.warn_no_effect(f"POPLAR_ENGINE_OPTIONS[{key!r}]", stacklevel=1)
    if reports := auto_report.directory({}):
        flags = f"--profile_directory={shlex.quote(os.path.abspath(reports))} {flags}"
    if not flags.strip():
        return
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
