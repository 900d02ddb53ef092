"""The sub-exponential step in the proof of the paper's Theorem 2."""

import math
from typing import Annotated

from pydantic import Field
from scipy import stats

import mcverify as mc
from mcverify.experiments.common import Scale, Size


@mc.experiment(replicates=1_000_000)
def heavy_folds(rng: mc.Rng, folds: Size = 5, nu: Scale = 2.0, rho: Annotated[float, Field(ge=0, le=1)] = 0.0) -> float:
    """The mean of K = folds terms with P(T > t) = t^−nu, tied by a Gaussian copula of common correlation rho."""
    z = math.sqrt(rho) * rng.normal() + math.sqrt(1 - rho) * rng.normal(size=folds)
    return (stats.norm.sf(z) ** (-1 / nu)).mean()


@heavy_folds.claim
def one_big_jump(folds: int, nu: float, tail: mc.Level = 0.01, slack: Scale = 0.5) -> mc.Claim:
    """P(mean > t) is at most (1 + slack) K·P(T > Kt), at the t where K·P(T > Kt) is `tail`."""
    t = (folds / tail) ** (1 / nu) / folds
    return mc.probability("value", at_most=t, failure=(1 + slack) * tail, fallacy=True)
