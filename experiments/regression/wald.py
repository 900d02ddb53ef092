"""Wald intervals from fixed-dimension theory, when p / n is not small."""

from typing import ClassVar

import numpy as np
from pydantic import Field, model_validator
from scipy.special import stdtrit

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, critical_value
from mcverify.experiments.regression.random_design import Rows, named
from mcverify.kernels.models import wald as kernel
from mcverify.kernels.regression import training


class Parameters(Rows):
    alpha: mc.Level = Field(0.05, description="one less the nominal coverage")

    @model_validator(mode="after")
    def _can_be_fitted(self) -> "Parameters":
        self.require_least_squares(self.n)
        return self


class Wald(mc.Simulation):
    """Least squares on n random rows, and two intervals for the first of its p coefficients."""

    row_order = kernel.ROWS
    read_only_for: ClassVar = {"alpha": ()}

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        self.population = cell.parameters.population()

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        p = self.cell.parameters
        samples, precision = training.empty_sample(training.batch_size(p.n, p.p) * p.n, p.p), p.precision_trace() / p.p
        kernel.simulate(self.cell.key, first, count, self.population, p.n, precision, samples, out)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        sample = training.empty_sample(self.cell.parameters.n, self.cell.parameters.p)
        training.draw_samples(self.cell.key, replicate, 1, training.TRAIN, self.population, sample)
        return named(sample) | {"beta": self.population.beta}

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return 8.0 * (parameters.n + 4 * parameters.p) * (parameters.p + 3)


wald = mc.Experiment(
    "wald",
    Parameters,
    Wald,
    {
        "wald_statistic": mc.Outcome("|b_1 − beta_1| / √(RSS / n · Σ⁻¹_11 / n)", NON_NEGATIVE),
        "t_statistic": mc.Outcome("|b_1 − beta_1| / √(RSS / (n − p) · (X'X)⁻¹_11)", NON_NEGATIVE),
    },
    replicates=500_000,
)


@wald.claim
def fixed_dimension(alpha: float) -> mc.Claim:
    """The Wald interval, with the population design's variance and σ² = RSS / n, covers with probability at
    least 1 − alpha."""
    return mc.probability("wald_statistic", at_most=critical_value(alpha), failure=alpha, fallacy=True)


@wald.claim
def t_interval(n: int, p: int, noise: str, alpha: float) -> mc.Claim:
    """Student's interval covers with probability exactly 1 − alpha, at any p below n."""
    radius, assumes = -float(stdtrit(n - p, alpha / 2)), {"Gaussian noise": noise == "gaussian"}
    return mc.probability("t_statistic", at_most=radius, failure=alpha, exact=True, assumes=assumes)
