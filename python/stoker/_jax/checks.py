"""A check of indices that JAX takes for a pure function, so it works under every transformation."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import batching, mlir

from stoker import errors
from stoker._jax.primitives import custom_call, is_ours


def _check_on_host(ids: Any, *, rows: int) -> Any:
    values = np.asarray(ids)
    if (outside := values[(values < 0) | (values >= rows)]).size:
        raise errors.OutOfRangeError(f"the id {outside[0]} is outside the table's {rows} rows")
    return ids


def _extremes(ids: Any) -> Any:
    return jnp.stack([ids.min(), ids.max()])


def _lower_on_stoker(ctx: Any, ids: Any, *, rows: int) -> list[Any]:
    types = [ctx.avals_in[0].update(shape=(2,))]
    extremes = mlir.lower_fun(_extremes, False)(ctx.replace(avals_out=types), ids)
    custom_call("stoker.require_rows", extremes, [], str(rows))
    return [ids]


def _check_by_callback(ids: Any, *, rows: int) -> Any:
    def fail() -> Any:
        return jax.pure_callback(functools.partial(_check_on_host, rows=rows), ids, ids)

    last = min(rows - 1, np.iinfo(ids.dtype).max)
    return jax.lax.cond((ids == jnp.clip(ids, 0, last)).all(), lambda: ids, fail)


def _lower(ctx: Any, ids: Any, *, rows: int) -> Any:
    rule = _lower_on_stoker if is_ours(ctx) else mlir.lower_fun(_check_by_callback, False)
    return rule(ctx, ids, rows=rows)


_checked: Any = core.Primitive("stoker_checked_ids")
_checked.def_impl(_check_on_host)
_checked.def_abstract_eval(lambda ids, rows: ids)
batching.defvectorized(_checked)  # type: ignore[no-untyped-call]
mlir.register_lowering(_checked, _lower)


def checked_ids(ids: jax.Array, rows: int) -> Any:
    """Gives `ids` back. A run that uses them fails if one is not a row's number."""
    return _checked.bind(ids, rows=rows) if ids.size else ids
