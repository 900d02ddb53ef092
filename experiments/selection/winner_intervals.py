"""Intervals after picking the largest |Z|."""

import math
from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

import mcverify as mc
from mcverify.experiments.common import (
    NON_NEGATIVE,
    UNIT,
    Correlation,
    Share,
    Size,
    critical_value,
    level_or_failure,
    padded,
    without_trailing_zeros,
)
from mcverify.experiments.selection.arrangement import arrange
from mcverify.experiments.selection.large_errors import LargeErrors
from mcverify.experiments.selection.winners_law import exact_coverage, exact_failure
from mcverify.experiments.unions import MOST_EVENTS
from mcverify.kernels.models import selection as kernel
from mcverify.kernels.models.winner_search import FRESH, OWN

HYBRID_SHARE = 0.1  # of alpha, spent on the simultaneous window
_LARGEST_LISTED = 10**7  # m, where every coordinate must be held in memory


def _copies_of_z(parameters: "Parameters", outcomes: Collection[str]) -> float:
    """The two parts of a split sample together say as much of theta as Z does."""
    if "split_error" in outcomes and any(name != "split_error" and name not in _FIXED_LENGTHS for name in outcomes):
        raise mc.InputError("split_error comes from a sample of its own: certify it apart from the other outcomes")
    return 2 if "fresh_error" in outcomes else 1


_FIXED_LENGTHS = ("naive_length", "bonferroni_length", "sidak_length", "split_length")
_SLOPES = {
    **dict.fromkeys(("error", "bias", "fixed_error", "fresh_error", "split_error"), 1.0),
    **dict.fromkeys(("conditional_pivot", "hybrid_pivot"), math.inf),
    **dict.fromkeys(("winner", "conditional_length", "hybrid_length", *_FIXED_LENGTHS), 0.0),
}
Means = Annotated[float | mc.Vector, mc.NormalMean(_copies_of_z, size="m", correlation="rho", slope=_SLOPES)]


class Parameters(mc.Parameters):
    m: Size = Field(10, description="coordinates")
    theta: Means = Field((0.0,), description="the means: one number for all, or a list padded with zeros")
    rho: Correlation = Field(0.0, description="common correlation")
    rule: Literal["abs", "max"] = Field("abs", description="the winner has the largest |Z|, or the largest Z")
    share: Share = Field(0.5, description="of the data that selects, for `split`")
    alpha: mc.Level = Field(0.05, description="one less the nominal coverage")

    @model_validator(mode="after")
    def _theta_as_a_list(self) -> "Parameters":
        if isinstance(self.theta, float) and self.theta and self.m > _LARGEST_LISTED:
            raise ValueError("one theta for all coordinates is stored as a list: memory limits m to 10,000,000")
        means = self.theta if isinstance(self.theta, tuple) else (self.theta,) * (self.m if self.theta else 1)
        self.theta = means = without_trailing_zeros(means, "theta", self.m, "m")
        if max(map(abs, means)) > 1e6:
            raise ValueError("theta must be at most 1e6 in size, or rounding would swamp the noise")
        return self


def sidak_value(m: int, alpha: float) -> float:
    return critical_value(-math.expm1(math.log1p(-alpha) / m))


def hybrid_alpha(alpha: float) -> float:
    return (alpha - HYBRID_SHARE * alpha) / (1 - HYBRID_SHARE * alpha)


class Selection(mc.Simulation):
    """Z ~ N(theta, unit variances) in m coordinates; J is the winner. Which intervals still cover theta_J?"""

    row_order = kernel.ROWS
    read_only_for: ClassVar = {
        "alpha": (
            "hybrid_pivot",
            "conditional_length",
            "hybrid_length",
            "naive_length",
            "bonferroni_length",
            "sidak_length",
            "split_length",
        )
    }
    grain = 1024

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        p = cell.parameters
        field, coordinates = arrange(p.theta, p.m, p.rho, p.rule == "abs")
        z = critical_value(p.alpha)
        radii = (z, critical_value(p.alpha / p.m), sidak_value(p.m, p.alpha), z / math.sqrt(1 - p.share))
        window = sidak_value(p.m, HYBRID_SHARE * p.alpha)
        self.model = kernel.Model(
            field=field,
            coordinates=coordinates,
            first_place=int(coordinates.argmin()),
            share=p.share,
            hybrid_window=window,
            fixed_lengths=tuple(2 * radius for radius in radii),
        )
        has_lengths = cell.wanted[kernel.CONDITIONAL_LENGTH] or cell.wanted[kernel.HYBRID_LENGTH]
        self.alphas = (p.alpha, hybrid_alpha(p.alpha)) if has_lengths else None

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        kernel.simulate(self.cell.key, first, count, self.model, self.alphas, self.wanted, out)

    def on_gpu(self) -> Callable[[int, int, Any], None]:
        from mcverify.kernels.cuda.selection import launcher

        return launcher(self.cell.key, self.model, self.alphas, self.wanted)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        p = self.cell.parameters
        if p.m > _LARGEST_LISTED:
            return {}
        key, theta, coordinates = self.cell.key, padded(p.theta, p.m), self.model.coordinates
        own, fresh = (kernel.noise_vector(key, replicate, s, self.model.field, p.m) for s in (OWN, FRESH))
        for noise in (own, fresh):
            noise[coordinates] = noise[: len(coordinates)].copy()
        parts = {"z_select": theta + own / math.sqrt(p.share), "z_estimate": theta + fresh / math.sqrt(1 - p.share)}
        return {"theta": theta, "z": theta + own, "w": theta + fresh, **parts}

    @staticmethod
    def union_claims(parameters: Parameters) -> dict[str, str]:
        return {"bonferroni": "error", "sidak": "error"} if parameters.m <= MOST_EVENTS else {}

    def union(self, outcome: str) -> LargeErrors:
        p = self.cell.parameters
        return LargeErrors(padded(p.theta, p.m), p.rho, p.rule == "abs")

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return 64.0 * (len(parameters.theta) if isinstance(parameters.theta, tuple) else 1)

    @staticmethod
    def ranges(parameters: Parameters) -> dict[str, tuple[float, float]]:
        return {"winner": (0.0, parameters.m - 1.0)}


