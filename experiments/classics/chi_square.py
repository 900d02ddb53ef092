"""Laurent and Massart's bounds on the tails of χ²."""

import math
from typing import NamedTuple

import mcverify as mc
from mcverify.experiments.classics.laws import Count


class Deviations(NamedTuple):
    above: float
    below: float


@mc.experiment(replicates=1_000_000)
def chi_square(rng: mc.Rng, d: Count = 10) -> Deviations:
    """A χ² variable on d degrees of freedom, and how far it lies above and below its mean."""
    excess = rng.chisquare(d) - d
    return Deviations(excess, -excess)


@chi_square.claim
def laurent_massart_upper(d: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(χ² − d ≥ 2√(dx) + 2x) ≤ exp(−x)."""
    x = -math.log(alpha)
    return mc.probability("above", at_most=2 * math.sqrt(d * x) + 2 * x, failure=alpha)


@chi_square.claim
def laurent_massart_lower(d: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(d − χ² ≥ 2√(dx)) ≤ exp(−x)."""
    t = 2 * math.sqrt(d * -math.log(alpha))
    return mc.probability("below", at_most=t, failure=alpha, vacuous="χ² is never negative" if t >= d else "")
