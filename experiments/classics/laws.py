"""The laws of the terms of a sum, and what the inequalities need to know about each."""

import math
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

import mcverify as mc

Law = Literal["bernoulli", "three_point", "uniform", "exponential"]
Rate = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=10**7)]

# Ties count as within a bound. An inequality about reaching a value therefore puts its bound just below it.
JUST_BELOW = 1 - 1e-9


class Facts(NamedTuple):
    low: float
    high: float
    mean: float
    variance: float
    third_moment: float  # E|X − mean|³


def facts_of(law: str, p: float) -> Facts:
    if law == "bernoulli":
        return Facts(0, 1, p, p * (1 - p), p * (1 - p) * (p**2 + (1 - p) ** 2))
    if law == "three_point":  # 0 or 2, each with probability p / 2, and otherwise 1
        return Facts(0, 2, 1, p, p)
    if law == "uniform":
        return Facts(0, 1, 1 / 2, 1 / 12, 1 / 32)
    return Facts(0, math.inf, 1, 1, 12 / math.e - 2)


def draw_sum(rng: mc.Rng, law: str, n: int, p: float) -> float:
    if law == "bernoulli":
        return float(rng.binomial(n, p))
    if law == "three_point":
        moved = rng.binomial(n, p)
        return float(n - moved + 2 * rng.binomial(moved, 0.5))
    if law == "uniform":
        return float(rng.random(n).sum())
    return float(rng.gamma(n))
