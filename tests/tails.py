"""Events whose far tails are known exactly."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import mcverify as mc


@mc.experiment
def normal_mean(rng: mc.Rng, n: int = 100) -> float:
    return rng.normal(size=n).mean() * math.sqrt(n)


@mc.experiment
def largest_normal(rng: mc.Rng, n: int = 10) -> float:
    return np.abs(rng.normal(size=n)).max()


@mc.experiment
def chi_square(rng: mc.Rng, n: int = 50) -> float:
    return np.sum(rng.normal(size=n) ** 2)


@mc.experiment
def exponential_sum(rng: mc.Rng, n: int = 20) -> float:
    return rng.exponential(size=n).sum()


@mc.experiment
def largest_pareto(rng: mc.Rng, n: int = 50) -> float:
    return 1 + rng.pareto(2.0, size=n).max()


@mc.experiment
def coins(rng: mc.Rng, n: int = 200) -> float:
    return abs(rng.integers(0, 2, size=n).sum() - n / 2)


@mc.experiment
def kolmogorov(rng: mc.Rng, n: int = 100) -> float:
    gaps = np.arange(1, n + 1) / n - np.sort(rng.random(n))
    return max(gaps.max(), 1 / n - gaps.min())


class Event(NamedTuple):
    experiment: mc.Experiment
    bound: float
    failure: float


def largest_of(count, chance):
    return -math.expm1(count * math.log1p(-chance))


NEAR_A_TRILLIONTH = {
    "normal_mean": Event(normal_mean, 7.0, special.ndtr(-7.0)),
    "largest_normal": Event(largest_normal, 7.4, largest_of(10, 2 * special.ndtr(-7.4))),
    "chi_square": Event(chi_square, 155.0, stats.chi2.sf(155, 50)),
    "exponential_sum": Event(exponential_sum, 70.0, stats.gamma.sf(70, 20)),
    "largest_pareto": Event(largest_pareto, 1e7, largest_of(50, 1e-14)),
    "coins": Event(coins, 49.5, 2 * stats.binom.sf(149, 200, 0.5)),
    "kolmogorov": Event(kolmogorov, 0.37, stats.kstwo.sf(0.37, 100)),
}


def rare_row(experiment, bound, **keywords):
    """The summary's row for one bound of a study file."""
    result = mc.run(experiment, **{"rare": True, "threads": 1, "claims": [], "bounds": {"tail": {"outcome": "value", **bound}}} | keywords)  # fmt: skip
    return result.summary.to_pylist()[0]
