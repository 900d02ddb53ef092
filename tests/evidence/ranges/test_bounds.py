"""The limits between settings, against the best test as a linear program finds it, and against the tilt bound."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from mcverify.evidence.ranges.bounds import Geometry, Law


def greatest(laws, rate, low, centre, high):
    return Geometry(laws).greatest_rate(np.array([rate]), *(np.array([point], float) for point in (low, centre, high)))[
        0
    ]


def best_power(size, null, other):
    """Of any randomised test, on a finite space."""
    return -optimize.linprog(-other.ravel(), [null.ravel()], [size], bounds=(0, 1)).fun


def law_of_counts(draws, rates):
    counts = [stats.binom.pmf(np.arange(n + 1), n, rate) for n, rate in zip(draws, rates, strict=True)]
    return counts[0] if len(counts) == 1 else np.outer(*counts)


def tilt_bound(size, draws, low, centre, high):
    """As it is usually written, in natural parameters, with one q for the tile."""
    draws, theta = np.array(draws), np.log(np.divide(centre, np.subtract(1, centre)))
    shifts = [np.log(np.divide(c, np.subtract(1, c))) - theta for c in itertools.product(*zip(low, high, strict=True))]

    def psi(q, v):
        return (draws * (np.logaddexp(0, theta + q * v) - np.logaddexp(0, theta))).sum()

    def log_bound(q):
        return (1 - 1 / q) * np.log(size) + max(psi(q, v) / q - psi(1, v) for v in shifts)

    return np.exp(optimize.minimize_scalar(log_bound, bounds=(1, 1e4), method="bounded").fun)


def test_a_normal_mean():
    law = Law("mu", [0], True, draws=100, slope=0, sd=2.0)
    found = greatest([law], 0.022857, [-0.01], [0], [0.02])
    assert found == pytest.approx(0.028847, abs=1e-6)
    assert found < 0.029939  # the tilt bound


@pytest.mark.parametrize("reach", [(0.1, 0.1), (0.3, 0.05), (0.1, 0.2, 0.4), (0.1, 0.1, 0.1)])
def test_correlated_means(reach):
    reach, count = np.array(reach), len(reach)
    precision = np.linalg.inv(0.6 + 0.4 * np.eye(5))[:count, :count]
    corners = np.array(list(itertools.product((-1, 1), repeat=count))) * reach
    exact = stats.norm.cdf(stats.norm.ppf(0.05) + max(np.sqrt(2 * v @ precision @ v) for v in corners))
    law = Law("theta", list(range(count)), True, draws=2, slope=0, correlation=0.6, size=5)
    found = greatest([law], 0.05, -reach, 0 * reach, reach)
    assert found >= exact
    assert found == pytest.approx(exact, rel=0.03 if reach.tolist() == [0.1] * 3 else 1e-8)


RATES, SIZES, SHARES = st.floats(0.02, 0.98), st.floats(1e-3, 0.9), st.floats(0.01, 0.6)


@settings(max_examples=25)
@given(SIZES, st.integers(1, 30), RATES, SHARES, SHARES)
def test_one_rate_has_the_sharp_bound(size, n, centre, down, up):
    low, high = centre * (1 - down), centre + (1 - centre) * up
    found = greatest([Law("p", [0], False, n, 0)], size, [low], [centre], [high])
    exact = max(best_power(size, law_of_counts([n], [centre]), law_of_counts([n], [end])) for end in (low, high))
    assert found == pytest.approx(exact, abs=1e-6)
    assert found <= tilt_bound(size, [n], [low], [centre], [high]) * (1 + 1e-6)


@pytest.mark.parametrize(("size", "expected"), [(0.1, 0.1 / 0.9**5), (0.7, 1.0), (1.0, 1.0), (0.0, 0.0)])
def test_a_tile_that_reaches_an_end(size, expected):
    law = Law("p", [0], False, 5, 0)
    assert greatest([law], size, [0.0], [0.1], [0.1]) == pytest.approx(expected)
    assert greatest([law], size, [0.9], [0.9], [1.0]) == pytest.approx(expected)


@settings(max_examples=15)
@given(SIZES, st.tuples(RATES, RATES), st.tuples(SHARES, SHARES))
def test_two_rates_lie_between_the_best_test_and_the_tilt_bound(size, centre, shares):
    draws, centre = (12, 7), np.array(centre)
    low, high = centre * (1 - np.array(shares) / 2), centre + (1 - centre) * np.array(shares) / 3
    laws = [Law(name, [column], False, draws[column], 0) for column, name in enumerate("pq")]
    found, corners = greatest(laws, size, low, centre, high), itertools.product(*zip(low, high, strict=True))
    exact = max(best_power(size, law_of_counts(draws, centre), law_of_counts(draws, corner)) for corner in corners)
    assert exact - 1e-6 <= found <= tilt_bound(size, draws, low, centre, high) * (1 + 1e-6)


def test_a_mean_and_a_rate_together():
    """The best test rejects where the likelihood ratio passes a level: for each count, a normal tail."""
    null, other, distance = law_of_counts([20], [0.3]), law_of_counts([20], [0.35]), 0.4

    def cuts(level):
        return (level - np.log(other / null)) / distance + distance / 2

    level = optimize.brentq(lambda level: null @ stats.norm.sf(cuts(level)) - 0.02, -20, 20)
    exact = other @ stats.norm.sf(cuts(level) - distance)
    laws = [Law("mu", [0], True, 4, 0), Law("p", [1], False, 20, 0)]
    assert exact < greatest(laws, 0.02, [-0.2, 0.3], [0, 0.3], [0.2, 0.35]) < 1.6 * exact
