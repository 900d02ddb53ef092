"""The exact coverage of a fixed-width interval around the largest |Z| of independent normals."""

import functools
import math

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import ndtr

_REACH = 11.0  # a normal is further than this from its mean with probability 4e-28
_PANEL = 0.5  # in width. The largest of 2e9 normals has an SD of 0.2
_NODES = 16  # in a panel
_MEANS_AT_ONCE = 32


def exact_coverage(theta: tuple[float, ...], m: int, radius: float) -> float:
    """P(|Z_J − theta_J| ≤ radius), with theta padded to m by zeros."""
    return _chances(theta, m, radius)[0]


def exact_failure(theta: tuple[float, ...], m: int, radius: float) -> float:
    """1 − exact_coverage, with all its digits however small it is."""
    return _chances(theta, m, radius)[1]


@functools.lru_cache(maxsize=1024)
def _chances(theta: tuple[float, ...], m: int, radius: float) -> tuple[float, float]:
    """With F_k the CDF of |Z_k|, coordinate j wins at the score u with density f_j(u) / F_j(u) · Π_k F_k(u)."""
    if not any(theta):
        log_coverage = m * math.log1p(-math.erfc(radius / math.sqrt(2)))
        return math.exp(log_coverage), -math.expm1(log_coverage)
    means, counts = np.unique(np.abs([*theta, 0.0]), return_counts=True)
    counts[0] += m - len(theta) - 1
    means, counts = means[counts > 0], counts[counts > 0]
    start = max(0.0, means[-1] - _REACH)
    panels = np.arange(math.ceil((means[-1] + _REACH - start) / _PANEL))[:, None]
    nodes, weights, _ = _quadrature()
    scores = start + _PANEL * (panels + nodes)
    log_all_below, covered, missed = np.zeros((3, *scores.shape))
    for first in range(0, len(means), _MEANS_AT_ONCE):
        mean, count = (values[first : first + _MEANS_AT_ONCE, None, None] for values in (means, counts))
        log_cdf = _log_cdf(scores, mean)
        log_all_below += (count * log_cdf).sum(axis=0)
        centres = np.array([mean, -mean])  # Z_j is positive, or negative
        ratio = count * np.exp(-0.5 * (scores - centres) ** 2 - log_cdf)
        low, high = _weights_up_to((np.array([centres - radius, centres + radius]) - start) / _PANEL, panels)
        covered += (ratio * (high - low)).sum(axis=(0, 1))
        missed += (ratio * (weights - high + low)).sum(axis=(0, 1))
    scale = np.exp(log_all_below) * _PANEL / math.sqrt(2 * math.pi)
    return max(float((scale * covered).sum()), 0.0), float((scale * missed).sum())


@functools.cache
def _quadrature() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss's nodes and weights on [0, 1], and the Chebyshev series of each node's weight on a part of it."""
    nodes, weights = legendre.leggauss(_NODES)
    series = chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1)), lbnd=-1)
    return (nodes + 1) / 2, weights / 2, series / 2


def _weights_up_to(ends: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """For each end, counted in panels, the weights that integrate from the start to it."""
    _, weights, series = _quadrature()
    last = np.floor(ends)
    partial = np.cos(np.arccos(2 * (ends - last) - 1) * np.arange(_NODES + 1)) @ series
    return np.where(panels == last, partial, (panels < last) * weights)


def _log_cdf(score: np.ndarray, mean: np.ndarray) -> np.ndarray:
    near, far = ndtr(-np.abs(score - mean)), ndtr(-score - mean)
    return np.where(score > mean, np.log1p(-near - far), np.log(np.maximum(near - far, 1e-300)))
