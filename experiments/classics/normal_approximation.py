"""The Berry-Esseen theorem."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from scipy import stats

import mcverify as mc
from mcverify.experiments.classics.laws import Count, Law, Rate, draw_sum, facts_of


class Gaps(NamedTuple):
    gap: Annotated[np.ndarray, mc.Outcome(range=(-1, 1), axis="point")]


@mc.experiment(replicates=1_000_000)
def normal_approximation(rng: mc.Rng, n: Count = 43, law: Law = "exponential", p: Rate = 0.5) -> Gaps:
    """The law F of a sum of n terms, against the normal law Φ of its mean and variance, at five whole numbers.

    The means of the first five gaps are F − Φ at those points, and of the last five Φ − F just below them.
    """
    term = facts_of(law, p)
    mean, sd = n * term.mean, math.sqrt(n * term.variance)
    points = np.round(mean + sd * np.linspace(-2, 2, 5))
    normal = stats.norm.cdf((points - mean) / sd)
    total = draw_sum(rng, law, n, p)
    return Gaps(np.concatenate([(total <= points) - normal, normal - (total < points)]))


@normal_approximation.claim
def berry_esseen(n: int, law: str, p: float) -> mc.Claim:
    """|F − Φ| ≤ 0.469 β / √n everywhere, where β is a standardised term's third absolute moment."""
    term = facts_of(law, p)
    return mc.mean("gap", at_most=0.469 * term.third_moment / term.variance**1.5 / math.sqrt(n))
