"""The lasso path on a grid of λs: at once, or on a few likely columns at a time when there are many.

Each step of the homotopy reads a Gram row for every active variable. With many columns, λ is therefore
halved again and again on the active ones and those nearest to entering. One product with X then checks
the KKT conditions for the rest, and a stretch that fails is repeated with more columns.
"""

import math

import numpy as np

from mcverify.kernels.compiler.jit import Array, inline, kernel, subkernel
from mcverify.kernels.numerics.linear import add_multiple, copy, count_beyond, largest_magnitude
from mcverify.kernels.regression.gram import new_gram
from mcverify.kernels.regression.lasso import cpu_driver
from mcverify.kernels.regression.lasso.coordinate_descent import TOLERANCE
from mcverify.kernels.regression.lasso.homotopy import Path, follow, new_path
from mcverify.kernels.regression.training import Training, training_row

_WIDE, _WIDE_RATIO = 2000, 8  # the columns, and the columns to a row, from which stretches are faster
_STRIDE = 0.5  # of λ, in one stretch
_SPARE = 32  # columns at first, beyond twice the active ones
_TAKEN = -math.ulp(0.0)  # an active column's score: below the others, and too small in size to be counted
_CACHED_VALUES = 1 << 22  # of a stretch's Gram matrix


@kernel
def trace(path: Path, training: Training, start: int, lams: Array, out: Array) -> bool:
    """Fill out[l] with the solution at lams[l], which must not rise. Returns whether all meet the KKT conditions.

    The rows that `training` holds out begin at `start`.
    """
    lam, is_optimal = largest_magnitude(training.correlations), np.empty(lams.size, np.bool_)
    is_wide = path.gradient.size >= max(_WIDE, _WIDE_RATIO * training.size)
    if is_wide and lams.size and lams[-1] > 1e-9 * lam and in_stretches(path, training, start, lams, out, is_optimal):
        return True
    copy(training.correlations, path.gradient)
    follow(path, training, lam, 0, lams, out, is_optimal)
    return bool(is_optimal.all()) or _solve_the_rest(training, start, lams, out, is_optimal)


@subkernel
def _solve_the_rest(training: Training, start: int, lams: Array, out: Array, is_optimal: Array) -> bool:
    """Where nearly dependent columns have led the homotopy astray, by the active-set method, which copes with them."""
    correlations = training.correlations
    gram = _narrowed(training, start, np.arange(correlations.size)).gram
    space = cpu_driver.new_workspace(correlations.size, 64)
    for position, lam in enumerate(lams):
        if not is_optimal[position]:
            gram, space, residual, _ = cpu_driver.solve(gram, correlations, lam, True, space)
            if not residual <= max(TOLERANCE * lam, 1e-13 * largest_magnitude(correlations)):
                return False
            cpu_driver.scatter(space, 1.0, out[position])
    return True


@subkernel
def in_stretches(path: Path, training: Training, start: int, lams: Array, out: Array, is_optimal: Array) -> bool:
    """Gives up at a solution that does not check, or when most columns are needed."""
    gradient, active = training.correlations, np.empty(0, np.int64)
    lam, scores, done = largest_magnitude(gradient), np.abs(gradient), 0
    while done < lams.size:
        end, stop, count = max(_STRIDE * lam, lams[-1]), done, active.size
        while stop < lams.size and lams[stop] >= end:
            stop += 1
        targets, checks = np.full(stop - done + 1, end), np.empty(stop - done + 1, np.bool_)
        copy(lams[done:], targets[:-1])
        wanted = count + _SPARE
        while True:
            columns = _likely_columns(active, scores, wanted)
            if 2 * columns.size > scores.size:
                return False
            part = _narrowed(training, start, columns)
            trial = _resumed(path, count, part, gradient, columns)
            fits = np.zeros((targets.size + 1, columns.size))
            found = follow(trial, part, lam, count, targets, fits, checks)
            if not checks.all():
                return False
            for i in range(found):  # where this line leads by the end of the next stretch
                fits[-1, trial.variables[i]] = trial.coefficients[i] + (1.0 - _STRIDE) * end * trial.direction[i]
            gradients = _gradients(training, start, part, fits)
            if _raise_violators(gradients, targets, columns, scores) == 0:
                break
            wanted *= 2
        for position in range(done, stop):
            out[position], is_optimal[position] = 0.0, True
            for k in range(columns.size):
                out[position, columns[k]] = fits[position - done, k]
        active = np.empty(found, np.int64)
        for i in range(found):
            active[i] = columns[trial.variables[i]]
        _copy_solution(trial, path, found)
        gradient, scores, lam, done = gradients[-2], np.abs(gradients[-1]), end, stop
    return True


