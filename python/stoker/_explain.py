"""What a function would do on this machine, an IPU or a TPU."""

import json
from collections.abc import Callable
from typing import Any

import jax

from stoker import _core
from stoker._jax import plugin
from stoker._jax import queues as jax_queues


class Explanation(dict[str, Any]):
    """The sections of `stoker explain --json`. It prints as that command's text."""

    def __init__(self, text: str, sections: dict[str, Any]) -> None:
        super().__init__(sections)
        self._text = text

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


def explain(
    fn: Callable[..., Any],
    /,
    *args: Any,
    target: str | None = None,
    sweep_io_tiles: bool = False,
    simulate: bool = False,
    **kwargs: Any,
) -> Explanation:
    """The fusions, layouts and memory of `fn(*args, **kwargs)`, with advice.

    Nothing runs, unless `simulate` asks for the estimated speed-up on `compiler.tiles` cores.
    `target` is "cpu", "ipu1", "ipu2" or "tpu"; the default is the configured chip, or else "cpu".
    An argument may be a `jax.ShapeDtypeStruct`. A jitted `fn` keeps its static and donated ones.
    """
    plugin.register()
    jitted: Any = fn if isinstance(fn, jax.stages.Wrapped) else jax.jit(fn)
    lowered = jitted.trace(*args, **kwargs).lower(lowering_platforms=(plugin.PLATFORM,))
    text, sections = _core.explain(
        jax_queues.bytecode_of(lowered), target, sweep_io_tiles, simulate
    )
    return Explanation(text.decode(errors="replace"), json.loads(sections.decode(errors="replace")))
