"""Whole functions as a statistician writes them, as machine code and as Python on the same draws."""

import numpy as np
import pytest
from both_ways import share_compiled
from scipy import signal, stats


def tied_sums(rng):
    """A permutation test counts the row that equals the sample, so its sum must not depend on how it is reached."""
    x = rng.normal(size=rng.integers(1, 700))
    rows = np.vstack([x, x])
    return np.array(
        [
            rows.mean(axis=1)[0] == x.mean(),
            rows.var(axis=1)[1] == x.var(),
            (rows**2).sum(axis=1)[0] == np.sum(x**2),
            np.exp(x)[0] == np.exp(x[0]),
        ]
    )


def regression_interval(rng, n=30):
    X = np.c_[np.ones(n), rng.normal(size=(n, 2))]
    fit, squares, rank, _ = np.linalg.lstsq(X, X[:, 1] + stats.t.rvs(5, size=n, random_state=rng), rcond=None)
    errors = np.sqrt(squares[0] / (n - rank) * np.diag(np.linalg.inv(X.T @ X)))
    return np.r_[fit, stats.t(n - rank).ppf(0.975) * errors]


def portmanteau(rng, length=60):
    x = signal.lfilter([1], [1, -0.5], rng.standard_normal(length))
    correlations = np.correlate(x, x, mode="full")[length : length + 5] / (x @ x)
    fit = stats.kstest(x, stats.norm.cdf)
    return np.array([stats.chi2.sf(length * np.sum(correlations**2), df=5), fit.statistic, sorted(x)[-2]])


@pytest.mark.parametrize("function", [tied_sums, regression_interval, portmanteau])
def test_it_compiles_and_agrees_with_python(function):
    assert share_compiled(function) == 1