@subkernel
def _likely_columns(active: Array, scores: Array, wanted: int) -> Array:
    """The active columns, then at least `wanted` others with the top scores, or all of them."""
    for j in active:
        scores[j] = _TAKEN
    low, high = 0.0, largest_magnitude(scores)
    for _ in range(30):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if count_beyond(scores, middle) >= wanted else (low, middle)
    columns, size = np.empty(active.size + count_beyond(scores, low), np.int64), active.size
    copy(active, columns[:size])
    for j in range(scores.size):
        if scores[j] >= low:
            columns[size], size = j, size + 1
    return columns[:size]


@inline
def _sample_row(row: int, training: Training, start: int) -> int:
    return row if row < start else row + len(training.held_out)


@subkernel
def _narrowed(training: Training, start: int, columns: Array) -> Training:
    x = np.empty((training.size, columns.size))
    for i in range(training.size):
        row = training.gram.design[_sample_row(i, training, start)]
        for k in range(columns.size):
            x[i, k] = row[np.uint64(columns[k])]
    return Training(
        new_gram(x, max(64, _CACHED_VALUES // columns.size)), x[:0], training.correlations[:0], training.size
    )


@inline
def _copy_solution(source: Path, target: Path, count: int) -> None:
    copy(source.signs, target.signs[:count])
    copy(source.coefficients, target.coefficients[:count])
    copy(source.half_solved, target.half_solved[:count])
    for i in range(count):
        copy(source.factor[i, i:], target.factor[i, i:count])


@subkernel
def _resumed(path: Path, count: int, part: Training, gradient: Array, columns: Array) -> Path:
    """A copy of the path's solution on these columns, of which the first `count` are active."""
    trial = new_path(part.size, columns.size)
    _copy_solution(path, trial, count)
    for i in range(count):
        trial.variables[i] = i
        training_row(part, i, trial.rows[i, : columns.size])
    for k in range(columns.size):
        trial.gradient[k] = gradient[columns[k]]
    return trial


@subkernel
def _gradients(training: Training, start: int, part: Training, fits: Array) -> Array:
    """At every column, for each fit on the narrowed design."""
    predictions, weights = np.dot(fits, part.gram.design.T), np.zeros((len(fits), len(training.gram.design)))
    for position in range(len(fits)):
        for i in range(training.size):
            weights[position, _sample_row(i, training, start)] = -predictions[position, i] / training.size
    gradients = np.dot(weights, training.gram.design)
    for position in range(len(fits)):
        add_multiple(gradients[position], 1.0, training.correlations)
    return gradients


@subkernel
def _raise_violators(gradients: Array, lams: Array, columns: Array, scores: Array) -> int:
    """Count the columns outside these that break the KKT conditions, and put their scores above all others."""
    excess, top = np.zeros(scores.size), largest_magnitude(scores)
    for position in range(lams.size):
        row, lam = gradients[position], lams[position]
        for j in range(scores.size):
            excess[j] = max(excess[j], abs(row[j]) - lam)
    for j in columns:
        excess[j] = 0.0
    violators = 0
    for j in range(scores.size):
        if excess[j] > 0.0:
            scores[j], violators = top + excess[j], violators + 1
    return violators
