"""A uniform bound from a finite net, for a loss that is Lipschitz in a bounded parameter."""

import math

import numpy as np

import mcverify as mc
from mcverify.experiments.common import Share, Size, hoeffding_radius


@mc.experiment(replicates=200_000)
def erm_covering(rng: mc.Rng, n: Size = 400, knots: Size = 101) -> float:
    """The greatest |R̂ − R| over a parameter in [0, 1], for a loss that is Lipschitz in it.

    An observation is a fair coin at each of some evenly spaced knots, and its loss joins those values by straight
    lines. So the Lipschitz constant L is knots − 1, and the supremum is reached at a knot.
    """
    return np.abs(rng.binomial(n, 0.5, size=knots) / n - 0.5).max()


def _net_size(radius: float) -> int:
    return math.ceil(1 / (2 * radius) - 1e-9)


@erm_covering.claim
def covering_bound(n: int, knots: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """The deviation is at most Hoeffding's radius for the 1 / 2r points of an r-net, plus 2Lr, at the best r, with
    probability at least 1 − alpha."""
    sizes = np.unique(np.geomspace(1, 1e12, 5000).round())
    bounds = np.sqrt(np.log(2 * sizes / alpha) / (2 * n)) + (knots - 1) / sizes
    vacuous = "the deviation never exceeds 0.5" if bounds.min() >= 0.5 else ""
    return mc.probability("value", at_most=bounds.min(), failure=alpha, vacuous=vacuous)


@erm_covering.claim
def net_alone(n: int, radius: Share = 0.1, alpha: mc.Level = 0.05) -> mc.Claim:
    """Hoeffding's radius for the points of a net bounds the deviation between them too, with no approximation error."""
    return mc.probability("value", at_most=hoeffding_radius(n, _net_size(radius), alpha), failure=alpha, fallacy=True)
