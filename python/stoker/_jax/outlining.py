"""Calls that JAX does not inline."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import primitives

from stoker._jax import private


def call_out_of_line(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """As a `case` with one branch, which `lax.switch` would inline."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    branch = private.close_jaxpr(private.convert_constvars_jaxpr(traced.jaxpr))
    operands = (np.int32(0), *traced.consts, *jax.tree.leaves(args))
    case: Any = primitives.cond_p
    results = case.bind(*operands, branches=(branch,))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
