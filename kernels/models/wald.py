"""The error of a least-squares coefficient, in standard errors."""

import math

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, kernel
from mcverify.kernels.numerics import cholesky
from mcverify.kernels.numerics.linear import dot
from mcverify.kernels.regression import training
from mcverify.kernels.regression.gram import correlate
from mcverify.kernels.regression.training import Population, Sample, mean_square, residuals

ROWS = ("wald_statistic", "t_statistic")
WALD_STATISTIC, T_STATISTIC = range(2)


@kernel
def simulate(
    key: Word, first: int, count: int, population: Population, n: int, precision: float, samples: Sample, out: Array
) -> None:
    """The first coefficient's error over its large-sample standard error, then over its exact one.

    `precision` is the first diagonal entry of Σ⁻¹, and `samples` has room for a batch of replicates.
    """
    p, batch = population.beta.size, samples.y.size // n
    column = np.empty(p)
    for i in range(count):
        at = i % batch
        if at == 0:
            training.draw_samples(key, first + i, batch, training.TRAIN, population, samples)
        x, y = training.rows_of(samples, at * n, (at + 1) * n)
        factor, fit = cholesky.factorise(training.cross_products(x)), correlate(x, y)
        cholesky.solve(factor, fit)
        cholesky.inverse_column(factor, 0, column)
        errors, error = residuals(x, y, fit), abs(fit[0] - population.beta[0])
        out[WALD_STATISTIC, i] = error / math.sqrt(mean_square(errors) * precision / n)
        out[T_STATISTIC, i] = error / math.sqrt(dot(errors, errors) / (n - p) * column[0])
