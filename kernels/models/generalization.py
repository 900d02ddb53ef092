"""Least squares on random rows, scored on a test sample or by folds."""

from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, reduction, routine, subkernel
from mcverify.kernels.regression import training
from mcverify.kernels.regression.gram import correlate
from mcverify.kernels.regression.training import Population, Sample, draw_samples, mean_square, residuals, rows_of

ROWS = (
    "train_error", "test_error", "risk", "l2_error", "squared_l2_error", "gr2", "truth_wins", "clipped_test_error",
    "clipped_gap", "vc_limit", "light_limit", "light_repaired_limit", "heavy_limit", "bounded_limit",
    "bounded_repaired_limit", "has_gaps", "variance_of_mean", "variance_if_independent",
)  # fmt: skip
TRAIN_ERROR, TEST_ERROR, RISK, L2_ERROR, SQUARED_L2_ERROR, GR2, TRUTH_WINS, CLIPPED_TEST_ERROR = range(8)
CLIPPED_GAP, VC_LIMIT, LIGHT_LIMIT, LIGHT_REPAIRED_LIMIT, HEAVY_LIMIT, BOUNDED_LIMIT = range(8, 14)
BOUNDED_REPAIRED_LIMIT, HAS_GAPS, VARIANCE_OF_MEAN, VARIANCE_IF_INDEPENDENT = range(14, 18)
# Rows of the scores, which have a column for each fold.
TRAIN, TEST, CLIPPED_TRAIN, CLIPPED_TEST, _RISK, _DISTANCE = range(6)


class Model(NamedTuple):
    population: Population
    n: int
    n_test: int
    folds: int  # 1 for one split
    clip: float
    distance: float
    factor: float  # c, or infinity where it is undefined
    light: float  # the ς of each bound; `heavy` is per unit of risk
    light_repaired: float
    heavy: float
    bounded: float
    bounded_repaired: float


@reduction
def _loss_totals(errors: Array, clip: float) -> tuple[float, float]:
    plain = clipped = 0.0
    for i in range(errors.size):
        loss = errors[i] * errors[i]
        plain, clipped = plain + loss, clipped + (clip if loss > clip else loss)
    return plain, clipped


@kernel
def draw(key: Word, first: int, count: int, substream: int, model: Model, samples: Sample, tests: Sample) -> None:
    draw_samples(key, first, count, substream, model.population, samples)
    if model.folds == 1:
        draw_samples(key, first, count, substream + training.TEST, model.population, tests)


@kernel
def fold_scores(model: Model, sample: Sample, test: Sample) -> Array:
    """`test` is read only for one split."""
    whole, products = training.cross_products(sample.x), correlate(sample.x, sample.y)
    scores = np.empty((6, model.folds))
    for fold in range(model.folds):
        start, stop = training.fold_edges(model.n, model.folds, fold) if model.folds > 1 else (0, 0)
        size, held_out = model.n - (stop - start), rows_of(sample, start, stop)
        correlations = training.training_correlations(products, held_out, size)
        fit = training.least_squares(training.training_matrix(whole, held_out.x, size), correlations)
        errors = residuals(sample.x, sample.y, fit)
        test_errors = errors[start:stop] if model.folds > 1 else residuals(test.x, test.y, fit)
        before, after = _loss_totals(errors[:start], model.clip), _loss_totals(errors[stop:], model.clip)
        scores[TRAIN, fold], scores[CLIPPED_TRAIN, fold] = (
            (before[0] + after[0]) / size,
            (before[1] + after[1]) / size,
        )
        plain, clipped = _loss_totals(test_errors, model.clip)
        scores[TEST, fold], scores[CLIPPED_TEST, fold] = plain / test_errors.size, clipped / test_errors.size
        scores[_DISTANCE, fold], scores[_RISK, fold] = training.distance_and_risk(model.population, fit)
    return scores


