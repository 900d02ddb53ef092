"""The public lasso solvers. Both can be called from Python and from a compiled experiment."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from mcverify.kernels.compiler.jit import Array, kernel, subkernel
from mcverify.kernels.numerics.linear import largest_magnitude
from mcverify.kernels.regression.gram import Gram, correlate, new_gram
from mcverify.kernels.regression.lasso import cpu_driver, homotopy, paths
from mcverify.kernels.regression.training import Training

_CACHED_VALUES = 1 << 24  # of the Gram matrix, at first
_RESPONSES = 128  # in one product with X


class LassoFit(NamedTuple):
    coef: Array
    converged: Array


def solve_lasso(X: Any, Y: Any, lam: float) -> LassoFit:
    """Minimise ‖y − Xb‖²/2n + lam·‖b‖₁ for each row y of Y. There is no intercept.

    X is (n, p) and Y is (responses, n). Returns `coef`, (responses, p), and `converged`, (responses,):
    whether the KKT residual, with its own rounding error, is at most 1e-6·lam.
    """
    return _solve_lasso(_floats(X, "X", 2), _floats(np.atleast_2d(Y), "Y", 2), float(lam))


def lasso_path(X: Any, y: Any, lams: Any) -> Array:
    """The exact minimiser of ‖y − Xb‖²/2n + lam·‖b‖₁ for each of `lams`, in any order. There is no intercept.

    X is (n, p) and y is (n,). Returns (len(lams), p). Each row is checked against the KKT conditions,
    and one that floating point cannot bring to meet them raises ArithmeticError.
    """
    return _lasso_path(_floats(X, "X", 2), _floats(y, "y", 1), _floats(np.atleast_1d(lams), "lams", 1))


def _floats(values: Any, name: str, dimensions: int) -> Array:
    array = np.require(values, np.float64, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
    if array.ndim != dimensions:
        raise ValueError(f"{name} must have {dimensions} dimension(s), not shape {array.shape}")
    return array


def _are_arrays(*arguments: tuple[Any, int]) -> bool:
    return all(isinstance(kind, types.Array) and kind.ndim == dimensions for kind, dimensions in arguments)


@overload(solve_lasso, strict=False)
def _compiled_solve_lasso(X: Any, Y: Any, lam: Any) -> Any:
    def solve(X: Any, Y: Any, lam: Any) -> LassoFit:
        fit = _solve_lasso(_copied(X), _copied(np.atleast_2d(Y)), float(lam))
        return LassoFit(fit.coef.copy(), fit.converged.copy())  # the caller's own memory is freed even if it raises

    return solve if _are_arrays((X, 2), (Y, 2)) or _are_arrays((X, 2), (Y, 1)) else None


@overload(lasso_path, strict=False)
def _compiled_lasso_path(X: Any, y: Any, lams: Any) -> Any:
    if _are_arrays((X, 2), (y, 1), (lams, 1)):
        return lambda X, y, lams: _lasso_path(_copied(X), _copied(y), _copied(lams)).copy()
    return None


@kernel
def _copied(values: Array) -> Array:
    return np.ascontiguousarray(values.astype(np.float64))


@subkernel
def _scaled_gram(X: Array, y: Array, rows: int) -> tuple[Gram, float]:
    """The Gram matrix of scale·X, and that scale: a power of two that keeps X'X from overflowing."""
    if X.size == 0 or len(X) != rows:
        raise ValueError("X must not be empty, and must have as many rows as each response has values")
    largest = largest_magnitude(X.reshape(X.size))
    if not (largest < np.inf and largest_magnitude(y) < np.inf):
        raise ValueError("X and the responses must be finite")
    scale = 1.0
    if largest > 1e30 or 1e-300 < largest < 1e-30:
        scale = 2.0 ** -math.floor(math.log2(largest))
        X = X * scale
    return new_gram(X, max(64, _CACHED_VALUES // X.shape[1])), scale


@kernel
def _solve_lasso(X: Array, Y: Array, lam: float) -> LassoFit:
    if not 0.0 < lam < np.inf:
        raise ValueError("lam must be positive and finite")
    gram, scale = _scaled_gram(X, Y.reshape(Y.size), Y.shape[1])
    n, p = X.shape
    coef, converged, space = (np.empty((len(Y), p)), np.empty(len(Y), np.bool_), cpu_driver.new_workspace(p, 64))
    for first in range(0, len(Y), _RESPONSES):
        products = np.dot(Y[first : first + _RESPONSES], gram.design)
        for row in range(len(products)):
            for j in range(p):
                products[row, j] /= n
            gram, space, _, converged[first + row] = cpu_driver.solve(gram, products[row], lam * scale, False, space)
            cpu_driver.scatter(space, scale, coef[first + row])
    return LassoFit(coef, converged)


@kernel
def _lasso_path(X: Array, y: Array, lams: Array) -> Array:
    for lam in lams:
        if not 0.0 <= lam < np.inf:
            raise ValueError("each of lams must be finite and at least 0")
    gram, scale = _scaled_gram(X, y, y.size)
    n, p = X.shape
    correlations, order = correlate(gram.design, y), _descending(lams)
    for j in range(p):
        correlations[j] /= n
    falling, found = np.empty(lams.size), np.empty((lams.size, p))
    for position in range(lams.size):
        falling[position] = scale * lams[order[position]]
    if not paths.trace(homotopy.new_path(n, p), Training(gram, X[:0], correlations, n), 0, falling, found):
        raise ArithmeticError("the design is too near singular to solve at so small a lam")
    coefficients = np.empty((lams.size, p))
    for position in range(lams.size):
        for j in range(p):
            coefficients[order[position], j] = scale * found[position, j]
    return coefficients


@subkernel
def _descending(values: Array) -> Array:
    """By insertion: a grid is short, and mostly in order already."""
    order = np.arange(values.size)
    for end in range(1, values.size):
        while end > 0 and values[order[end - 1]] < values[order[end]]:
            order[end - 1], order[end], end = order[end], order[end - 1], end - 1
    return order
