"""Random regression samples, their folds, and the Gram matrix of what each fold leaves for training."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, subkernel
from mcverify.kernels.numerics import cholesky
from mcverify.kernels.numerics.elementary import fma
from mcverify.kernels.numerics.linear import add_rows, dot
from mcverify.kernels.numerics.scratch import TILE, stack_tile
from mcverify.kernels.random.draws import GAUSSIAN, fill_noise
from mcverify.kernels.regression.gram import Gram, correlate, row_of

TRAIN, TEST, SECOND_TRAIN, SECOND_TEST = range(0, 12, 3)  # each sample takes three substreams
_BATCH_VALUES = 4096


class Population(NamedTuple):
    """Rows are N(0, Σ) with unit variances and a common correlation; y = x'beta + sigma · noise."""

    beta: Array
    rho: float
    sigma: float
    noise: int
    df: float


class Sample(NamedTuple):
    x: Array
    y: Array


class Training(NamedTuple):
    """A sample less one fold, which may be empty. Its Gram matrix is the sample's less the fold's."""

    gram: Gram
    held_out: Array
    correlations: Array  # X'y / size
    size: int


def empty_sample(n: int, p: int) -> Sample:
    """Made by NumPy, which asks for huge pages: large samples then cost far fewer page faults."""
    return Sample(np.empty((n, p)), np.empty(n))


def batch_size(rows: int, p: int) -> int:
    """How many small samples to draw at once, since one alone would not fill the vectors."""
    return max(1, _BATCH_VALUES // (rows * (p + 1)))


@routine
def _add_signal(population: Population, x: Array, y: Array) -> None:
    used = population.beta.size
    while used > 0 and population.beta[used - 1] == 0.0:
        used -= 1
    for i in range(y.size):
        y[i] = population.sigma * y[i] + dot(population.beta[:used], x[i])


@kernel
def draw_samples(key: Word, first: int, count: int, substream: int, population: Population, samples: Sample) -> None:
    """The rows of `count` consecutive replicates, one sample below another."""
    x, y = samples
    n, p = y.size // count, x.shape[1]
    fill_noise(GAUSSIAN, 0.0, key, first, substream, x.reshape(count, n * p))
    fill_noise(population.noise, population.df, key, first, substream + 1, y.reshape(count, n))
    if population.rho != 0.0:
        common, own = np.empty(y.size), math.sqrt(1.0 - population.rho)
        fill_noise(GAUSSIAN, 0.0, key, first, substream + 2, common.reshape(count, n))
        for i in range(y.size):
            row, shared = x[i], math.sqrt(population.rho) * common[i]
            for j in range(p):
                row[j] = fma(own, row[j], shared)
    _add_signal(population, x, y)


@subkernel
def rows_of(sample: Sample, start: int, stop: int) -> Sample:
    return Sample(sample.x[start:stop], sample.y[start:stop])


@inline
def fold_edges(n: int, folds: int, fold: int) -> tuple[int, int]:
    """Rows are exchangeable, so a fold is a run of them. Sizes differ by at most one."""
    return n * fold // folds, n * (fold + 1) // folds


@subkernel
def training_correlations(products: Array, held_out: Sample, size: int) -> Array:
    """X'y / size, from the whole sample's X'y."""
    correlations = correlate(held_out.x, held_out.y)
    for j in range(products.size):
        correlations[j] = (products[j] - correlations[j]) / size
    return correlations


@routine
def formed_training_row(training: Training, j: int, out: Array) -> None:
    """Row j of X'X / size, once the whole sample's row has been formed."""
    gram, held_out = training.gram, training.held_out
    whole, scale = gram.rows[gram.slots[j]], len(gram.design) / training.size
    for k in range(out.size):
        out[k] = scale * whole[k]
    rows, weights = stack_tile().view(np.int64), stack_tile()
    for start in range(0, len(held_out), TILE):
        count = min(TILE, len(held_out) - start)
        for i in range(count):
            rows[i], weights[i] = start + i, held_out[start + i, j]
        add_rows(out, held_out, rows[:count], weights, -1.0 / training.size)


@subkernel
def training_row(training: Training, j: int, out: Array) -> None:
    row_of(training.gram, j)
    formed_training_row(training, j, out)


@subkernel
def cross_products(x: Array) -> Array:
    return np.dot(x.T, x)


@subkernel
def training_matrix(whole: Array, held_out: Array, size: int) -> Array:
    """All of X'X / size, from the whole sample's X'X."""
    matrix = cross_products(held_out) if len(held_out) else np.zeros(whole.shape)
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = (whole[i, j] - matrix[i, j]) * (1.0 / size)
    return matrix


@subkernel
def least_squares(matrix: Array, correlations: Array) -> Array:
    coefficients = correlations.copy()
    cholesky.solve(cholesky.factorise(matrix), coefficients)
    return coefficients


@subkernel
def residuals(x: Array, y: Array, coefficients: Array) -> Array:
    found = np.empty(y.size)
    for i in range(y.size):
        found[i] = y[i] - dot(x[i], coefficients)
    return found


@inline
def mean_square(values: Array) -> float:
    return dot(values, values) / values.size


@subkernel
def distance_and_risk(population: Population, coefficients: Array) -> tuple[float, float]:
    """‖b − beta‖, and the expected squared error of b on a new row."""
    squares = total = 0.0
    for j in range(coefficients.size):
        error = coefficients[j] - population.beta[j]
        squares, total = squares + error * error, total + error
    return math.sqrt(squares), population.sigma**2 + (1.0 - population.rho) * squares + population.rho * total * total


@inline
def generalized_r2(train_error: float, train_y: Array, test_error: float, test_y: Array) -> float:
    """Each R² measures y from 0, and not from its mean, as the model has no intercept."""
    return (1.0 - train_error / mean_square(train_y)) * (1.0 - test_error / mean_square(test_y))
