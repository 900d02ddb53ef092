"""Hoeffding's, Bernstein's and Bennett's inequalities."""

import math

from scipy import optimize

import mcverify as mc
from mcverify.experiments.classics.laws import JUST_BELOW, Count, Law, Rate, draw_sum, facts_of


@mc.experiment(replicates=1_000_000)
def bounded_sum(rng: mc.Rng, n: Count = 200, law: Law = "bernoulli", p: Rate = 0.1) -> float:
    """The sum S of n independent terms, less its mean. V is its variance; no term is over B above its own mean."""
    return draw_sum(rng, law, n, p) - n * facts_of(law, p).mean


def _upper_tail(t: float, alpha: float) -> mc.Claim:
    return mc.probability("value", at_most=JUST_BELOW * t, failure=alpha, assumes={"bounded terms": math.isfinite(t)})


@bounded_sum.claim
def hoeffding(n: int, law: str, p: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(S ≥ t) ≤ exp(−2t² / n(b − a)²), for terms between a and b."""
    term = facts_of(law, p)
    return _upper_tail((term.high - term.low) * math.sqrt(n * -math.log(alpha) / 2), alpha)


@bounded_sum.claim
def bernstein(n: int, law: str, p: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(S ≥ t) ≤ exp(−t² / 2(V + tB / 3))."""
    term = facts_of(law, p)
    linear = (term.high - term.mean) * -math.log(alpha) / 3
    return _upper_tail(linear + math.sqrt(linear**2 - 2 * n * term.variance * math.log(alpha)), alpha)


@bounded_sum.claim
def bennett(n: int, law: str, p: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(S ≥ t) ≤ exp(−(V / B²) h(tB / V)), with h(u) = (1 + u) log(1 + u) − u."""
    term = facts_of(law, p)
    reach, variance = term.high - term.mean, n * term.variance
    if math.isinf(reach):
        return _upper_tail(math.inf, alpha)
    height = -math.log(alpha) * reach**2 / variance
    u = optimize.brentq(lambda u: (1 + u) * math.log1p(u) - u - height, 0, height + 10)
    return _upper_tail(u * variance / reach, alpha)
