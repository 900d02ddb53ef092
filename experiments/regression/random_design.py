"""Regression on rows that are redrawn in each replicate: what `generalization`, `penalized` and `wald` share."""

import math

import numpy as np
from pydantic import Field, model_validator

import mcverify as mc
from mcverify.experiments.common import Correlation, Share, Size, padded, without_trailing_zeros
from mcverify.experiments.noise import Noise
from mcverify.kernels.regression.training import Population, Sample, empty_sample

RECONSTRUCTION = """

    These statements are our reconstruction from the appendix of Xu, Hong and Fisher, "Generalization error
    minimization" (arXiv 1610.05448), made without its main text. † marks a formula that is recalled and is
    not in the appendix. Throughout, c = 1 / (1 − √ε) with ε = (h ln(n_t / h) + h + ln n_t) / n_t †."""

_BETA = (2.0, 4.0, 6.0, 8.0, 10.0, 12.0)


class Rows(Noise):
    n: Size = Field(250, description="training rows; with folds, all the rows")
    p: Size = Field(10, description="columns")
    rho: Correlation = Field(0.0, description="their common correlation")
    beta: mc.Vector = Field(_BETA, description="the coefficients †, padded with zeros or cut to length p")

    @model_validator(mode="after")
    def _beta_fits(self) -> "Rows":
        self.beta = without_trailing_zeros(self.beta[: self.p], "beta", self.p, "p")
        if max(map(abs, self.beta)) > 1e8 * self.sigma:
            raise ValueError("beta is more than 1e8 times sigma, so rounding would swamp the noise")
        return self

    def population(self) -> Population:
        return Population(padded(self.beta, self.p), self.rho, self.sigma, *self.noise_code())

    def precision_trace(self) -> float:
        """tr Σ⁻¹."""
        return (self.p - 1) / (1 - self.rho) + 1 / (1 + (self.p - 1) * self.rho)

    def require_least_squares(self, rows: int) -> None:
        if self.p >= rows:
            raise ValueError(
                f"least squares needs fewer columns than training rows, but p = {self.p} and there are {rows}"
            )


class Validation(Rows):
    n_test: Size = Field(250, description="test rows")
    folds: int | None = Field(None, ge=2, description="K, for K-fold cross-validation in place of one split")
    confidence: Share = Field(0.95, description="ϖ")
    h: int | None = Field(None, ge=1, description="the VC dimension; unset, the number of coefficients fitted")

    @model_validator(mode="after")
    def _enough_rows(self) -> "Validation":
        if self.folds and self.folds > self.n:
            raise ValueError(f"folds = {self.folds} is more than the n = {self.n} rows")
        return self

    def sizes(self) -> tuple[float, float]:
        """n_t and n_s: the training and test rows of a split, or their means over the folds."""
        return (self.n - self.n / self.folds, self.n / self.folds) if self.folds else (self.n, self.n_test)

    def room(self, replicates: int = 1) -> tuple[Sample, Sample]:
        """For one thread's training and test rows."""
        return empty_sample(replicates * self.n, self.p), empty_sample(replicates * self.n_test, self.p)

    def fewest_training_rows(self) -> int:
        return self.n - math.ceil(self.n / self.folds) if self.folds else self.n

    def dimension(self) -> int:
        return self.h or self.p

    def factor(self) -> float:
        return vc_factor(self.sizes()[0], self.dimension())

    def vacuity(self) -> str:
        n_t, h = self.sizes()[0], self.dimension()
        if h >= n_t:
            return f"h = {h} is not below the {n_t:g} training rows"
        return f"ε = {vc_epsilon(n_t, h):.5g} is not below 1" if math.isinf(self.factor()) else ""

    def loss_variance(self) -> float:
        """Of the true model's squared error."""
        return self.sigma**4 * (self.moment(4) - 1)

    def light_tail_term(self) -> float:
        return self.loss_variance() / (self.sizes()[1] * math.sqrt(1 - self.confidence))

    def level(self) -> float:
        return self.confidence * (1 - 1 / (self.folds or self.n))

    def fourth_moment(self) -> dict[str, bool]:
        return {"noise with a fourth moment": self.has_moment(4)}


def vc_epsilon(n_t: float, h: int) -> float:
    return (h * math.log(n_t / h) + h + math.log(n_t)) / n_t


def vc_factor(n_t: float, h: int) -> float:
    """c, or infinity where it is undefined. Past h = n_t the formula for ε falls again, and only looks valid."""
    return math.inf if h >= n_t or vc_epsilon(n_t, h) >= 1 else 1 / (1 - math.sqrt(vc_epsilon(n_t, h)))


def add_constants(experiment: mc.Experiment) -> None:
    @experiment.constant("h", "epsilon", "c")
    def _complexity(parameters: Validation) -> tuple[int, float, float]:
        h = parameters.dimension()
        return h, vc_epsilon(parameters.sizes()[0], h), parameters.factor()


def named(sample: Sample, suffix: str = "") -> dict[str, np.ndarray]:
    return {f"X{suffix}": sample.x, f"y{suffix}": sample.y}
