"""Markov's, Chebyshev's and Cantelli's inequalities."""

import math
from typing import NamedTuple

import mcverify as mc
from mcverify.experiments.classics.laws import JUST_BELOW, Count, Law, Rate, draw_sum, facts_of


class Sum(NamedTuple):
    total: float
    excess: float
    distance: float


@mc.experiment(replicates=1_000_000)
def moment_bounds(rng: mc.Rng, n: Count = 1, law: Law = "exponential", p: Rate = 0.5) -> Sum:
    """The sum of n independent terms that are not negative, against the bounds from its mean and variance."""
    total = draw_sum(rng, law, n, p)
    excess = total - n * facts_of(law, p).mean
    return Sum(total, excess, abs(excess))


@moment_bounds.claim
def markov(n: int, law: str, p: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(S ≥ a) ≤ E S / a."""
    return mc.probability("total", at_most=JUST_BELOW * n * facts_of(law, p).mean / alpha, failure=alpha)


@moment_bounds.claim
def chebyshev(n: int, law: str, p: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(|S − E S| ≥ t) ≤ Var S / t²."""
    t = math.sqrt(n * facts_of(law, p).variance / alpha)
    return mc.probability("distance", at_most=JUST_BELOW * t, failure=alpha)


@moment_bounds.claim
def cantelli(n: int, law: str, p: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(S − E S ≥ t) ≤ Var S / (Var S + t²)."""
    t = math.sqrt(n * facts_of(law, p).variance * (1 - alpha) / alpha)
    return mc.probability("excess", at_most=JUST_BELOW * t, failure=alpha)
