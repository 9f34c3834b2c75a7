"""Custom ops, with the IPU's arguments."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from stoker._device import calls
from stoker.custom_ops import CustomOp
from stoker.ipu._config.names import without_effect

__all__ = ["precompiled_user_op"]


def precompiled_user_op(
    inputs: Sequence[Any],
    library_path: str | os.PathLike[str],
    gp_path: str = "",
    outs: Mapping[str, Sequence[Any]] | None = None,
    name: str = "UserOp",
    op_name: str = "Build",
    separate_gradients: bool = False,
    inputs_with_gradients: Sequence[int] | None = None,
    attributes: bytes | str | None = None,
    gradient_attributes: bytes | str | None = None,
) -> list[Any]:
    """`outs` has the lists "output_types" and "output_shapes". The library is written against
    stoker/custom_op.h."""
    without_effect(gp_path=(gp_path, ""))
    op = CustomOp(
        library_path,
        op_name,
        inputs_with_gradients=inputs_with_gradients,
        separate_gradients=separate_gradients,
    )
    types: list[Any] | None = None
    if outs is not None:
        pairs = zip(outs["output_shapes"], outs["output_types"], strict=True)
        types = [
            calls.array_type(shape, getattr(dtype, "as_numpy_dtype", dtype))
            for shape, dtype in pairs
        ]
    with jax.named_scope(name):
        results = op(
            *inputs,
            outs=types,
            attributes=attributes or b"",
            gradient_attributes=gradient_attributes,
        )
    return [results] if types is None else list(results)
