"""TensorFlow knows no device "IPU", and would quietly run its ops on the CPU instead."""

import functools
import re
from collections.abc import Callable
from typing import Any

from stoker._device import foreign


def check(name: Any) -> None:
    text = name.to_string() if hasattr(name, "to_string") else name
    found = re.search(r"\bIPU(?::(\d+))?", text, re.IGNORECASE) if isinstance(text, str) else None
    if found is None:
        return
    if foreign.door.get() is None:
        raise RuntimeError(
            f"TensorFlow would run the ops under {text!r} itself, and not on the device: put them "
            "in a tf.function, and pass that to strategy.run"
        )
    from stoker._device import running

    if found[1] and int(found[1]) != (device := running.find_device().id):
        raise RuntimeError(f"the strategy runs this function on /device:IPU:{device}, not {text}")


def _checking(device: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(device)
    def checked(owner: Any, name: Any) -> Any:
        check(name)
        return device(owner, name)

    return checked


def install(tf: Any) -> None:
    from stoker._tensorflow.private import context

    for cls in (tf.Graph, context.Context):
        cls.device = _checking(cls.device)
