"""The multiples of a standard error that give intervals, fast enough for degrees of freedom that vary by row."""

import functools
from statistics import NormalDist

import numpy as np
from numpy.polynomial import chebyshev

_DEGREE = 12
_TOLERANCE = 1e-13  # relative
_FEWEST = (4, 8, 16, 32, 64, 128)  # degrees of freedom from which a polynomial may serve


def size_of_test(level: float) -> float:
    """1 − level, as it would be written: 1 − 0.9 is a little under 0.1."""
    return float(f"{1 - level:.10g}")


def _exact(level: float, df: np.ndarray) -> np.ndarray:
    from scipy.special import stdtrit

    distinct, positions = np.unique(df, return_inverse=True)
    return np.asarray(-stdtrit(distinct, (1 - level) / 2)[positions])


def _polynomial(coefficients: np.ndarray, fewest: float, df: np.ndarray) -> np.ndarray:
    x = 2 * fewest / df - 1
    values = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        values *= x
        values += coefficient
    return values


@functools.lru_cache(maxsize=16)
def _fit(level: float) -> tuple[np.ndarray, float]:
    """Student's quantile is smooth in 1 / df. A polynomial stands for it from where the two are seen to agree."""
    nodes = chebyshev.chebpts1(_DEGREE + 1)
    for fewest in _FEWEST:
        series = chebyshev.chebfit(nodes, _exact(level, 2 * fewest / (nodes + 1)), _DEGREE)
        coefficients, df = chebyshev.cheb2poly(series), fewest / np.linspace(1e-6, 1, 101)
        if np.allclose(_polynomial(coefficients, fewest, df), _exact(level, df), rtol=_TOLERANCE, atol=0):
            return coefficients, fewest
    return np.zeros(1), np.inf


def critical_values(level: float, df: np.ndarray) -> np.ndarray:
    """For two-sided intervals, from Student's law. Where `df` is missing or infinite, the law is normal."""
    values = np.full(len(df), -NormalDist().inv_cdf((1 - level) / 2))
    is_student = np.isfinite(df)
    if is_student.any():
        coefficients, fewest = _fit(level)
        is_fitted, is_few = is_student & (df >= fewest), is_student & (df < fewest)
        values[is_fitted] = _polynomial(coefficients, fewest, df[is_fitted])
        values[is_few] = _exact(level, df[is_few])
    return values
