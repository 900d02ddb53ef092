"""Intervals after the lasso."""

import functools
import math

import numpy as np
from pydantic import Field, model_validator

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT, Share, critical_value
from mcverify.experiments.lasso import fixed_design
from mcverify.kernels.models import lasso_inference as kernel
from mcverify.kernels.regression.gram import new_gram
from mcverify.kernels.regression.lasso import noisy_fits


class Parameters(fixed_design.Parameters):
    share: Share = Field(0.5, description="of the rows that select, for `split`")

    @model_validator(mode="after")
    def _two_parts(self) -> "Parameters":
        if not 0 < self.selecting_rows() < self.n:
            raise ValueError(f"share = {self.share} of n = {self.n} rows leaves one part of the split empty")
        return self

    def selecting_rows(self) -> int:
        return round(self.share * self.n)


class LassoInference(fixed_design.FixedDesign):
    """The lasso selects a set M; the target is the coefficient of its lowest-numbered variable. sigma is known."""

    row_order = kernel.ROWS

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        alpha, x, rows = cell.parameters.alpha, self.gram.design, cell.parameters.selecting_rows()
        self.intervals = kernel.Intervals(alpha, critical_value(alpha), x[rows:].T.copy(), self.mean[rows:])

    @functools.cached_property
    def split_fits(self) -> noisy_fits.Fits:
        model, x = self.model, self.gram.design[: self.cell.parameters.selecting_rows()]
        lam = model.lam * math.sqrt(len(self.mean) / len(x))  # the same multiple of the noise level
        signal = fixed_design.signal_of(x, model.beta)[1]
        return noisy_fits.prepare(
            new_gram(x, x.shape[1]), noisy_fits.columns_of(x), signal, model.support, model.sigma, lam
        )

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        for wanted in (self.wanted & kernel.WHOLE_SAMPLE, self.wanted & ~kernel.WHOLE_SAMPLE):
            if wanted:
                fits = self.fits if wanted & kernel.WHOLE_SAMPLE else self.split_fits
                memory = noisy_fits.working_memory(fits)
                kernel.simulate(self.cell.key, first, count, self.model, self.intervals, wanted, fits, *memory, out)

    @staticmethod
    def memory(parameters: fixed_design.Parameters) -> float:
        return 2 * parameters.design_bytes()


lasso_inference = mc.Experiment(
    "lasso_inference",
    Parameters,
    LassoInference,
    {
        "selected": mc.Outcome("whether M is not empty", UNIT),
        "target": mc.Outcome("the lowest-numbered variable in M, counted from 0", NON_NEGATIVE, given="selected"),
        "naive_error": mc.Outcome("|least squares − projection| in standard errors", NON_NEGATIVE, given="selected"),
        "naive_length": mc.Outcome("the least-squares interval's length", NON_NEGATIVE, given="selected"),
        "polyhedral_pivot": mc.Outcome("the least level whose polyhedral interval covers", UNIT, given="selected"),
        "polyhedral_length": mc.Outcome("that interval's length", NON_NEGATIVE, costly=True, given="selected"),
        "split_selected": mc.Outcome("whether the first part selects anything", UNIT),
        "split_error": mc.Outcome("naive_error on the second part", NON_NEGATIVE, given="split_selected"),
        "split_full_error": mc.Outcome(
            "the same from the full model's coefficient", NON_NEGATIVE, given="split_selected"
        ),
        "split_length": mc.Outcome("the split interval's length", NON_NEGATIVE, given="split_selected"),
    },
    replicates=300_000,
)


@lasso_inference.constant("lam")
def _lam(parameters: Parameters) -> float:
    return parameters.penalty()


def _covers(outcome: str, bound: float, parameters: Parameters, *, fallacy: bool) -> mc.Claim:
    return mc.probability(
        outcome,
        at_most=bound,
        failure=parameters.alpha,
        exact=not fallacy,
        fallacy=fallacy,
        assumes={"Gaussian noise": parameters.noise == "gaussian"},
    )


@lasso_inference.claim
def naive(parameters: Parameters, alpha: float) -> mc.Claim:
    """The least-squares interval on the data that selected M covers the projection's coefficient with
    probability at least 1 − alpha."""
    return _covers("naive_error", critical_value(alpha), parameters, fallacy=True)


@lasso_inference.claim
def split(parameters: Parameters, alpha: float) -> mc.Claim:
    """Select on one part and fit on the other: the interval covers that part's projection with probability
    exactly 1 − alpha."""
    return _covers("split_error", critical_value(alpha), parameters, fallacy=False)


@lasso_inference.claim
def split_full(parameters: Parameters, alpha: float) -> mc.Claim:
    """The split interval covers the full model's coefficient with probability at least 1 − alpha."""
    return _covers("split_full_error", critical_value(alpha), parameters, fallacy=True)


@lasso_inference.claim
def polyhedral(parameters: Parameters, alpha: float) -> mc.Claim:
    """The truncated-normal interval, given M and its signs, covers the projection's coefficient with
    probability exactly 1 − alpha."""
    return _covers("polyhedral_pivot", 1 - alpha, parameters, fallacy=False)
