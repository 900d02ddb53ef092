"""Lasso and ridge paths on random rows, with λ chosen on a test sample or by folds."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, kernel, subkernel
from mcverify.kernels.numerics.linear import add_multiple, copy, dot, largest_magnitude, sum_of_magnitudes
from mcverify.kernels.regression import fits, training
from mcverify.kernels.regression.gram import Gram, correlate, new_gram, row_of
from mcverify.kernels.regression.lasso import homotopy
from mcverify.kernels.regression.lasso.paths import trace
from mcverify.kernels.regression.training import Population, Sample, Training, draw_samples, mean_square, residuals

# Rows of the output: these for the chosen fit, then the same for the baseline, then the rest, then two arrays.
COEFFICIENTS = 10  # these first ones are outcomes by number too
_NUMBERED = tuple(f"coef_{j}" for j in range(1, COEFFICIENTS + 1))
_OF_A_FIT = ("train_error", "test_error", "risk", "l2_error", "gr2", "support_size", *_NUMBERED)
_OTHERS = (
    "lam", "at_grid_edge", "path_distance", "selection_error", "baseline_selection_error", "l1_norm",
    "baseline_l1_norm", "prediction_gap", "holder_term", "coefficient_gap", "prediction_limit", "coefficient_limit",
    "restricted_limit",
)  # fmt: skip
ROWS = (*_OF_A_FIT, *(f"baseline_{name}" for name in _OF_A_FIT), *_OTHERS, "coef", "baseline_coef")
TRAIN_ERROR, TEST_ERROR, RISK, L2_ERROR, GR2, SUPPORT_SIZE, FIRST_COEFFICIENT = range(7)
BASELINE = FIRST_COEFFICIENT + COEFFICIENTS
LAM, AT_GRID_EDGE, PATH_DISTANCE, SELECTION_ERROR, BASELINE_SELECTION_ERROR = range(2 * BASELINE, 2 * BASELINE + 5)
L1_NORM, BASELINE_L1_NORM, PREDICTION_GAP, HOLDER_TERM, COEFFICIENT_GAP = range(LAM + 5, LAM + 10)
PREDICTION_LIMIT, COEFFICIENT_LIMIT, RESTRICTED_LIMIT, ARRAYS = range(LAM + 10, LAM + 14)
_BASELINE_ROWS = ((1 << BASELINE) - 1) << BASELINE

_CACHED_VALUES = 1 << 23  # of the Gram matrix


class Model(NamedTuple):
    population: Population
    n: int
    n_test: int
    folds: int  # 1 for one split
    is_ridge: bool
    ratios: Array  # of each λ to λ_max
    steps: int  # of forward selection; 0 for least squares, whose fit is then a candidate too
    factor: float  # c, or infinity where it is undefined
    light: float  # ς
    has_arrays: bool  # whether every coefficient of both fits is written


class Data(NamedTuple):
    sample: Sample
    test: Sample
    gram: Gram
    products: Array  # X'y
    whole: Array  # X'X, if least squares needs it
    fold_fits: Array  # by least squares, if they are best found together
    lams: Array


@subkernel
def _add_test_errors(path: Array, test: Sample, totals: Array) -> None:
    """Add to each λ's total the mean squared error of its row of the path. Unused columns are left out."""
    used = _used_columns(path)
    predictions = (
        np.dot(_columns(path, used), _columns(test.x, used).T) if used.size else np.zeros((len(path), test.y.size))
    )
    for position in range(len(path)):
        for i in range(test.y.size):
            predictions[position, i] -= test.y[i]
        totals[position] += mean_square(predictions[position])


@subkernel
def _used_columns(path: Array) -> Array:
    magnitudes = np.zeros(path.shape[1])
    for fit in path:
        for j in range(fit.size):
            magnitudes[j] += abs(fit[j])
    return np.flatnonzero(magnitudes)


@subkernel
def _columns(matrix: Array, chosen: Array) -> Array:
    part = np.empty((len(matrix), chosen.size))
    for i in range(len(matrix)):
        for k in range(chosen.size):
            part[i, k] = matrix[i, np.uint64(chosen[k])]
    return part


