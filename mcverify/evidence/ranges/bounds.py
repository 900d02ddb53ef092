"""From the probability of an event at one setting to a limit on it at the settings nearby.

The event depends on the data alone, and comes from any procedure, adaptive or not, that uses at most the declared
draws. Every function takes a row for each tile, and rises with the probability that it is given.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

_ROUNDING = 1e-9  # added to each limit, relatively
_GOLDEN = (math.sqrt(5) - 1) / 2
_LARGEST_EXPONENT = 1e7  # of the tilt bound


class Law(NamedTuple):
    """A declaration, with its numbers."""

    name: str
    columns: list[int]  # of the parameter's free coordinates
    is_normal: bool
    draws: float  # for each coordinate, counting all that a single number stands for
    slope: float  # of the distance from the claim's outcome to its bound
    sd: float = 1.0
    correlation: float = 0.0  # between the positions of a vector
    size: int = 1  # of that vector

    def squared_distance(self, squares: np.ndarray, total: np.ndarray) -> np.ndarray:
        """Mahalanobis's, for a shift of the normal means that has this sum of squares and this sum."""
        shrinkage = self.correlation / (1 + (self.size - 1) * self.correlation)
        return np.asarray(self.draws / self.sd**2 * (squares - shrinkage * total**2) / (1 - self.correlation))


class Geometry:
    """Measures tiles, each given by its lowest and highest corners and the centre where it was simulated."""

    def __init__(self, laws: list[Law]) -> None:
        self.laws = laws
        by_column = sorted((column, law) for law in laws for column in law.columns)
        self._is_normal = np.array([law.is_normal for _, law in by_column])
        self._draws = np.array([law.draws for _, law in by_column])
        self._scales = np.sqrt(self._draws) * [1 / law.sd if law.is_normal else 2.0 for _, law in by_column]

    def standardised(self, points: np.ndarray) -> np.ndarray:
        """Coordinates in which a step of 1 is about one standard error, whatever the setting."""
        return np.asarray(self._scales * np.where(self._is_normal, points, np.arcsin(np.sqrt(np.clip(points, 0, 1)))))

    def natural(self, standardised: np.ndarray) -> np.ndarray:
        points = standardised / self._scales
        return np.where(self._is_normal, points, np.sin(np.clip(points, 0, math.pi / 2)) ** 2)

    def margin(self, low: np.ndarray, centre: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The most by which the outcome can come nearer its bound, on the same data, anywhere in the tile."""
        reach = np.maximum(centre - low, high - centre)
        return np.sum([law.slope * reach[:, law.columns].max(axis=1) for law in self.laws], axis=0)

    def greatest_rate(self, rate: np.ndarray, low: np.ndarray, centre: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The most that an event's probability can be anywhere in the tile, if it is `rate` at the centre."""
        squared = self._squared_distance(np.maximum(centre - low, high - centre))
        rates = np.flatnonzero(~self._is_normal)
        found = normal_bound(rate, np.sqrt(squared)) if self._is_normal.any() else rate
        for column in rates:  # one at a time, each in its worse direction
            ends = (low[:, column], high[:, column])
            found = np.maximum(*(binomial_bound(found, self._draws[column], centre[:, column], end) for end in ends))
        if rates.size and len(self._draws) > 1:  # otherwise that was the sharp bound
            parts = low[:, rates], centre[:, rates], high[:, rates]
            found = np.minimum(found, tilt_bound(rate, squared, self._draws[rates], *parts))
        return np.minimum(found * (1 + _ROUNDING), 1.0)

    def _squared_distance(self, reach: np.ndarray) -> np.ndarray:
        """At the farthest corner, whose shifts cancel as nearly as they can."""
        total = np.zeros(len(reach))
        for law in self.laws:
            if law.is_normal:
                own = reach[:, law.columns]
                least_sum = np.maximum(2 * own.max(axis=1) - own.sum(axis=1), 0.0)
                total += law.squared_distance((own**2).sum(axis=1), least_sum)
        return total


def normal_bound(rate: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """The power of the best test of that size, by Neyman and Pearson's lemma."""
    return np.asarray(special.ndtr(special.ndtri(rate) + distance))


def binomial_bound(rate: np.ndarray, draws: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The power at the rate `end` of the randomised one-sided binomial test that has that size at `start`.

    For any count c, with likelihood ratio L there, the power is at most P₁(X > c) + L·(size − P₀(X > c)). So an error
    in the test's critical value would loosen the bound, but not break it.
    """
    is_up = end >= start
    start, end = np.where(is_up, start, 1 - start), np.where(is_up, end, 1 - end)
    with np.errstate(all="ignore"):
        critical = np.clip(np.nan_to_num(stats.binom.isf(rate, draws, start)), 0, draws)
        ratio = np.exp(special.xlogy(critical, end / start) + special.xlogy(draws - critical, (1 - end) / (1 - start)))
        spare = rate * (1 + _ROUNDING) - stats.binom.sf(critical, draws, start)
        power = stats.binom.sf(critical, draws, end) + ratio * spare
    return np.where(np.isfinite(power), np.clip(power, rate, 1.0), 1.0)


def tilt_bound(
    rate: np.ndarray, squared: np.ndarray, draws: np.ndarray, low: np.ndarray, centre: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Hölder's inequality: f ≤ f₀^(1 − 1/q) · E₀[L^q]^(1/q), with the best q for the whole tile.

    `squared` is the normal means' squared distance, and the other arguments describe the Bernoulli rates.
    """

    def log_moment(end: np.ndarray, q: np.ndarray) -> np.ndarray:
        successes = q * np.log(end) + (1 - q) * np.log(centre)
        return np.asarray(np.logaddexp(successes, q * np.log1p(-end) + (1 - q) * np.log1p(-centre)))

    def log_bound(log_q: np.ndarray) -> np.ndarray:
        q = np.exp(log_q)
        worst = np.maximum(log_moment(low, q[:, None]), log_moment(high, q[:, None]))
        return np.asarray((1 - 1 / q) * np.log(rate) + (q - 1) * squared / 2 + (draws * worst).sum(axis=1) / q)

    with np.errstate(all="ignore"):
        least = np.exp(_least_value(log_bound, np.zeros(len(rate)), np.full(len(rate), math.log(_LARGEST_EXPONENT))))
    return np.where(np.isnan(least), 1.0, least)


def _least_value(function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Golden sections, on many functions at once. Each falls and then rises."""
    for _ in range(40):
        left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
        is_left = function(left) < function(right)
        low, high = np.where(is_left, low, left), np.where(is_left, right, high)
    return function((low + high) / 2)
