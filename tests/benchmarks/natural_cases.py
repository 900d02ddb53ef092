"""Experiments in ordinary NumPy, each beside the vectorised code that an expert would write for it.

A twin takes NumPy's generator and a number of replicates, and returns the first outcome of each.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

CASES = {}


def twin_of(function, batch):
    """`batch` is the number of replicates at a time that suits the twin best."""

    def register(twin):
        def in_batches(generator, replicates):
            sizes = [min(batch, replicates - start) for start in range(0, replicates, batch)]
            return np.concatenate([twin(generator, size) for size in sizes])

        CASES[function.__name__] = function, in_batches
        return twin

    return register


def covariance_error(rng, n=200, d=20) -> float:
    lags = np.arange(d)
    sigma = 0.5 ** np.abs(np.subtract.outer(lags, lags))
    sample = rng.multivariate_normal(np.zeros(d), sigma, size=n)
    return np.linalg.norm(np.cov(sample, rowvar=False) - sigma, 2)


@twin_of(covariance_error, 100)
def _(rng, count, n=200, d=20):
    sigma = 0.5 ** np.abs(np.arange(d) - np.arange(d)[:, None])
    sample = rng.standard_normal((count, n, d)) @ np.linalg.cholesky(sigma).T
    return np.abs(np.linalg.eigvalsh(sample.mT @ sample / n - sigma)).max(axis=1)


def least_singular_value(rng, n=100, d=20) -> float:
    values = np.linalg.svd(rng.normal(size=(n, d)), compute_uv=False)
    return values[-1]


@twin_of(least_singular_value, 100)
def _(rng, count, n=100, d=20):
    return np.linalg.svd(rng.standard_normal((count, n, d)), compute_uv=False)[:, -1]


class Discoveries(NamedTuple):
    false_share: float
    power: float


def false_discoveries(rng, tests=200, signals=20, q=0.1) -> Discoveries:
    scores = rng.normal(size=tests)
    scores[:signals] += 3
    found = stats.false_discovery_control(stats.norm.sf(scores)) <= q
    return Discoveries(found[signals:].sum() / max(1, found.sum()), found[:signals].mean())


@twin_of(false_discoveries, 500)
def _(rng, count, tests=200, signals=20, q=0.1):
    scores = rng.standard_normal((count, tests))
    scores[:, :signals] += 3
    p = special.ndtr(-scores)
    ordered = np.sort(p, axis=1)
    cut = np.where(ordered <= np.arange(1, tests + 1) * (q / tests), ordered, -1.0).max(axis=1)
    found = p <= cut[:, None]
    return found[:, signals:].sum(axis=1) / np.maximum(1, found.sum(axis=1))


def jackknife_plus(rng, n=50, d=10, alpha=0.1) -> bool:
    x = rng.normal(size=(n + 1, d))
    y = x.sum(axis=1) + rng.normal(size=n + 1)
    lower, upper = [], []
    for left_out in range(n):
        fit = np.linalg.lstsq(np.delete(x[:n], left_out, axis=0), np.delete(y[:n], left_out), rcond=None)[0]
        miss = abs(y[left_out] - x[left_out] @ fit)
        lower.append(x[n] @ fit - miss)
        upper.append(x[n] @ fit + miss)
    return np.quantile(lower, alpha, method="lower") <= y[n] <= np.quantile(upper, 1 - alpha, method="higher")


@twin_of(jackknife_plus, 20)
def _(rng, count, n=50, d=10, alpha=0.1):
    x = rng.standard_normal((count, n + 1, d))
    y = x.sum(axis=2) + rng.standard_normal((count, n + 1))
    others = np.nonzero(~np.eye(n, dtype=bool))[1].reshape(n, n - 1)
    fits = (np.linalg.pinv(x[:, others]) @ y[:, others, None])[..., 0]
    miss, centre = np.abs(y[:, :n] - (x[:, :n] * fits).sum(axis=2)), (x[:, n:] * fits).sum(axis=2)
    rank = int(alpha * (n - 1))
    return (np.sort(centre - miss)[:, rank] <= y[:, n]) & (y[:, n] <= np.sort(centre + miss)[:, -1 - rank])


class Losses(NamedTuple):
    shrunk: float
    plain: float


def james_stein(rng, d=10, length=1.0) -> Losses:
    mean = np.r_[length, np.zeros(d - 1)]
    x = rng.normal(mean, 1)
    shrunk = (1 - (d - 2) / np.sum(x**2)) * x
    return Losses(np.sum((shrunk - mean) ** 2), np.sum((x - mean) ** 2))


@twin_of(james_stein, 10_000)
def _(rng, count, d=10, length=1.0):
    mean, noise = length * np.eye(d)[0], rng.standard_normal((count, d))
    x = noise + mean
    error = x * (1 - (d - 2) / np.einsum("rj,rj->r", x, x))[:, None] - mean
    np.einsum("rj,rj->r", noise, noise)
    return np.einsum("rj,rj->r", error, error)


def kolmogorov(rng, n=100) -> float:
    return stats.kstest(rng.normal(size=n), "norm").statistic


@twin_of(kolmogorov, 200)
def _(rng, count, n=100):
    gaps = np.arange(1, n + 1) / n - np.sort(rng.random((count, n)))
    return np.maximum(gaps.max(axis=1), 1 / n - gaps.min(axis=1))


def quadratic_form(rng, n=50) -> float:
    matrix = np.diag(1 / np.arange(1, n + 1)) + 0.01
    signs = rng.choice([-1.0, 1.0], size=n)
    return np.einsum("i,ij,j", signs, matrix, signs) - np.trace(matrix)


@twin_of(quadratic_form, 500)
def _(rng, count, n=50):
    matrix = np.diag(1 / np.arange(1, n + 1)) + 0.01
    signs = rng.integers(0, 2, (count, n), np.int8) * 2.0 - 1.0
    return np.einsum("rj,rj->r", signs @ matrix, signs) - np.trace(matrix)


def wald_interval(rng, n=40, p=0.2, alpha=0.05) -> bool:
    share = rng.binomial(n, p) / n
    return abs(share - p) <= stats.norm.ppf(1 - alpha / 2) * np.sqrt(share * (1 - share) / n)


@twin_of(wald_interval, 50_000)
def _(rng, count, n=40, p=0.2):
    share = rng.binomial(n, p, count) / n
    return np.abs(share - p) <= special.ndtri(0.975) * np.sqrt(share * (1 - share) / n)


def bootstrap_t(rng, n=20, resamples=999) -> bool:
    x = rng.exponential(size=n)
    again = rng.choice(x, size=(resamples, n))
    pivots = (again.mean(axis=1) - x.mean()) / (again.std(axis=1, ddof=1) / np.sqrt(n))
    low, high = x.mean() - np.quantile(pivots, [0.975, 0.025]) * x.std(ddof=1) / np.sqrt(n)
    return low <= 1 <= high


@twin_of(bootstrap_t, 5)
def _(rng, count, n=20, resamples=999):
    x = rng.exponential(size=(count, n))
    again = x.ravel()[rng.integers(n, size=(count, resamples, n)) + n * np.arange(count)[:, None, None]]
    low, high = np.quantile((again.mean(axis=2) - x.mean(axis=1)[:, None]) / again.std(axis=2), [0.025, 0.975], axis=1)
    pivot = (x.mean(axis=1) - 1) / x.std(axis=1)
    return (low <= pivot) & (pivot <= high)


def logistic_inflation(rng, n=400, p=40) -> float:
    truth = np.full(p, np.sqrt(5 / p))
    x = rng.normal(size=(n, p))
    y = rng.binomial(1, special.expit(x @ truth))
    fit = np.zeros(p)
    for _ in range(50):
        chance = special.expit(x @ fit)
        step = np.linalg.solve((x.T * (chance * (1 - chance))) @ x, x.T @ (y - chance))
        fit += step
        if np.linalg.norm(step) < 1e-8:
            break
    return fit @ truth / (truth @ truth)


@twin_of(logistic_inflation, 10)
def _(rng, count, n=400, p=40):
    truth, x = np.full(p, np.sqrt(5 / p)), rng.standard_normal((count, n, p))
    y, fit = (rng.random((count, n)) < special.expit(x @ truth))[..., None], np.zeros((count, p, 1))
    for _ in range(50):
        chance = special.expit(x @ fit)
        step = np.linalg.solve((x * (chance * (1 - chance))).mT @ x, x.mT @ (y - chance))
        fit += step
        if np.linalg.norm(step, axis=1).max() < 1e-8:
            break
    return fit[..., 0] @ truth / (truth @ truth)