@inline
def _average(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / values.size


@subkernel
def _truth_wins(test: Sample, model: Model) -> bool:
    """Against beta with `distance` added to its first coefficient."""
    noise, gain = residuals(test.x, test.y, model.population.beta), 0.0
    for i in range(noise.size):
        shift = model.distance * test.x[i, 0]
        gain += shift * (shift - 2.0 * noise[i])
    return gain > 0.0


@inline
def _variances(scores: Array, others: Array, factor: float) -> tuple[float, float]:
    """Unbiased for var(mean T_q), and for var(T_q) / K, from two independent samples."""
    folds, total, squares = scores.shape[1], 0.0, 0.0
    for q in range(folds):
        gap = scores[TEST, q] - others[TEST, q] - factor * (scores[TRAIN, q] - others[TRAIN, q])
        total, squares = total + gap, squares + gap * gap
    return 0.5 * (total / folds) ** 2, 0.5 * squares / folds**2


@routine
def _write(model: Model, scores: Array, train_y: Array, test_y: Array, row: Array) -> None:
    train, error, risk = _average(scores[TRAIN]), _average(scores[TEST]), _average(scores[_RISK])
    row[TRAIN_ERROR], row[TEST_ERROR], row[RISK] = train, error, risk
    row[L2_ERROR], row[SQUARED_L2_ERROR] = _average(scores[_DISTANCE]), mean_square(scores[_DISTANCE])
    row[GR2] = training.generalized_r2(train, train_y, error, test_y)
    limit, clipped_limit = model.factor * train, model.factor * _average(scores[CLIPPED_TRAIN])
    row[CLIPPED_TEST_ERROR] = _average(scores[CLIPPED_TEST])
    row[CLIPPED_GAP], row[VC_LIMIT] = row[CLIPPED_TEST_ERROR] - clipped_limit, limit
    row[LIGHT_LIMIT], row[LIGHT_REPAIRED_LIMIT] = limit + model.light, limit + model.light_repaired
    row[HEAVY_LIMIT], row[BOUNDED_LIMIT] = limit + model.heavy * risk, clipped_limit + model.bounded
    row[BOUNDED_REPAIRED_LIMIT] = clipped_limit + model.bounded_repaired
    row[HAS_GAPS] = model.factor < np.inf and model.folds > 1
    row[VARIANCE_OF_MEAN] = row[VARIANCE_IF_INDEPENDENT] = np.nan


@kernel
def simulate(
    key: Word, first: int, count: int, model: Model, wanted: int, samples: Sample, tests: Sample, out: Array
) -> None:
    """`samples` and `tests` have room for a batch of replicates."""
    n, n_test, batch = model.n, model.n_test, samples.y.size // model.n
    for i in range(count):
        at, row = i % batch, out[:, i]
        if at == 0:
            draw(key, first + i, batch, training.TRAIN, model, samples, tests)
        sample, test = rows_of(samples, at * n, (at + 1) * n), rows_of(tests, at * n_test, (at + 1) * n_test)
        scores = fold_scores(model, sample, test)
        _write(model, scores, sample.y, sample.y if model.folds > 1 else test.y, row)
        if wanted >> TRUTH_WINS & 1:
            row[TRUTH_WINS] = _truth_wins(rows_of(sample, 0, n // model.folds) if model.folds > 1 else test, model)
        if row[HAS_GAPS] and wanted >> VARIANCE_OF_MEAN:  # either of the last two rows
            draw(key, first + i, 1, training.SECOND_TRAIN, model, sample, test)
            others = fold_scores(model, sample, test)
            row[VARIANCE_OF_MEAN], row[VARIANCE_IF_INDEPENDENT] = _variances(scores, others, model.factor)


@kernel
def clipped_gaps(key: Word, count: int, model: Model, sample: Sample, test: Sample) -> Array:
    """T_q on the clipped loss: a row for each replicate, a column for each fold."""
    gaps = np.empty((count, model.folds))
    for i in range(count):
        draw(key, i, 1, training.TRAIN, model, sample, test)
        scores = fold_scores(model, sample, test)
        for q in range(model.folds):
            gaps[i, q] = scores[CLIPPED_TEST, q] - model.factor * scores[CLIPPED_TRAIN, q]
    return gaps
