"""Means and covariances of a few variables, from rows that arrive in parts."""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Sums over the rows in which no variable is NaN."""

    size: int
    totals: np.ndarray
    scatter: np.ndarray  # sums of products about the means

    @classmethod
    def of(cls, *variables: np.ndarray) -> "Moments":
        values = np.array(variables, float)
        is_missing = np.isnan(values).any(axis=0)
        if is_missing.any():
            values = np.ascontiguousarray(values[:, ~is_missing])
        size, totals = values.shape[1], values.sum(axis=1)
        deviations = values - totals[:, None] / max(size, 1)
        # Not a matrix product, whose last bits would depend on the BLAS and its threads.
        return cls(size, totals, (deviations[:, None] * deviations).sum(axis=2))

    def merge(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's update."""
        if not self.size or not other.size:
            return self if self.size else other
        size, gap = self.size + other.size, self.means - other.means
        between = np.outer(gap, gap) * (self.size * other.size / size)
        return Moments(size, self.totals + other.totals, self.scatter + other.scatter + between)

    @property
    def means(self) -> np.ndarray:
        return self.totals / self.size if self.size else np.full_like(self.totals, np.nan)

    def error_of(self, *gradient: float) -> float:
        """By the delta method, the standard error of a function of the means that has this gradient."""
        if self.size < 2:
            return np.nan
        variance = (np.outer(gradient, gradient) * self.scatter).sum() / (self.size - 1)
        return float(np.sqrt(np.maximum(variance, 0.0) / self.size))
