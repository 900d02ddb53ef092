"""The fits that `penalized` compares with the lasso: ridge paths, forward selection and least squares."""

import numpy as np

from mcverify.kernels.compiler.jit import Array, subkernel
from mcverify.kernels.numerics import cholesky
from mcverify.kernels.numerics.linear import add_rows, copy, dot
from mcverify.kernels.regression.gram import correlate
from mcverify.kernels.regression.training import Sample, Training, cross_products, fold_edges, training_row


@subkernel
def ridge_path(sample: Sample, start: int, stop: int, lams: Array, out: Array) -> None:
    """Minimise ‖y − Xb‖²/2n + λ‖b‖²/2 without rows start to stop, through the smaller of X'X and XX'."""
    x, y = (np.concatenate((sample.x[:start], sample.x[stop:])), np.concatenate((sample.y[:start], sample.y[stop:])))
    n, p = x.shape
    values, vectors = np.linalg.eigh(cross_products(x) if p <= n else np.dot(x, x.T))
    basis = np.ascontiguousarray(vectors.T)
    target = correlate(x, y) if p <= n else y
    weights = np.empty((lams.size, values.size))
    for k in range(values.size):
        projection = dot(basis[k], target)
        for position in range(lams.size):
            weights[position, k] = projection / (max(values[k], 0.0) + n * lams[position])
    if p <= n:
        np.dot(weights, basis, out)
    else:
        np.dot(np.dot(weights, basis), x, out)


@subkernel
def forward_selection(training: Training, steps: int) -> Array:
    """Add the column most correlated with the residual and refit, `steps` times."""
    gram, p = training.gram, training.correlations.size
    squares = np.empty(p)
    for j in range(p):
        squares[j] = len(gram.design) * gram.diagonal[j]
    for row in training.held_out:
        for j in range(p):
            squares[j] -= row[j] * row[j]
    rows, factor, chosen = np.empty((steps, p)), np.empty((steps, steps)), np.empty(steps, np.int64)
    gradient, fit = training.correlations.copy(), np.empty(steps)
    for step in range(steps):
        best = -1.0
        for j in range(p):
            if gradient[j] ** 2 > best * squares[j]:
                best, chosen[step] = gradient[j] ** 2 / squares[j], j
        squares[chosen[step]] = np.nan  # never again
        training_row(training, chosen[step], rows[step])
        for i in range(step):
            fit[i] = rows[step, chosen[i]]
        cholesky.append(factor, fit[:step], rows[step, chosen[step]], 1e-14)
        for i in range(step + 1):
            fit[i] = training.correlations[chosen[i]]
        cholesky.solve(factor, fit[: step + 1])
        copy(training.correlations, gradient)
        add_rows(gradient, rows, np.arange(step + 1), fit, -1.0)
    coefficients = np.zeros(p)
    for i in range(steps):
        coefficients[chosen[i]] = fit[i]
    return coefficients


@subkernel
def least_squares_by_fold(sample: Sample, matrix: Array, products: Array, folds: int) -> Array:
    """The fit without each fold, from one factor R of the whole sample's X'X: quick when folds have fewer rows than p.

    With W = R'⁻¹X' and V its columns in the fold, that fit's errors on the fold solve (I − V'V)r = y − V'W·y.
    """
    factor, (n, p) = cholesky.factorise(matrix.copy()), sample.x.shape
    whitened, order, weights = np.empty((p, n)), np.arange(p), np.empty(p)
    for j in range(p):
        row = whitened[j]
        for i in range(n):
            row[i] = factor[j, j] * sample.x[i, j]
        for k in range(j):
            weights[k] = factor[k, j]
        add_rows(row, whitened, order[:j], weights, -factor[j, j])
    half_solved, found = products.copy(), np.empty((folds, p))
    cholesky.forward(factor, half_solved)
    for fold in range(folds):
        start, stop = fold_edges(n, folds, fold)
        part = np.empty((p, stop - start))
        for j in range(p):
            copy(whitened[j, start:], part[j])
        rest, errors = cross_products(part), sample.y[start:stop].copy()
        for i in range(len(rest)):
            for k in range(len(rest)):
                rest[i, k] = (i == k) - rest[i, k]
        add_rows(errors, part, order, half_solved, -1.0)
        cholesky.solve(cholesky.factorise(rest), errors)
        for j in range(p):
            found[fold, j] = half_solved[j] - dot(part[j], errors)
        cholesky.backward(factor, found[fold])
    return found
