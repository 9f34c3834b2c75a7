"""Lowers JAX's matrix factorisations to the device's custom calls."""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jax._src.interpreters import mlir
from jax._src.lax import linalg

from stoker import _core


def _call(ctx: Any, target: str, *operands: Any, config: str = "", **flags: bool) -> Any:
    return mlir.custom_call(
        target,
        result_types=[mlir.aval_to_ir_type(ctx.module_context, aval) for aval in ctx.avals_out],
        operands=operands,
        backend_config=config or ",".join(name for name, given in flags.items() if given),
    ).results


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
    return _call(ctx, "stoker.svd", a, full=full_matrices, qr=algorithm == linalg.SvdAlgorithm.QR)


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


def _prefer_scipys_lapack() -> None:
    """SciPy comes with JAX, and its wheels hold an OpenBLAS: so nothing else need be installed."""
    spec = importlib.util.find_spec("scipy")
    if spec and spec.origin:
        folder = Path(spec.origin).parent.with_name("scipy.libs")
        for library in folder.glob("lib*openblas-*.so"):
            _core.prefer_lapack(os.fsencode(library))


def register(platform: str) -> None:
    """Cholesky, triangular solves and plain QR reach the device by JAX's common rules."""
    _prefer_scipys_lapack()
    rules: dict[Any, Callable[..., Any]] = {
        linalg.eig_p: _eig,
        linalg.eigh_p: _eigh,
        linalg.geqp3_p: lambda ctx, a, pivots, **_: _call(ctx, "stoker.pivoted_qr", a, pivots),
        linalg.hessenberg_p: lambda ctx, a: _call(ctx, "stoker.hessenberg", a),
        linalg.lu_p: lambda ctx, a: _call(ctx, "LuDecomposition", a),
        linalg.schur_p: _schur,
        linalg.svd_p: _svd,
        linalg.tridiagonal_p: lambda ctx, a, lower: _call(
            ctx, "stoker.tridiagonal", a, lower=lower
        ),
        linalg.tridiagonal_solve_p: _tridiagonal_solve,
    }
    for primitive, rule in rules.items():
        mlir.register_lowering(primitive, rule, platform=platform)
