"""Inference on the mean of a truncated unit normal.

x is known to lie in [low, high], or, if `mirrored`, there or below −low. A finite `window` cuts that set
down to within this distance of the mean. Masses are taken relative to the density at the point of the
set nearest the mean, so they neither underflow far in the tails nor cancel in near ties.
"""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import inline, routine
from mcverify.kernels.numerics.elementary import exp, fma, polynomial

_SQRT_TWO_PI = math.sqrt(2.0 * math.pi)
_FALSE_POSITIONS = 30  # at the most, in the search for an endpoint
# A Chebyshev fit of (a + 1) times Mills' ratio in t = (a − 5)/(a + 5), highest power first, good to 1e-14.
_MILLS = (
    (
        5.378679381849312e-09,
        -3.4731440694270426e-08,
        -5.753468477774733e-08,
        4.067684360676031e-07,
        3.100251590146987e-07,
        -3.1768934448935003e-06,
        -1.6821673272407511e-07,
    ),
    (
        2.2635225422724916e-05,
        -2.48097905184023e-05,
        -0.0001343389868174764,
        0.00045704512879538213,
        1.9520053149403782e-05,
        -0.004201290549759292,
        0.016348233200690968,
    ),
    (
        -0.03802659216372975,
        0.061505045647988574,
        -0.06617760078010329,
        0.025072179310494075,
        0.07778159886875066,
        -0.22948753825223372,
        1.1568486282918946,
    ),
)


class Truncation(NamedTuple):
    low: float
    high: float
    mirrored: bool
    window: float


@inline
def mills_ratio(distance: float) -> float:
    inverse = 1.0 / ((distance + 5.0) * (distance + 1.0))
    t = (distance - 5.0) * (distance + 1.0) * inverse
    seventh = (t * t * t) ** 2 * t
    high = fma(polynomial(t, _MILLS[0]), seventh, polynomial(t, _MILLS[1]))
    return fma(high, seventh, polynomial(t, _MILLS[2])) * (distance + 5.0) * inverse


@inline
def _density(point: float, mean: float, anchor: float) -> float:
    return exp(-0.5 * (point - anchor) * ((point - mean) + (anchor - mean)))


@inline
def _tail(point: float, mean: float, anchor: float) -> float:
    """The mass beyond a point, on its side of the mean."""
    return 0.0 if abs(point) == np.inf else mills_ratio(abs(point - mean)) * _density(point, mean, anchor)


@inline
def _mass(low: float, high: float, low_tail: float, high_tail: float, mean: float, anchor: float) -> float:
    width = high - low
    distance = low - mean + 0.5 * width
    mass = _SQRT_TWO_PI - low_tail - high_tail if (low < mean) & (mean < high) else abs(low_tail - high_tail)
    if width * (1.0 + abs(distance)) < 1e-3:  # the tails would cancel
        shift = -0.5 * width * (distance - 0.25 * width)
        middle = _density(low, mean, anchor) * fma(shift, fma(shift, fma(shift, 1 / 6, 0.5), 1.0), 1.0)
        mass = width * middle * fma((width * distance) ** 2 - width * width, 1 / 24, 1.0)
    return mass if width > 0.0 else 0.0


@inline
def masses(x: float, mean: float, truncation: Truncation) -> tuple[float, float]:
    """The masses below and above x, on a common scale."""
    window = truncation.window
    first, last = (-np.inf, np.inf) if window == np.inf else (mean - window, mean + window)
    low = truncation.low if truncation.low > first else first
    high = truncation.high if truncation.high < last else last
    edge = -truncation.low
    has_mirror = truncation.mirrored & (edge > first)
    anchor = low if mean < low else high if mean > high else mean
    if has_mirror & (mean < 0.0):
        anchor = mean if mean < edge else edge
    x_tail = _tail(x, mean, anchor)
    below = _mass(low, x, _tail(low, mean, anchor), x_tail, mean, anchor)
    if has_mirror:
        below += _mass(first, edge, _tail(first, mean, anchor), _tail(edge, mean, anchor), mean, anchor)
    above = _mass(x, high, x_tail, _tail(high, mean, anchor), mean, anchor)
    return (0.0, 1.0) if x <= first else (1.0, 0.0) if x >= last else (below, above)


@inline
def pivot(x: float, mean: float, truncation: Truncation) -> float:
    """|2S − 1| for S the chance of exceeding x: the least level whose interval covers this mean."""
    below, above = masses(x, mean, truncation)
    return abs(above - below) / (above + below)


@routine
def _log_odds(x: float, mean: float, truncation: Truncation) -> float:
    below, above = masses(x, mean, truncation)
    return math.log(above / below)


@routine
def endpoint(x: float, truncation: Truncation, log_odds: float) -> float:
    """The mean at which exceeding x has these log odds. They rise with the mean."""
    near, near_gap = x, _log_odds(x, x, truncation) - log_odds
    step = -2.0 if near_gap > 0.0 else 2.0
    far, far_gap = near, near_gap
    while (far_gap > 0.0) == (near_gap > 0.0):
        if abs(step) > 1e100:
            return step * np.inf
        near, near_gap, far = far, far_gap, x + step
        far_gap, step = _log_odds(x, far, truncation) - log_odds, 3.0 * step
    # False position with Anderson and Björck's damping. Bisection takes over past an infinity, and where that stalls:
    # after a near tie, the log odds of a mirrored set are steep up to a mean of 0 and all but flat beyond.
    for attempt in range(200):
        middle = far - far_gap * (far - near) / (far_gap - near_gap)
        if attempt >= _FALSE_POSITIONS or not min(near, far) < middle < max(near, far):
            middle = 0.5 * (near + far)
        gap = _log_odds(x, middle, truncation) - log_odds
        if abs(gap) < 1e-12 or abs(far - near) < 1e-14 * abs(middle):
            break
        if (gap > 0.0) == (far_gap > 0.0):
            damping = 1.0 - gap / far_gap
            near_gap *= damping if damping > 0.0 else 0.5
        else:
            near, near_gap = far, far_gap
        far, far_gap = middle, gap
    return middle


@inline
def interval(x: float, truncation: Truncation, alpha: float) -> tuple[float, float]:
    """The equal-tailed interval for the mean, at level 1 − alpha."""
    log_odds = math.log((2.0 - alpha) / alpha)
    return endpoint(x, truncation, -log_odds), endpoint(x, truncation, log_odds)
