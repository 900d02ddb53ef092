"""McDiarmid's inequality, and that of Efron and Stein."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np

import mcverify as mc
from mcverify.experiments.classics.laws import JUST_BELOW, Count


class Share(NamedTuple):
    centred: Annotated[float, mc.Outcome("f − E f", range=(-1, 1))]
    sensitivity: Annotated[float, mc.Outcome("n / 2 times f's squared change when one ball is redrawn", range=(0, 1))]


def _share(bins: np.ndarray, counted: str) -> float:
    n = len(bins)
    if counted == "occupied":
        return np.count_nonzero(np.bincount(bins)) / n
    return np.count_nonzero(bins < n // 2) / n


@mc.experiment(replicates=2_000_000)
def balls_in_bins(rng: mc.Rng, n: Count = 20, counted: Literal["occupied", "left"] = "occupied") -> Share:
    """n balls fall into n bins. f is the share of bins that are occupied, or of balls in the left half: a sum."""
    bins = rng.integers(0, n, size=n)
    before = _share(bins, counted)
    bins[0] = rng.integers(0, n)
    mean = 1 - (1 - 1 / n) ** n if counted == "occupied" else n // 2 / n
    return Share(before - mean, n / 2 * (before - _share(bins, counted)) ** 2)


@balls_in_bins.claim
def mcdiarmid(n: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(f − E f ≥ t) ≤ exp(−2nt²), since one ball changes f by at most 1 / n."""
    return mc.probability("centred", at_most=JUST_BELOW * math.sqrt(-math.log(alpha) / (2 * n)), failure=alpha)


@balls_in_bins.claim
def efron_stein() -> mc.Claim:
    """Var f is at most half the sum, over the balls, of f's mean squared change when that ball is redrawn."""
    return mc.variance("centred", at_most="sensitivity")
