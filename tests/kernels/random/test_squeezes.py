"""A sampler's shortcut gives the value of its full test, also where that is about to change."""

import numba
import numpy as np
import pytest
from scipy import stats

from mcverify.kernels.compiler import jit
from mcverify.kernels.numerics.scratch import TILE
from mcverify.kernels.random import binomials, rejection, squeezes

SIZE = 60_000
SMALLEST = 2.0**-53


def both_ways(attempt):
    """Each as a function of an array with a row for each argument."""

    def over_columns(function):
        if attempt is rejection.binomial_attempt:
            return numba.njit(lambda rows: np.array([function(x[0], x[1], x[2], x[3]) for x in rows.T]))
        return numba.njit(lambda rows: np.array([function(x[0], x[1], x[2]) for x in rows.T]))

    return over_columns(attempt), over_columns(jit.without_shortcut(attempt))


def log_uniform(generator, low, high):
    return np.exp(generator.uniform(np.log(low), np.log(high), SIZE))


def uniforms(generator):
    """A fifth of them are far out in the tails."""
    tails = log_uniform(generator, SMALLEST, 0.1)
    return np.choose(generator.integers(10, size=SIZE), [tails, 1 - tails, generator.random(SIZE)], mode="clip")


def poisson_arguments(generator):
    ranges = [log_uniform(generator, *ends) for ends in ((1e-3, 30), (30, 2000), (30, 2.0**52))]
    edges = generator.choice([0.0, 30.0, np.nextafter(0.8 * squeezes.TABULATED, 0)], SIZE)
    return np.array([np.choose(generator.integers(4, size=SIZE), [*ranges, edges])])


def binomial_arguments(generator):
    trials = np.floor(np.where(generator.random(SIZE) < 0.6, *(log_uniform(generator, 5, n) for n in (3000, 2.0**53))))
    choices = [0.0, 0.5, generator.uniform(0, 0.5, SIZE), np.minimum(log_uniform(generator, 1, 300) / trials, 0.5)]
    return np.array([trials, np.choose(generator.choice(4, SIZE, p=[0.01, 0.09, 0.4, 0.5]), choices)])


def either_side_of_a_step(function, arguments, row):
    """Lowers one uniform to the two neighbouring values between which the result changes, if it does."""
    low, high, value = arguments.copy(), arguments.copy(), function(arguments)
    low[row] = SMALLEST
    for _ in range(55):
        middle = (low + high) / 2
        is_above = function(middle) == value
        low[row], high[row] = np.where(is_above, low[row], middle[row]), np.where(is_above, middle[row], high[row])
    return low, high


@pytest.mark.parametrize(
    ("attempt", "parameters"),
    [(rejection.poisson_attempt, poisson_arguments), (rejection.binomial_attempt, binomial_arguments)],
    ids=["poisson", "binomial"],
)
def test_counts(attempt, parameters):
    generator, (quick, full) = np.random.default_rng(1), both_ways(attempt)
    arguments = np.vstack([parameters(generator), uniforms(generator), uniforms(generator)])
    highest_v = np.vstack([arguments[:-1], np.full(SIZE, 1 - SMALLEST)])
    steps_in_u, steps_in_v = either_side_of_a_step(full, arguments, -2), either_side_of_a_step(full, highest_v, -1)
    for below, above in (steps_in_u, steps_in_v):
        assert (full(below) != full(above)).mean() > 0.3
    for points in (arguments, *steps_in_u, *steps_in_v):
        assert np.array_equal(quick(points), full(points))


def test_gamma():
    generator, (quick, full) = np.random.default_rng(1), both_ways(rejection.gamma_attempt)
    normals = generator.uniform(-8.6, 8.6, SIZE) * generator.choice([1, 0.1, 0.001], SIZE)
    shapes = generator.choice([1.0, 1.3, 2.5, 40.0, 1e6, 1e15], SIZE)
    arguments = np.array([shapes, normals, log_uniform(generator, SMALLEST, 36)])
    assert 0.1 < (full(arguments) == rejection.REJECTED).mean() < 0.9
    for points in (arguments, *either_side_of_a_step(full, arguments, -1)):
        assert np.array_equal(quick(points), full(points))


def test_inversion_by_eights_is_the_quantile_function():
    for u in np.random.default_rng(1).random(200):
        assert squeezes.invert_by_eights(u, np.exp(-22.0), 22.0, 0.0) == stats.poisson.ppf(u, 22)
        assert squeezes.invert_by_eights(u, 0.8**9, 10 / 4, 1 / 4) == stats.binom.ppf(u, 9, 0.2)


def test_binomials_in_vectors_are_those_made_one_by_one():
    generator, one_by_one = np.random.default_rng(1), jit.without_shortcut(binomials.fill)
    for n, p in binomial_arguments(generator).T[:1500]:
        arguments = np.uint64(7), int(generator.integers(2**40)), 3, int(n), generator.choice([p, 1 - p])
        found, expected = np.empty((2, generator.choice([1, 33, TILE])))
        binomials.fill(*arguments, found)
        one_by_one(*arguments, expected)
        assert np.array_equal(found, expected), arguments