@subkernel
def _squared_distance(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += (a[i] - b[i]) ** 2
    return total


@subkernel
def _draw(key: Word, replicate: int, model: Model, sample: Sample, test: Sample) -> Data:
    draw_samples(key, replicate, 1, training.TRAIN, model.population, sample)
    draw_samples(key, replicate, 1, training.TEST, model.population, test)
    gram, products = (new_gram(sample.x, max(64, _CACHED_VALUES // sample.x.shape[1])), correlate(sample.x, sample.y))
    p = products.size
    whole, fold_fits = np.empty((p if model.steps == 0 else 0, p)), np.empty((0, p))
    for j in range(len(whole)):
        row = row_of(gram, j)
        for k in range(p):
            whole[j, k] = model.n * row[k]
    if model.steps == 0 and 2 * model.n <= model.folds * p:
        fold_fits = fits.least_squares_by_fold(sample, whole, products, model.folds)
    lams = np.zeros(model.ratios.size)
    add_multiple(lams, largest_magnitude(products) / model.n, model.ratios)
    return Data(sample, test, gram, products, whole, fold_fits, lams)


@subkernel
def _split(data: Data, folds: int, fold: int) -> tuple[Training, Sample, int, int]:
    """What trains, what tests, and the rows held out. With one fold, those are all the rows and the test sample."""
    sample = data.sample
    start, stop = training.fold_edges(sample.y.size, folds, fold) if folds > 1 else (0, 0)
    held_out, size = training.rows_of(sample, start, stop), sample.y.size - (stop - start)
    rest = Training(data.gram, held_out.x, training.training_correlations(data.products, held_out, size), size)
    return rest, held_out if folds > 1 else data.test, start, stop


@subkernel
def _baseline(data: Data, rest: Training, steps: int) -> Array:
    if steps:
        return fits.forward_selection(rest, steps)
    return training.least_squares(training.training_matrix(data.whole, rest.held_out, rest.size), rest.correlations)


@subkernel
def _fit_path(data: Data, model: Model, folds: int, fold: int, state: homotopy.Path, out: Array) -> bool:
    """The first len(out) candidates: one for each λ, then the baseline. Returns whether all were solved."""
    rest, _, start, stop = _split(data, folds, fold)
    lams = data.lams[: len(out)]
    if model.is_ridge:
        fits.ridge_path(data.sample, start, stop, lams, out[: lams.size])
    elif not trace(state, rest, start, lams, out):
        return False
    if len(out) > lams.size:
        is_known = folds > 1 and len(data.fold_fits) > 0
        copy(data.fold_fits[fold] if is_known else _baseline(data, rest, model.steps), out[lams.size])
    return largest_magnitude(out[-1]) < np.inf


@subkernel
def _describe(data: Data, population: Population, fit: Array, out: Array) -> None:
    train, test = data.sample, data.test
    out[TRAIN_ERROR] = mean_square(residuals(train.x, train.y, fit))
    out[TEST_ERROR] = mean_square(residuals(test.x, test.y, fit))
    out[L2_ERROR], out[RISK] = training.distance_and_risk(population, fit)
    out[GR2], out[SUPPORT_SIZE] = (training.generalized_r2(out[TRAIN_ERROR], train.y, out[TEST_ERROR], test.y), 0.0)
    for value in fit:
        out[SUPPORT_SIZE] += value != 0.0
    for j in range(COEFFICIENTS):
        out[FIRST_COEFFICIENT + j] = fit[j] if j < fit.size else 0.0


@subkernel
def _least_eigenvalue(x: Array) -> float:
    """Of X'X/n. With no columns, nothing constrains it."""
    if x.shape[1] > len(x) or x.shape[1] == 0:
        return 0.0 if x.shape[1] else np.inf
    return max(np.linalg.eigvalsh(training.cross_products(x))[0], 0.0) / len(x)


@subkernel
def _distance_limit(model: Model, slack: float, holder: float, eigenvalue: float) -> float:
    """The bound on the root mean square of ‖Δ‖ over the folds. `slack` is D."""
    if eigenvalue == 0.0 or not slack + model.light < np.inf:
        return np.inf
    if model.folds == 1:
        return (math.sqrt(abs(slack)) + math.sqrt(holder) + math.sqrt(model.light)) / math.sqrt(eigenvalue)
    total = slack + holder + model.light  # if negative, so is the bound, which no distance then meets
    return math.copysign(math.sqrt(abs(total) / eigenvalue), total)


@subkernel
def _bounds(data: Data, model: Model, wanted: int, paths: Array, best: int, out: Array) -> None:
    """The terms of the distance bounds, averaged over the folds."""
    out[SELECTION_ERROR:PREDICTION_LIMIT] = 0.0
    share, train_error, eigenvalue, restricted = 1.0 / model.folds, 0.0, np.inf, np.inf
    for fold in range(model.folds):
        rest, test, start, stop = _split(data, model.folds, fold)
        fit, baseline = (paths[fold, best], _baseline(data, rest, model.steps) if model.steps else paths[fold, -1])
        errors = residuals(data.sample.x, data.sample.y, baseline)
        train_error += share * (dot(errors[:start], errors) + dot(errors[stop:], errors[stop:])) / rest.size
        own_errors, errors = residuals(test.x, test.y, fit), residuals(test.x, test.y, baseline)
        norm = sum_of_magnitudes(baseline)
        out[SELECTION_ERROR] += share * mean_square(own_errors)
        out[BASELINE_SELECTION_ERROR] += share * mean_square(errors)
        out[L1_NORM], out[BASELINE_L1_NORM] = (
            out[L1_NORM] + share * sum_of_magnitudes(fit),
            out[BASELINE_L1_NORM] + share * norm,
        )
        out[HOLDER_TERM] += share * 4.0 * largest_magnitude(correlate(test.x, errors)) * norm / errors.size
        out[PREDICTION_GAP] += share * _squared_distance(own_errors, errors) / errors.size
        out[COEFFICIENT_GAP] += share * _squared_distance(fit, baseline)
        if model.factor < np.inf and wanted >> COEFFICIENT_LIMIT & 1:
            eigenvalue = min(eigenvalue, _least_eigenvalue(test.x))
        if model.factor < np.inf and wanted >> RESTRICTED_LIMIT & 1:
            restricted = min(restricted, _least_eigenvalue(_columns(test.x, _used_columns(np.stack((fit, baseline))))))
    slack, holder = model.factor * train_error - out[BASELINE_SELECTION_ERROR], out[HOLDER_TERM]
    out[COEFFICIENT_GAP], out[PREDICTION_LIMIT] = (math.sqrt(out[COEFFICIENT_GAP]), slack + holder + model.light)
    out[COEFFICIENT_LIMIT] = _distance_limit(model, slack, holder, eigenvalue)
    out[RESTRICTED_LIMIT] = _distance_limit(model, slack, holder, restricted)


@subkernel
def _choose(data: Data, model: Model, state: homotopy.Path, paths: Array) -> int:
    """The candidate with the least test error, the first of any tie; −1 if a path failed."""
    totals, best = np.zeros(paths.shape[1]), 0
    for fold in range(model.folds):
        if not _fit_path(data, model, model.folds, fold, state, paths[fold]):
            return -1
        test, count = _split(data, model.folds, fold)[1], data.lams.size
        _add_test_errors(paths[fold, :count], test, totals)
        if totals.size > count:  # apart, since its dense row would bring every column into the product
            totals[count] += mean_square(residuals(test.x, test.y, paths[fold, count]))
    for position in range(totals.size):
        best = position if totals[position] < totals[best] else best
    return best


def empty_paths(model: Model) -> Array:
    """Each fold's candidates, then those of the refit on all the rows. Made by NumPy, which asks for huge pages."""
    candidates = model.ratios.size + (model.steps == 0)
    return np.empty((model.folds + (model.folds > 1), candidates, model.population.beta.size))


@kernel
def _replicate(data: Data, model: Model, wanted: int, state: homotopy.Path, paths: Array, out: Array) -> int:
    best, refit = _choose(data, model, state, paths), paths[-1]
    needed = len(refit) if wanted >> PATH_DISTANCE & 1 else best + 1
    if best < 0 or (model.folds > 1 and not _fit_path(data, model, 1, 0, state, refit[:needed])):
        out[:] = np.nan
        return -1
    out[LAM], out[AT_GRID_EDGE] = (data.lams[best] if best < data.lams.size else 0.0, best == data.lams.size - 1)
    _describe(data, model.population, refit[best], out)
    if wanted & _BASELINE_ROWS or model.has_arrays:
        baseline = _baseline(data, _split(data, 1, 0)[0], model.steps)
        _describe(data, model.population, baseline, out[BASELINE:])
        for j in range(baseline.size if model.has_arrays else 0):
            out[ARRAYS + j], out[ARRAYS + baseline.size + j] = refit[best, j], baseline[j]
    if wanted >> PATH_DISTANCE & 1:
        out[PATH_DISTANCE] = np.inf
        for fit in refit:
            out[PATH_DISTANCE] = min(out[PATH_DISTANCE], math.sqrt(_squared_distance(fit, model.population.beta)))
    if wanted >> SELECTION_ERROR:  # this row, or any later one
        _bounds(data, model, wanted, paths, best, out)
    return best


@kernel
def simulate(
    key: Word, first: int, count: int, model: Model, wanted: int, sample: Sample, test: Sample, paths: Array, out: Array
) -> None:
    state = homotopy.new_path(model.n, paths.shape[2])
    for i in range(count):
        _replicate(_draw(key, first + i, model, sample, test), model, wanted, state, paths, out[:, i])


@kernel
def details(
    key: Word, replicate: int, model: Model, sample: Sample, test: Sample, paths: Array
) -> tuple[Array, Array, int, Array]:
    """One replicate's λs, candidates on all the rows, chosen candidate and baseline."""
    data, state = _draw(key, replicate, model, sample, test), homotopy.new_path(model.n, paths.shape[2])
    best = _replicate(data, model, 1 << PATH_DISTANCE, state, paths, np.empty((RESTRICTED_LIMIT + 1, 1))[:, 0])
    return (data.lams, paths[-1], best, _baseline(data, _split(data, 1, 0)[0], model.steps))
