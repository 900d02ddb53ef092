"""The exact coverage of a fixed-width interval around the largest |Z| of independent normals."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

_REACH = 9.0  # the winner's score is further than this below the largest mean with probability 1e-19
_POINTS = 1025

Curve = Callable[[np.ndarray], np.ndarray]


@functools.lru_cache(maxsize=1024)
def exact_coverage(theta: tuple[float, ...], m: int, radius: float) -> float:
    """P(|Z_J − theta_J| ≤ radius), with theta padded to m by zeros.

    With F_k the CDF of |Z_k|, coordinate j wins at the score u with density f_j(u) Π_{k≠j} F_k(u).
    """
    if not any(theta):
        return math.exp(m * math.log1p(-math.erfc(radius / math.sqrt(2))))
    means, counts = np.unique(np.abs([*theta, 0.0]), return_counts=True)
    counts[0] += m - len(theta) - 1
    means, counts = means[counts > 0], counts[counts > 0]
    start, stop = max(0.0, means[-1] - _REACH), means[-1] + radius
    log_all_below = _log_cdf_of_the_largest(means, counts, start, stop)
    nodes, weights = _quadrature()
    total = 0.0
    for sign in (1.0, -1.0):  # of Z_j; its score then lies within `radius` of sign · |theta_j|
        low, high = np.maximum(sign * means - radius, start), sign * means + radius
        for part in np.array_split(np.flatnonzero(high > low), 1 + len(means) // 4096):
            width, mean = (high - low)[part, None], means[part, None]
            score = low[part, None] + width * nodes
            others = np.exp(log_all_below(score) - _log_cdf(score, mean))
            total += counts[part] @ ((width * np.exp(-0.5 * (score - sign * mean) ** 2) * others) @ weights)
    return float(total) / math.sqrt(2 * math.pi)


@functools.cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(96)
    return (nodes + 1) / 2, weights / 2


def _log_cdf(score: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(ndtr(score - mean) - ndtr(-score - mean), 1e-300))


def _log_cdf_of_the_largest(means: np.ndarray, counts: np.ndarray, start: float, stop: float) -> Curve:
    def direct(score: np.ndarray) -> np.ndarray:
        return np.asarray(sum(count * _log_cdf(score, mean) for mean, count in zip(means, counts, strict=True)))

    if len(means) <= 32:
        return direct
    # Every mean at every node would be quadratic, so interpolate: the logarithm is smooth away from 0.
    from scipy.interpolate import CubicSpline

    grid = np.linspace(max(start, 0.01), stop, _POINTS)
    spline = CubicSpline(grid, direct(grid))
    return lambda score: np.where(score < grid[0], -np.inf, spline(score))