selection = mc.Experiment(
    "selection",
    Parameters,
    Selection,
    {
        "error": mc.Outcome("|Z_J − theta_J|", NON_NEGATIVE),
        "winner": mc.Outcome("J, counted from 0"),
        "bias": mc.Outcome("Z_J − theta_J"),
        "fixed_error": mc.Outcome("|Z_1 − theta_1|", NON_NEGATIVE),
        "fresh_error": mc.Outcome("|W_J − theta_J| for an independent copy W", NON_NEGATIVE),
        "split_error": mc.Outcome("the error of the held-out estimate", NON_NEGATIVE),
        "conditional_pivot": mc.Outcome("the least level whose conditional interval covers", UNIT),
        "hybrid_pivot": mc.Outcome("the same within the hybrid window; 1 outside it", UNIT),
        "conditional_length": mc.Outcome("the conditional interval's length", NON_NEGATIVE, costly=True),
        "hybrid_length": mc.Outcome("the hybrid interval's length", NON_NEGATIVE, costly=True),
        "naive_length": mc.Outcome("the length of the fixed, naive and fresh-copy intervals", NON_NEGATIVE),
        "bonferroni_length": mc.Outcome("Bonferroni's interval's length", NON_NEGATIVE),
        "sidak_length": mc.Outcome("Šidák's interval's length", NON_NEGATIVE),
        "split_length": mc.Outcome("the split interval's length", NON_NEGATIVE),
    },
    replicates=1_000_000,
)


@selection.claim
def fixed(alpha: float) -> mc.Claim:
    """Z_1 ± z covers theta_1, a coordinate chosen beforehand, with probability exactly 1 − alpha."""
    return mc.probability("fixed_error", at_most=critical_value(alpha), failure=alpha, exact=True)


@selection.claim
def naive(alpha: float) -> mc.Claim:
    """Z_J ± z covers the winner's mean with probability at least 1 − alpha."""
    return mc.probability("error", at_most=critical_value(alpha), failure=alpha, fallacy=True)


@selection.claim
def naive_exact(theta: tuple[float, ...], m: int, rho: float, rule: str, alpha: float) -> mc.Claim:
    """Z_J ± z has exactly the coverage that integrating over the winner's law gives."""
    z = critical_value(alpha)
    assumes = {"independent coordinates": rho == 0, 'rule = "abs"': rule == "abs"}
    chance = level_or_failure(exact_coverage(theta, m, z), exact_failure(theta, m, z))
    return mc.probability("error", at_most=z, exact=True, assumes=assumes, **chance)


@selection.claim
def bonferroni(m: int, alpha: float) -> mc.Claim:
    """Z_J ± the critical value at alpha / m covers with probability at least 1 − alpha."""
    return mc.probability("error", at_most=critical_value(alpha / m), failure=alpha)


@selection.claim
def sidak(m: int, alpha: float) -> mc.Claim:
    """Z_J ± the critical value at 1 − (1 − alpha)^(1/m) covers with probability at least 1 − alpha."""
    return mc.probability("error", at_most=sidak_value(m, alpha), failure=alpha)


@selection.claim
def fresh_copy(alpha: float) -> mc.Claim:
    """W_J ± z, from an independent copy W, covers with probability exactly 1 − alpha."""
    return mc.probability("fresh_error", at_most=critical_value(alpha), failure=alpha, exact=True)


@selection.claim
def split(share: float, alpha: float) -> mc.Claim:
    """One share of the data selects; the rest's estimate ± z / √(1 − share) covers with probability
    exactly 1 − alpha."""
    radius = critical_value(alpha) / math.sqrt(1 - share)
    return mc.probability("split_error", at_most=radius, failure=alpha, exact=True)


@selection.claim
def conditional(rho: float, alpha: float) -> mc.Claim:
    """The truncated-normal interval, given the winner and the runner-up, covers with probability exactly 1 − alpha."""
    assumes = {"independent coordinates": rho == 0}
    return mc.probability("conditional_pivot", at_most=1 - alpha, failure=alpha, exact=True, assumes=assumes)


@selection.claim
def hybrid(rho: float, alpha: float) -> mc.Claim:
    """The conditional interval within Šidák's at alpha / 10 covers with probability at least 1 − alpha."""
    assumes = {"independent coordinates": rho == 0}
    return mc.probability("hybrid_pivot", at_most=1 - hybrid_alpha(alpha), failure=alpha, assumes=assumes)
