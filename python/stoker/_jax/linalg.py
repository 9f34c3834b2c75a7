"""Lowers JAX's matrix factorisations to the device's custom calls."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from jax.extend.core import primitives
from jax.interpreters import mlir

from stoker import _core
from stoker._jax import private
from stoker._jax.primitives import PLATFORM, custom_call, tensor_types


def _call(ctx: Any, target: str, *operands: Any, config: str = "", **flags: bool) -> Any:
    options = config or ",".join(name for name, given in flags.items() if given)
    types = tensor_types(ctx, ctx.avals_out)
    return custom_call(target, operands, types, options, acts=False).results


def _require_all(subset_by_index: tuple[int, int] | None, count: int) -> None:
    if subset_by_index not in (None, (0, count)):
        raise NotImplementedError("subset_by_index is not supported on the stoker device")


def _require_among(choice: Any, *names: str) -> None:
    if choice is not None and choice.name not in names:
        raise NotImplementedError(f"{choice} is not supported on the stoker device")


def _eigh(ctx: Any, a: Any, *, lower: bool, subset_by_index: Any, algorithm: Any, **_: Any) -> Any:
    _require_all(subset_by_index, ctx.avals_in[0].shape[-1])
    _require_among(algorithm, "QR")
    return _call(ctx, "Eigh", a, config=str(int(lower)))


def _svd(
    ctx: Any, a: Any, *, full_matrices: bool, subset_by_index: Any, algorithm: Any = None, **_: Any
) -> Any:
    _require_all(subset_by_index, min(ctx.avals_in[0].shape[-2:]))
    _require_among(algorithm, "DEFAULT", "QR", "DIVIDE_AND_CONQUER")
    by_qr = algorithm is not None and algorithm.name == "QR"
    return _call(ctx, "stoker.svd", a, full=full_matrices, qr=by_qr)


def _eig(ctx: Any, a: Any, *, implementation: Any, **params: bool) -> Any:
    _require_among(implementation, "LAPACK")
    sides = {side: params[f"compute_{side}_eigenvectors"] for side in ("left", "right")}
    return _call(ctx, "stoker.eig", a, config="", **sides)


def _schur(ctx: Any, a: Any, *, sort_eig_vals: bool, **_: Any) -> Any:
    if sort_eig_vals:
        raise NotImplementedError("sort_eig_vals is not supported on the stoker device")
    return _call(ctx, "stoker.schur", a)


def _tridiagonal_solve(ctx: Any, *operands: Any, perturb_singular: bool) -> Any:
    *diagonals, b = operands
    return _call(ctx, "stoker.tridiagonal_solve", b, *diagonals, perturb=perturb_singular)


def _prefer_numpys_lapack() -> None:
    """NumPy's wheels hold an OpenBLAS, which is loaded already: so nothing need be installed."""
    for library in Path(np.__file__).parent.with_name("numpy.libs").glob("lib*openblas*.so"):
        _core.prefer_lapack(os.fsencode(library))


def register() -> None:
    """Cholesky, triangular solves and plain QR reach the device by JAX's common rules."""
    _prefer_numpys_lapack()
    rules: dict[Any, Callable[..., Any]] = {
        primitives.eig_p: _eig,
        primitives.eigh_p: _eigh,
        private.geqp3_p: lambda ctx, a, pivots, **_: _call(ctx, "stoker.pivoted_qr", a, pivots),
        primitives.hessenberg_p: lambda ctx, a: _call(ctx, "stoker.hessenberg", a),
        primitives.lu_p: lambda ctx, a: _call(ctx, "LuDecomposition", a),
        primitives.schur_p: _schur,
        primitives.svd_p: _svd,
        primitives.tridiagonal_p: lambda ctx, a, lower: _call(
            ctx, "stoker.tridiagonal", a, lower=lower
        ),
        primitives.tridiagonal_solve_p: _tridiagonal_solve,
    }
    for primitive, rule in rules.items():
        mlir.register_lowering(primitive, rule, platform=PLATFORM)
