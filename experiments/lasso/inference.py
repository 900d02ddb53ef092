"""Intervals after the lasso."""

import math

import numpy as np
from pydantic import Field, model_validator

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT, Share, critical_value
from mcverify.experiments.lasso import fixed_design
from mcverify.kernels.models import lasso_inference as kernel
from mcverify.kernels.regression.gram import new_gram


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
        x, rows = self.gram.design, cell.parameters.selecting_rows()
        signal = fixed_design.signal_of(x[:rows], self.model.beta)[1]
        lam = self.model.lam * math.sqrt(len(x) / rows)  # the same multiple of the noise level
        self.split = kernel.Split(new_gram(x[:rows], x.shape[1]), signal, lam, x[rows:].T.copy(), self.mean[rows:])

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        alpha = self.cell.parameters.alpha
        kernel.simulate(
            self.cell.key,
            first,
            count,
            self.model,
            self.gram,
            self.split,
            alpha,
            critical_value(alpha),
            self.wanted,
            out,
        )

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
