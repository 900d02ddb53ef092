"""The type I error of a two-arm group-sequential trial with a binary response, over all common response rates.

mcverify certify examples/group_sequential.py:group_sequential --claim type_one --over rate=0..1
mcverify certify examples/group_sequential.py:group_sequential --claim type_one --over rate=0..1 --set boundary=2.15

The first takes O'Brien and Fleming's boundary from the normal approximation, and finds a response rate at which the
trial rejects too often. The second raises the boundary a little, and shows that the level is kept at every rate.
"""

import math
from typing import Annotated, NamedTuple

import mcverify as mc


class Trial(NamedTuple):
    keeps_the_null: bool
    patients: int


@mc.experiment
def group_sequential(
    rng: mc.Rng,
    rate: Annotated[float, mc.BernoulliRate(draws="2 * looks * cohort")] = 0.3,
    looks: int = 3,
    cohort: int = 25,
    boundary: float = 2.004,
) -> Trial:
    """Both arms respond at the same rate. After each cohort in each arm, a pooled z test may stop the trial.

    It stops for efficacy once z reaches boundary · √(looks / look), and for futility if z is below −1.
    """
    treated = controls = 0
    for look in range(1, looks + 1):
        treated += rng.binomial(cohort, rate)
        controls += rng.binomial(cohort, rate)
        n = look * cohort
        pooled = (treated + controls) / (2 * n)
        z = (treated - controls) / math.sqrt(2 * n * pooled * (1 - pooled)) if 0 < pooled < 1 else 0.0
        if z >= boundary * math.sqrt(looks / look):
            return Trial(keeps_the_null=False, patients=2 * n)
        if z < -1:
            return Trial(keeps_the_null=True, patients=2 * n)
    return Trial(keeps_the_null=True, patients=2 * looks * cohort)


@group_sequential.claim
def type_one(alpha: float = 0.025) -> mc.Claim:
    """The one-sided type I error is at most alpha."""
    return mc.probability("keeps_the_null", failure=alpha)
