"""Confidence limits for a mean. Each end is valid in finite samples where something is declared that allows it."""

import math
from typing import NamedTuple

from mcverify.evidence import intervals
from mcverify.evidence.intervals import Interval
from mcverify.evidence.tallies import SeriesTally
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.model.experiment import Range

_LARGEST_SHARE = 0.02  # of a large sample's sum of squares that one replicate may hold, for an asymptotic limit


class Limits(NamedTuple):
    guaranteed: Interval  # infinite on a side with no finite-sample limit
    apparent: Interval  # the same, with asymptotic limits on those sides if they can be trusted
    doubt: str = ""  # why they cannot


def mean_limits(values: SeriesTally, limits: Range, sd_at_most: float, finite_variance: bool, delta: float) -> Limits:
    """`values` has at least one value, and none outside `limits`. Each end spends half of `delta`."""
    count, mean, squares = values.moments()
    if not math.isfinite(squares):
        return Limits((-math.inf, math.inf), (-math.inf, math.inf), "the variance is infinite")
    if values.failed:
        sd_at_most = math.inf  # it says too little about the few values that are missing
    lower = _guaranteed_end(values, limits, sd_at_most, -1, delta / 2)
    upper = _guaranteed_end(values, limits, sd_at_most, 1, delta / 2)
    if math.isfinite(upper - lower):
        return Limits((lower, upper), (lower, upper))
    if doubt := _asymptotic_doubt(values, finite_variance):
        return Limits((lower, upper), (lower, upper), doubt)
    radius = intervals.asymptotic_mean_radius(count, math.sqrt(squares / (count - 1)), delta)
    apparent = (lower if math.isfinite(lower) else mean - radius, upper if math.isfinite(upper) else mean + radius)
    return Limits((lower, upper), apparent)


def _guaranteed_end(values: SeriesTally, limits: Range, sd_at_most: float, direction: int, delta: float) -> float:
    """The upper limit if `direction` is 1, and the lower if it is −1. Each failure counts as that end of the range."""
    count, mean, squares = values.moments()
    end, width = limits[direction > 0], limits[1] - limits[0]
    if math.isfinite(end) and math.isfinite(sd_at_most):
        delta /= 2
    radius = math.inf
    if math.isfinite(sd_at_most):
        radius = intervals.known_sd_radius(count, squares, sd_at_most, delta)
    if math.isfinite(end):
        total, gap = count + values.failed, end - mean
        mean, squares = mean + gap * values.failed / total, squares + gap * gap * count * values.failed / total
        room = max(direction * (end - mean), 0.0)
        if 0 < width < math.inf:
            radius = min(radius, room, intervals.bounded_mean_radius(total, squares, width, delta))
        else:
            radius = min(radius, intervals.one_sided_radius(total, squares, room, delta))
    return mean + direction * radius


def _farthest(values: SeriesTally, mean: float) -> float:
    return max(values.high - mean, mean - values.low)


def _asymptotic_doubt(values: SeriesTally, finite_variance: bool) -> str:
    count, mean, squares = values.moments()
    if not finite_variance:
        return "the variance is infinite"
    if values.failed:
        return "a failed replicate could have any value; a declared range would limit it"
    if values.high - values.low <= ROUNDING * abs(mean):
        return "the sample SD is 0, which says nothing of rare values; a declared range or sd_at_most would"
    # Even with light tails, the largest of R values lies about log R standard deviations out.
    largest_share = max(_LARGEST_SHARE, 3 * math.log(count) ** 2 / count)
    if _farthest(values, mean) ** 2 > largest_share * squares:
        return "the variance rests on a few replicates"
    return ""


def contradicts_sd(values: SeriesTally, sd_at_most: float) -> bool:
    """Whether the sum of squares exceeds what that SD allows by six times a bound on its own standard error."""
    count, mean, squares = values.moments()
    if math.isinf(sd_at_most) or count == 0:
        return False
    excess = squares - count * sd_at_most**2
    if not excess <= 6 * _farthest(values, mean) * math.sqrt(squares):
        return True
    return squares > 1e9 * count * sd_at_most**2  # one wild value, which Markov's inequality all but rules out
