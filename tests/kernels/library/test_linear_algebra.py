import contextlib

import numpy as np
import pytest
from twins import check, compare, compiled

CASES = [
    "X.T @ Y, X.T @ X, X @ w, x @ X, x @ y, X[::2, ::2] @ w[::2], np.matmul(I, A), b @ X, np.dot(X, w), x.dot(i), np.dot(s, x)",
    "I.T @ I, i @ I, B.T @ B, T @ w, T @ X.T, np.inner(X, Y), np.vdot(X, Y), np.kron(A, I)",
    "x @ w",
    "distance.cdist(D, G), distance.cdist(I, D, 'cityblock'), distance.pdist(D, 'sqeuclidean'), distance.squareform(distance.pdist(D, metric='chebyshev'))",
    "np.linalg.solve(np.stack((G, S)), G), np.linalg.det(np.stack((G, S))), np.linalg.eigvalsh(np.stack((G, S))), np.linalg.svdvals(np.stack((D, D)))",
    "np.convolve(u, g), np.convolve(u, j, 'same'), np.convolve(i, j, mode='valid'), np.correlate(u, g), np.correlate(u, g, 'same'), np.correlate(g, u, 'full')",
    "signal.lfilter([1], [1, -q], z), signal.lfilter(g, [2, 0.5, -0.3], z), np.polyval(g, x), np.polyval(j, k), np.trapezoid(u, y), np.trapezoid(z, dx=s)",
    "np.einsum('i,ij,j', z, D, g), np.einsum('ij,ij->i', X, Y), np.einsum('ij,jk,ik->i', D, G, D), np.einsum('ii', A), np.einsum('ii->i', A)",
    "np.einsum('bij,bik->bkj', T, T), np.einsum('i,j', x, j), np.einsum('ij->j', I), np.einsum('ji', X), np.einsum('ij,ij', X, Y), np.einsum('i,ij->ij', x, X)",
    "np.linalg.norm(x), np.linalg.norm(X), np.linalg.norm(X, axis=1, keepdims=True), np.linalg.norm(i, 1), np.linalg.norm(x, np.inf), np.linalg.norm(X, k, axis=0)",
    "np.linalg.norm(D, 2), np.linalg.norm(D, 'fro'), np.linalg.norm(D, 1), np.linalg.norm(D, np.inf), np.linalg.norm(G, 'nuc')",
    "np.linalg.solve(G, g), np.linalg.solve(S, G), np.linalg.inv(G), np.linalg.det(G), np.linalg.slogdet(S), linalg.solve(G, g), linalg.inv(S)",
    "np.linalg.cholesky(S), linalg.cholesky(S), linalg.cho_solve(linalg.cho_factor(S), g), linalg.solve_triangular(S, G, lower=True), linalg.solve_triangular(S, g, trans='T')",
    "np.linalg.eigvalsh(G), np.linalg.eigvalsh(G, 'U'), linalg.eigvalsh(S), np.linalg.eigh(G)",
    "np.linalg.eigh(S)[0], np.linalg.svd(D)[1], np.linalg.lstsq(D, z)[0]",
    "np.linalg.svd(D, compute_uv=False), np.linalg.svdvals(D.T), linalg.svdvals(I), np.linalg.svd(D), np.linalg.svd(D.T, full_matrices=False)",
    "np.linalg.pinv(1.0 * I), np.linalg.qr(D), np.linalg.qr(D.T, mode='r'), np.linalg.matrix_rank(B), np.linalg.cond(D)",
    "np.linalg.lstsq(D, z, rcond=None), np.linalg.lstsq(D.T, G), np.linalg.lstsq(B, u), np.polyfit(z, z * z * z, 1)",
]


@pytest.mark.parametrize("expression", CASES)
def test_as_numpy(expression):
    check(expression, tolerance=1e-9)


def test_covariances():
    check(
        "np.cov(X, rowvar=False), np.cov(X.T, bias=True), np.cov(x, y, ddof=0), np.cov(x), np.corrcoef(x, u), np.corrcoef(I, rowvar=False)",
        where="n > 0 and d > 1",
    )


def matrices():
    """Well and badly conditioned, on both sides of the sizes at which LAPACK takes over."""
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 4, 7, 16, 25, 40, 73, 130, 301):
        plain = rng.normal(size=(size + 3, size))
        yield from (
            plain,
            plain * np.logspace(0, -2, size),
            plain * np.logspace(0, -7, size),
            plain * 1e-120,
            plain * 1e120,
        )
        yield from (
            np.eye(size + 3, size),
            np.linalg.qr(plain)[0],
            np.ones((size + 3, size)),
            np.zeros((size + 3, size)),
        )


def test_spectra_are_accurate_whatever_the_conditioning():
    for D in matrices():
        scale = np.linalg.norm(D, 2) or 1.0
        compare(
            "np.linalg.svdvals(D) / s, np.linalg.norm(D, 2) / s, np.linalg.eigvalsh(D.T @ D) / s / s",
            {"D": D, "s": scale},
            tolerance=2e-13,
        )


def test_systems_are_accurate_whatever_the_conditioning():
    for D in matrices():
        z = np.cos(np.arange(len(D)))
        compare("np.linalg.lstsq(D, z)[0] * w", {"D": D, "z": z, "w": np.linalg.norm(D, axis=0)}, tolerance=1e-7)
        compare("G @ np.linalg.solve(G, g)", {"G": D[:-3].copy(), "g": z[3:]}, tolerance=1e-9)
        compare(
            "np.linalg.cholesky(S) / s", {"S": D.T @ D, "s": np.linalg.norm(D, 2) or 1.0}, tolerance=1e-9
        ) if np.linalg.matrix_rank(D) != 1 else None


def test_products_of_every_shape():
    rng = np.random.default_rng(1)
    for n, d, k in rng.choice([1, 5, 8, 13, 24, 31, 50, 129, 300], size=(60, 3)):
        compare("X @ Y, X.T @ X, X @ X.T, Y.T @ X.T", {"X": rng.normal(size=(n, d)), "Y": rng.normal(size=(d, k))})


@pytest.mark.parametrize(
    "expression", ["np.convolve(u, x), np.correlate(w, x, 'same')", "signal.lfilter([1.0], [1.0, -0.5], x)"]
)
def test_padding_never_spreads_an_infinity(expression):
    check(expression, where="np.isfinite(x).all()")


def test_an_integral_of_truth_values():
    check("np.trapezoid(b), np.trapezoid(i, u)")


def collinear_designs():
    """An intercept, the year, and the years since 2000; or the difference of two columns that nearly agree."""
    rng = np.random.default_rng(2)
    for _ in range(100):
        years, (first, gap) = rng.integers(0, 3, size=12), rng.normal(size=(2, 12))
        yield np.column_stack([np.ones(12), 2000 + years, years])
        yield np.column_stack([first, first + 1e-3 * gap, gap])


def test_a_singular_matrix_whose_last_pivot_is_not_tiny_is_found():
    for D in collinear_designs():
        inputs = {"D": D, "z": np.zeros(12), "S": D.T @ D, "g": np.ones(3)}
        assert compiled("np.linalg.lstsq(D, z)[2]")(D=D, z=inputs["z"]) == 2
        compare("np.linalg.cholesky(S)", inputs, tolerance=1e-3)
        for expression in ("linalg.solve(S, g)", "linalg.inv(S)"):
            with contextlib.suppress(np.linalg.LinAlgError):  # which leaves it to SciPy
                compare(expression, inputs)
