"""Experiments whose worst cases are known exactly, for searching and certifying."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import bdtr

import mcverify as mc

Z = 1.959963984540054
# The least coverage of each 95% interval for a proportion, by n.
LEAST_COVERAGE = {
    ("wilson", 10): 0.83495, ("wilson", 50): 0.83755, ("wilson", 100): 0.83786,
    ("agresti_coull", 10): 0.92394, ("agresti_coull", 50): 0.93452, ("agresti_coull", 100): 0.93797,
}  # fmt: skip


def covering_quantiles(interval, n, p):
    """The interval covers p when the uniform variable behind the count lies between these two."""
    x = np.arange(n + 1)
    centre = (x + Z * Z / 2) / (n + Z * Z)
    variance = x * (n - x) / n + Z * Z / 4 if interval == "wilson" else centre * (1 - centre) * (n + Z * Z)
    radius = Z * np.sqrt(variance) / (n + Z * Z) + 1e-15
    least, most = np.searchsorted(centre + radius, p), np.searchsorted(centre - radius, p, "right") - 1
    return np.where(least > 0, bdtr(np.maximum(least - 1, 0), n, p), 0.0), bdtr(most, n, p)


def exact_coverage(interval, n, p):
    low, high = covering_quantiles(interval, n, p)
    return high - low


class Proportion(NamedTuple):
    wilson: bool
    agresti_coull: bool
    error: float
    count: float


@mc.experiment
def proportion(
    rng, n: int = 50, p: Annotated[float, mc.BernoulliRate(draws="n", slope={"error": 1})] = 0.5
) -> Proportion:
    x = rng.binomial(n, p)
    centre = (x + Z * Z / 2) / (n + Z * Z)
    return Proportion(
        wilson=abs(x - n * p) <= Z * math.sqrt(n * p * (1 - p)),
        agresti_coull=abs(centre - p) <= Z * math.sqrt(centre * (1 - centre) / (n + Z * Z)),
        error=abs(x / n - p),
        count=x,
    )


@proportion.claim
def wilson():
    return mc.probability("wilson", level=0.95)


@proportion.claim
def agresti_coull():
    return mc.probability("agresti_coull", level=0.95)


class Draw(NamedTuple):
    point: Annotated[float, mc.Outcome(range=(0, 2))]
    uniform: float


@mc.experiment(compile=False, replicates=100)
def three_points(rng, weights: tuple[float, ...] = (1.0, 0.0, 0.0)) -> Draw:
    uniform = rng.random()
    return Draw(float(uniform > weights[0]) + float(uniform > weights[0] + weights[1]), uniform)
