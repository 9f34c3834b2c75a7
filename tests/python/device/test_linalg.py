"""Factorisations against XLA:CPU, which calls the same LAPACK and so picks the same signs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import linalg
from parity import assert_matches_cpu, run_on_stoker

DTYPES = ["float32", "float64", "complex64", "complex128"]


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def matrices(dtype, *shape):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def check(function, a):
    tolerance = 1000 * np.finfo(a.dtype).eps
    assert_matches_cpu(function, a, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    list(zip(DTYPES * 2, [(2, 7, 4), (3, 6), (5, 5), (2, 3, 6), (3, 0), (0, 3, 2)], strict=False)),
)
def test_rectangular_factorisations(dtype, shape):
    def factorise(a):
        by_qr = linalg.svd(a, full_matrices=False, algorithm=linalg.SvdAlgorithm.QR)
        svds = linalg.svd(a), linalg.svd(a, compute_uv=False), by_qr
        return linalg.qr(a), linalg.qr(a, pivoting=True, full_matrices=False), linalg.lu(a), svds

    check(factorise, matrices(dtype, *shape))


@pytest.mark.parametrize("dtype", DTYPES)
def test_square_factorisations(dtype):
    def factorise(a):
        halves = [
            (
                linalg.eigh(a, lower=lower, symmetrize_input=False),
                linalg.tridiagonal(a, lower=lower),
            )
            for lower in (False, True)
        ]
        eigs = linalg.eig(a), linalg.eig(a, compute_left_eigenvectors=False)
        # Each vector's phase is the library's choice, so they are held to their equations.
        (values, left, right), (form, basis) = eigs[0], linalg.schur(a)
        rests = (
            a @ right - right * values[:, None],
            left.mT.conj() @ a - values[..., None] * left.mT.conj(),
        )
        free = (
            jax.tree.map(jnp.abs, eigs),
            rests,
            jnp.tril(form, -2),
            form.diagonal(0, 1, 2),
            basis @ basis.mT.conj(),
            basis @ form @ basis.mT.conj(),
        )
        positive = a @ a.mT.conj() + jnp.eye(5, dtype=dtype)
        return halves, values, free, linalg.hessenberg(a), linalg.cholesky(positive)

    check(factorise, matrices(dtype, 2, 5, 5))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_triangular_solves(dtype):
    def solve(a):
        names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
        return [
            linalg.triangular_solve(
                a + 4, a[:, :, :3] if flags[0] else a[:, :3], **dict(zip(names, flags, strict=True))
            )
            for flags in itertools.product([False, True], repeat=5)
        ]

    check(solve, matrices(dtype, 2, 4, 4))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_tridiagonal_solves_pivot(dtype):
    def solve(a):
        diagonals = a[0], a[1].at[:, 0].set(0), a[2]
        b = a.transpose(1, 2, 0)
        return [linalg.tridiagonal_solve(*diagonals, b, perturb_singular=p) for p in (False, True)]

    check(solve, matrices(dtype, 3, 2, 6))


def test_a_narrow_solve_is_rounded_once():
    a, b = (np.tril(matrices("float32", 2, 4, 4)) + 3 * np.eye(4)).astype("bfloat16")
    got = run_on_stoker(
        lambda a, b: linalg.triangular_solve(a, b, left_side=True, lower=True), a, b
    )
    np.testing.assert_allclose(
        np.float32(got), np.linalg.solve(np.float32(a), np.float32(b)), 2**-8, 1e-6
    )


@pytest.mark.parametrize("poison", [np.nan, -np.inf])
def test_a_bad_matrix_gives_nan_and_spares_its_batch(poison, capfd):
    a = np.stack([np.eye(3), np.full((3, 3), poison)])

    def factorise(a):
        return linalg.svd(a), linalg.eigh(a), linalg.eig(a), linalg.schur(a)

    for good, bad in map(np.asarray, jax.tree.leaves(run_on_stoker(factorise, a))):
        assert np.isfinite(good).all()
        assert np.isnan(bad).all()
    assert capfd.readouterr() == ("", "")


def test_cholesky_of_an_indefinite_matrix_is_nan():
    check(linalg.cholesky, np.stack([np.eye(3), -np.eye(3)]))


def test_gradients_of_solves():
    check(
        jax.grad(lambda a: jnp.linalg.slogdet(a)[1] + lax.sin(jnp.linalg.inv(a)).sum()),
        matrices("float64", 4, 4),
    )
