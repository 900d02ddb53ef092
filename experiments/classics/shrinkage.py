"""James and Stein's estimator."""

import math

import mcverify as mc
from mcverify.experiments.classics.laws import Count


@mc.experiment(replicates=1_000_000)
def shrinkage(rng: mc.Rng, d: Count = 10, norm: float = 2.0) -> float:
    """The squared error of the James-Stein estimate of a mean of this norm in d dimensions, from one normal draw."""
    noise = rng.normal(size=d)
    x = norm / math.sqrt(d) + noise
    return ((noise - (d - 2) / (x @ x) * x) ** 2).sum()


@shrinkage.claim
def james_stein(d: int) -> mc.Claim:
    """The risk is below d, which is the risk of the draw itself, whatever the mean."""
    sd = math.inf
    if d > 4:  # by the triangle and Cauchy-Schwarz inequalities, since E‖x‖⁻⁴ is greatest at a mean of 0
        inverse = 1 / math.sqrt((d - 2) * (d - 4))
        sd = math.sqrt(2 * d) + 2 * (d - 2) * math.sqrt(math.sqrt(d * (d + 2)) * inverse) + (d - 2) ** 2 * inverse
    return mc.mean("value", at_most=d, sd_at_most=sd, finite_variance=d > 4, assumes={"d ≥ 3": d >= 3})
