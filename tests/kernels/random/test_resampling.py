import numpy as np
import pytest
from scipy import stats

from mcverify.kernels.random import resampling

KEY = np.uint64(3)


def totals(n, losses, count, first=0):
    sampler, panels = resampling.sampler_for(n, len(losses)), resampling.in_panels(losses) if n <= len(losses) else None
    return resampling.sample_totals(KEY, first, count, sampler, losses, panels)[:, : losses.shape[1]]


@pytest.mark.parametrize(
    ("population", "n"), [(1, 32), (2, 2), (9, 7), (9, 21), (2, 64), (50, 1601), (3, 10**6), (9, 2**31 - 64)]
)
def test_counts_are_multinomial(population, n):
    count = 100_000
    times = totals(n, np.eye(population), count)
    assert (times.sum(axis=1) == n).all() and times.min() >= 0
    for rows in {1, population // 2} - {0, population}:  # any set of rows gets a binomial share
        law = stats.binom(n, rows / population)
        edges = np.unique(law.ppf([1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999]))
        edges = edges[edges < n]
        observed = np.bincount(np.searchsorted(edges, times[:, -rows:].sum(axis=1)), minlength=len(edges) + 1)
        assert stats.chisquare(observed, count * np.diff([0, *law.cdf(edges), 1])).pvalue > 1e-4


@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
@pytest.mark.parametrize(
    ("shape", "n"),
    [((1, 1), 1), ((50, 3), 49), ((900, 8), 202), ((5000, 43), 5000), ((5000, 2), 5001), ((1500, 5), 9001)],
)
def test_totals_are_those_of_the_rows_that_a_replay_shows(shape, n, dtype):
    losses, sampler = (2 * np.random.default_rng(1).random(shape)).astype(dtype), resampling.sampler_for(n, shape[0])
    expected = [losses[resampling.members(KEY, 77 + lane, sampler)].sum(axis=0, dtype=float) for lane in range(40)]
    np.testing.assert_allclose(totals(n, losses, 40, first=77), expected, rtol=1e-12)


@pytest.mark.parametrize("population", [40, 4096, 4097])
def test_neighbouring_draws_are_independent(population):
    sampler = resampling.sampler_for(40, population)
    drawn = np.array([resampling.members(KEY, replicate, sampler) for replicate in range(5000)]) * 8 // population
    shares = np.bincount(np.arange(population) * 8 // population) / population
    pairs = np.bincount((8 * drawn[:, ::2] + drawn[:, 1::2]).ravel(), minlength=64)
    assert stats.chisquare(pairs, pairs.sum() * np.outer(shares, shares).ravel()).pvalue > 1e-4
