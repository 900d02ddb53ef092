"""Confidence sequences: intervals that hold at every number of replicates at once.

Each depends on counts and sums alone, so shards merge. By Ville's inequality, a nonnegative
supermartingale that starts at 1 ever reaches 1/δ with probability at most δ.
"""

import bisect
import functools
import math

Interval = tuple[float, float]

_PRIOR_EVENTS = 100.0  # the centred prior is as sure as this many of the rarer outcome would make it
_BETS = [(bet, -math.log1p(-bet) - bet) for bet in (0.5 / 1.5**k for k in range(36))]  # each λ, with its ψ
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


def row_share(delta: float, rows: int) -> float:
    """The part of δ that each row gets while a study has this many.

    The weights fall as rows are added, and sum to 1. So the i-th row never spends more than the i-th weight, and δ
    covers all rows, however they came. Equal shares would spend δ(1 + 1/2 + 1/3 + …) on rows that came one by one.
    """
    rows = max(rows, 1)
    return delta * math.log2((rows + 2) / (rows + 1)) / (math.log2(rows + 1) * math.log2(rows + 2))


def _first_root(quadratic: float, linear: float, constant: float) -> float:
    """The least d > 0 at which linear·d − quadratic·d² reaches the constant, or infinity.

    In each use below, that expression is a lower bound on a log wealth which rises with d. So every larger d is
    excluded too, although the parabola falls again.
    """
    discriminant = linear * linear - 4 * quadratic * constant
    return 2 * constant / (linear + math.sqrt(discriminant)) if linear > 0 and discriminant > 0 else math.inf


def bounded_mean_radius(count: int, squares: float, width: float, delta: float) -> float:
    """One side of an empirical-Bernstein sequence, for values in a range of this width.

    For y = (x − μ)/width and ψ = −log(1 − λ) − λ, exp(λ Σy − ψ Σy²) is a supermartingale (Fan, Grama
    and Liu, 2015). Σy² is squares/width² + count·d² with d the mean of y. δ is shared among the bets λ.
    """
    level, spread = math.log(len(_BETS) / delta) / count, squares / width / width / count
    return width * min(1.0, *(_first_root(psi, bet, level + psi * spread) for bet, psi in _BETS))


def one_sided_radius(count: int, squares: float, room: float, delta: float) -> float:
    """How far the true mean may lie towards a finite end of the range, which is `room` from the sample's mean.

    With that end as the origin, y = x/μ − 1 is at least −1, which is all that the supermartingale above needs. With
    d the mean of y, μ is room/(1 + d), and Σy² is squares·(1 + d)²/room² + count·d².
    """
    if room == 0:
        return 0.0
    level, spread = math.log(len(_BETS) / delta) / count, squares / room / room / count
    d = min(_first_root(psi * (1 + spread), bet - 2 * psi * spread, level + psi * spread) for bet, psi in _BETS)
    return room / (1 + 1 / d)


def known_sd_radius(count: int, squares: float, sd: float, delta: float) -> float:
    """One side of a sequence for values whose SD is at most `sd`.

    exp(t − t²/6) ≤ 1 + t + t²/3 for every t. So for y = (x − μ)/sd, exp(λ Σy − λ²(Σy²/6 + count/3)) is a
    supermartingale.
    """
    level, spread = math.log(len(_BETS) / delta) / count, squares / sd / sd / count
    return sd * min(_first_root(bet * bet / 6, bet, level + bet * bet * (spread / 6 + 1 / 3)) for bet, _ in _BETS)


def asymptotic_mean_radius(count: int, sd: float, delta: float) -> float:
    """Robbins' normal mixture with the sample SD: valid in the limit (Waudby-Smith and others, 2024)."""
    spread = count * _MIXTURE_PRECISION + 1
    return sd / count * math.sqrt(2 * spread / _MIXTURE_PRECISION * math.log(math.sqrt(spread) / delta))


@functools.lru_cache(maxsize=4096)
def order_interval(level: float, count: int, delta: float) -> tuple[int, int]:
    """The positions of two order statistics that enclose the quantile at this level; 0 or count + 1 if none does.

    Jeffreys' mixture is at least 1/(2√count) of the greatest likelihood. That limits the Kullback-Leibler
    divergence of the level from the share of the sample below the quantile.
    """
    budget = math.log(2 * math.sqrt(count) / delta)

    def is_excluded(below: int) -> bool:
        parts = ((below, count * level), (count - below, count * (1 - level)))
        return sum(seen * math.log1p((seen - expected) / expected) for seen, expected in parts if seen) > budget

    middle = round(count * level)
    low = bisect.bisect_left(range(middle), True, key=lambda below: not is_excluded(below))
    return low, bisect.bisect_left(range(count + 1), True, middle, key=is_excluded)
