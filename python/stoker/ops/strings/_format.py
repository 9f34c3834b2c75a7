"""Tensors as text for people to read. Python writes it."""

from typing import Any

import numpy as np

from stoker import _dtypes as dtypes
from stoker.ops._functions import control, shapes
from stoker.ops._tracing.values import operand, operation


def _shown(value: Any, ends: int, depth: int = 0) -> bytes:
    """Of a long axis, `ends` entries at each end."""
    if isinstance(value, bytes):
        return b'"%s"' % value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    if not np.ndim(value):
        item = np.asarray(value).item()
        if isinstance(item, bytes):
            return _shown(item, ends)
        digits = 17 if np.asarray(value).itemsize == 8 else 9
        if isinstance(item, float):
            short = f"{item:.{6 if digits == 9 else 15}g}"
            return (short if type(value)(short) == value else f"{item:.{digits}g}").encode()
        return str(int(item) if isinstance(item, bool) else item).encode()
    is_cut = 0 <= ends < len(value) / 2
    rows = [*value[:ends], ..., *value[len(value) - ends :]] if is_cut else list(value)
    gap = b"\n" * (value.ndim - 1) + b" " * (1 if value.ndim == 1 else depth + 1)
    return b"[%s]" % gap.join(b"..." if x is ... else _shown(x, ends, depth + 1) for x in rows)


@operation
def format(template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3) -> Any:
    tensors = list(map(operand, inputs if isinstance(inputs, list | tuple) else [inputs]))
    pieces = [piece.encode() for piece in template.split(placeholder)]
    if len(pieces) != len(tensors) + 1:
        raise ValueError(f"{len(pieces) - 1} placeholders cannot take {len(tensors)} tensors")

    def formatted(*values: Any) -> Any:
        texts = [
            _shown(x if isinstance(x, bytes) else np.asarray(x)[()], summarize) for x in values
        ]
        return b"".join(a + b for a, b in zip(pieces, [*texts, b""], strict=True))

    if not tensors:
        return operand(pieces[0])
    text = control.numpy_function(formatted, tensors, dtypes.string, stateful=False)
    return shapes.checked_shape(text, ())
