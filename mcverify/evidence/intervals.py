"""Confidence sequences: intervals that hold at every number of replicates at once.

Each depends on counts and sums alone, so shards merge. By Ville's inequality, a nonnegative
supermartingale that starts at 1 ever reaches 1/δ with probability at most δ.
"""

import functools
import math

Interval = tuple[float, float]

_PRIOR_EVENTS = 100.0  # the centred prior is as sure as this many of the rarer outcome would make it
_BETS = [0.5 / 1.5**k for k in range(36)]
_MIXTURE_PRECISION = 1e-3  # the asymptotic sequence is narrowest near 30,000 replicates


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _log_mixture(events: int, trials: int, centre: float) -> float:
    """The likelihood averaged over a prior: half Jeffreys', half a beta law at the claimed rate."""
    priors = [(0.5, 0.5)]
    if 1e-6 <= centre <= 1 - 1e-6:
        weight = _PRIOR_EVENTS / min(centre, 1 - centre)
        priors.append((weight * centre, weight * (1 - centre)))
    logs = [_log_beta(a + events, b + trials - events) - _log_beta(a, b) for a, b in priors]
    top = max(logs)
    rounding = 4e-16 * trials * math.log(trials + 1)  # of lgamma; it matters past 1e12 trials
    return top + math.log(sum(math.exp(value - top) for value in logs) / len(logs)) - rounding


def _lowest_log_rate(events: int, trials: int, threshold: float) -> float:
    """log p for the least p whose log likelihood reaches the threshold."""
    if events == 0:
        return -math.inf
    others = trials - events
    if others == 0:
        return threshold / events
    # The log likelihood is concave in u = log p, so Newton's steps approach the root from outside.
    rate = events / trials
    gap = max(events * math.log(rate) + others * math.log1p(-rate) - threshold, 1e-9)
    u = math.log(rate) - math.sqrt(2 * gap * (1 - rate) / events)
    for _ in range(50):
        rest = -math.expm1(u)
        step = (events * u + others * math.log(rest) - threshold) / (events - others * math.exp(u) / rest)
        u -= step
        if abs(step) < 1e-7 * (math.log(rate) - u):
            break
    return u


@functools.lru_cache(maxsize=4096)
def rate_interval(events: int, trials: int, delta: float, centre: float) -> Interval:
    """The rates p whose likelihood is at least δ times the mixture's (Robbins, 1970)."""
    if trials == 0:
        return 0.0, 1.0
    threshold = _log_mixture(events, trials, centre) + math.log(delta)
    lower = math.exp(_lowest_log_rate(events, trials, threshold))
    return lower, -math.expm1(_lowest_log_rate(trials - events, trials, threshold))


def bounded_mean_radius(count: int, squares: float, width: float, delta: float) -> float:
    """An empirical-Bernstein sequence, for values in a range of this width.

    For y = (x − μ)/width and ψ = −log(1 − λ) − λ, exp(λ Σy − ψ Σy²) is a supermartingale (Fan, Grama
    and Liu, 2015). Σy² is squares/width² + count·d² with d the mean of y, so each bet λ excludes the d
    beyond the root of a quadratic. δ is shared among the bets and the two sides.
    """
    level, best = math.log(2 * len(_BETS) / delta), 1.0
    for bet in _BETS:
        psi = -math.log1p(-bet) - bet
        constant = (level + psi * squares / width**2) / count
        if (discriminant := bet * bet - 4 * psi * constant) > 0:
            best = min(best, 2 * constant / (bet + math.sqrt(discriminant)))
    return best * width


def asymptotic_mean_radius(count: int, sd: float, delta: float) -> float:
    """Robbins' normal mixture with the sample SD: valid in the limit (Waudby-Smith and others, 2024)."""
    spread = count * _MIXTURE_PRECISION + 1
    return sd / count * math.sqrt(2 * spread / _MIXTURE_PRECISION * math.log(math.sqrt(spread) / delta))


def order_interval(level: float, count: int, delta: float) -> tuple[int, int]:
    """The positions of two order statistics that enclose the quantile at this level.

    Jeffreys' mixture is at least 1/(2√count) of the greatest likelihood, and Bernstein's inequality
    bounds the Kullback-Leibler divergence from below, which gives the radius in closed form.
    """
    budget = math.log(4 * math.sqrt(count) / delta)
    radius = budget / 3 + math.sqrt(budget**2 / 9 + 2 * budget * count * level * (1 - level))
    return math.ceil(count * level - radius), math.floor(count * level + radius) + 1
