"""Penalized regression with λ chosen by test error, against an unpenalized baseline."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT, Correlation, Size
from mcverify.experiments.regression.random_design import RECONSTRUCTION, Validation, add_constants, named
from mcverify.kernels.models import penalized as kernel

_DEFAULT_STEPS = 10


class Parameters(Validation):
    p: Size = Field(200, description="columns")
    rho: Correlation = Field(0.9, description="their common correlation †")
    penalty: Literal["lasso", "ridge"] = Field("lasso", description="λ‖b‖₁, or λ‖b‖₂² / 2")
    lambdas: int = Field(100, ge=1, le=100_000, description="how many values of λ fall geometrically from λ_max")
    lam_min_ratio: float = Field(0.001, ge=1e-8, lt=1, description="the last of them, over λ_max")
    baseline: Literal["ols", "forward"] | None = Field(
        None, description="unset, ols where p is below the training size"
    )
    steps: int | None = Field(None, ge=1, description="of forward selection; unset, 10")

    @model_validator(mode="after")
    def _settle_baseline(self) -> "Parameters":
        rows = self.fewest_training_rows()
        self.baseline = self.baseline or ("ols" if self.p < rows else "forward")
        if self.baseline == "ols":
            self.require_least_squares(rows)
            self.steps = None
            return self
        most = min(self.p, rows - 1)
        self.steps = self.steps or max(1, min(_DEFAULT_STEPS, most))
        if self.steps > most:
            raise ValueError(f"steps = {self.steps} is too many for p = {self.p} and {rows} training rows")
        return self

    def dimension(self) -> int:
        return self.h or self.steps or self.p

    def is_lasso_against_ols(self) -> bool:
        return self.penalty == "lasso" and self.baseline == "ols"

    def rounding(self) -> float:
        """A relative tolerance, times the size of the coefficients."""
        return 1e-9 * (self.sigma + sum(map(abs, self.beta)))


class Penalized(mc.Simulation):
    __doc__ = (
        "Lasso or ridge with λ chosen by test error: a paper's bounds, in our reconstruction.\n\n    "
        "b* is the fit with the least test error, and b is the baseline; Δ = b − b*. With folds, claims "
        "are about the folds' fits, averaged, and the fits' own outcomes about the refit on all n rows."
        + RECONSTRUCTION
    )

    row_order = kernel.ROWS

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        p = cell.parameters
        ratios = np.geomspace(1.0, p.lam_min_ratio, p.lambdas)
        self.model = kernel.Model(
            population=p.population(),
            n=p.n,
            n_test=p.n_test,
            folds=p.folds or 1,
            is_ridge=p.penalty == "ridge",
            ratios=ratios,
            steps=p.steps or 0,
            factor=p.factor(),
            light=p.light_tail_term(),
            has_arrays=any(cell.wanted[kernel.ARRAYS :]),
        )
        self.wanted_numbers = self.wanted % (1 << kernel.ARRAYS)

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        sample, test = self.cell.parameters.room()
        kernel.simulate(
            self.cell.key,
            first,
            count,
            self.model,
            self.wanted_numbers,
            sample,
            test,
            kernel.empty_paths(self.model),
            out,
        )

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        sample, test = self.cell.parameters.room()
        lams, path, best, baseline = kernel.details(
            self.cell.key, replicate, self.model, sample, test, kernel.empty_paths(self.model)
        )
        fits = {"lams": lams, "path": path[: lams.size], "coef": path[best]} if best >= 0 else {}
        return (
            named(sample)
            | named(test, "_test")
            | {"beta": self.model.population.beta, "baseline_coef": baseline}
            | fits
        )

    @staticmethod
    def memory(parameters: Parameters) -> float:
        p = parameters
        paths = ((p.folds or 1) + 2) * (p.lambdas + 1)
        return 8.0 * (p.p * (3 * (p.n + p.n_test) + paths + 6 * min(p.n, p.p)) + p.lambdas * max(p.n, p.n_test))

    @classmethod
    def lengths(cls, parameters: Parameters) -> dict[str, int]:
        return {"coef": parameters.p, "baseline_coef": parameters.p}

    @staticmethod
    def ranges(parameters: Parameters) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(("support_size", "baseline_support_size"), (0.0, float(parameters.p)))


_FIT = {
    "train_error": mc.Outcome("the mean squared error on the n rows", NON_NEGATIVE),
    "test_error": mc.Outcome("the same on the n_test rows", NON_NEGATIVE),
    "risk": mc.Outcome("the same on a new row, exactly", NON_NEGATIVE),
    "l2_error": mc.Outcome("the distance from beta", NON_NEGATIVE),
    "gr2": mc.Outcome("training R² × test R² †", featured=True),
    "support_size": mc.Outcome("the coefficients that are not 0"),
    "coef": mc.Outcome("every coefficient, as an array", costly=True, axis="coefficient"),
    **{f"coef_{j}": mc.Outcome(f"coefficient {j}") for j in range(1, kernel.COEFFICIENTS + 1)},
}

penalized = mc.Experiment(
    "penalized",
    Parameters,
    Penalized,
    {
        **_FIT,
        **{
            f"baseline_{name}": replace(outcome, description=f"the baseline's {name}", featured=False)
            for name, outcome in _FIT.items()
        },
        "lam": mc.Outcome("the chosen λ", NON_NEGATIVE),
        "at_grid_edge": mc.Outcome("whether that is the smallest positive one", UNIT),
        "path_distance": mc.Outcome("the least distance of the path from beta", NON_NEGATIVE),
        "selection_error": mc.Outcome("b*'s error on the rows that chose λ", NON_NEGATIVE),
        "baseline_selection_error": mc.Outcome("b's error on them", NON_NEGATIVE),
        "l1_norm": mc.Outcome("‖b*‖₁", NON_NEGATIVE),
        "baseline_l1_norm": mc.Outcome("‖b‖₁", NON_NEGATIVE),
        "prediction_gap": mc.Outcome("‖X_s Δ‖² / n_s", NON_NEGATIVE),
        "holder_term": mc.Outcome("H = 4‖X_s'e_s‖∞ ‖b‖₁ / n_s, with e the baseline's residuals", NON_NEGATIVE),
        "coefficient_gap": mc.Outcome("‖Δ‖₂; with folds, its root mean square", NON_NEGATIVE),
        "prediction_limit": mc.Outcome("D + H + ς, with D = c · train − test for the baseline"),
        "coefficient_limit": mc.Outcome("the bound on coefficient_gap, with ρ = λ_min(X_s'X_s / n_s)"),
        "restricted_limit": mc.Outcome("the same with ρ on the union of the two supports"),
    },
    replicates=500,
)
add_constants(penalized)


@penalized.claim
def beats_baseline(parameters: Parameters, baseline: str, sigma: float) -> mc.Claim:
    """b*'s test error is always at most b's: true against OLS, and Proposition 4's premise
    against forward selection."""
    tolerance = sigma * parameters.rounding()
    return mc.always(
        "selection_error", at_most="baseline_selection_error", tolerance=tolerance, fallacy=baseline != "ols"
    )


@penalized.claim
def l1_shrinks(parameters: Parameters) -> mc.Claim:
    """The step in Proposition 3's proof: ‖b*‖₁ ≤ ‖b‖₁ always. It is true for the lasso against OLS."""
    is_fallacy, tolerance = not parameters.is_lasso_against_ols(), parameters.rounding()
    return mc.always(
        "l1_norm", at_most="baseline_l1_norm", tolerance=tolerance, fallacy=is_fallacy, follows="beats_baseline"
    )


@penalized.claim
def prediction_distance_sure(parameters: Parameters, sigma: float) -> mc.Claim:
    """‖X_s Δ‖² / n_s ≤ H always, for the lasso against OLS."""
    assumes, tolerance = ({"the lasso against OLS": parameters.is_lasso_against_ols()}, sigma * parameters.rounding())
    return mc.always(
        "prediction_gap", at_most="holder_term", tolerance=tolerance, follows="l1_shrinks", assumes=assumes
    )


def _distance(
    p: Parameters, outcome: str, limit: str, follows: str, vacuous: str = "", assumes: dict[str, bool] | None = None
) -> mc.Claim:
    assumptions, reason = p.fourth_moment() | (assumes or {}), p.vacuity() or vacuous
    return mc.probability(outcome, at_most=limit, level=p.level(), follows=follows, assumes=assumptions, vacuous=reason)


@penalized.claim
def prediction_distance(parameters: Parameters) -> mc.Claim:
    """Proposition 3: ‖X_s Δ‖² / n_s ≤ D + H + ς, with ς and the level of Lemma 2."""
    return _distance(parameters, "prediction_gap", "prediction_limit", "prediction_distance_sure")


@penalized.claim
def coefficient_distance(parameters: Parameters, p: int) -> mc.Claim:
    """Theorem 3: ‖Δ‖₂ ≤ √(|D| / ρ) + √(H / ρ) + √(ς / ρ); with folds, mean ‖Δ‖² ≤ (mean D + mean H + ς) / min ρ."""
    singular = "ρ is 0: there are fewer test rows than columns" if int(parameters.sizes()[1]) < p else ""
    return _distance(parameters, "coefficient_gap", "coefficient_limit", "prediction_distance", singular)


@penalized.claim
def restricted_distance(parameters: Parameters, steps: int | None) -> mc.Claim:
    """Proposition 4: the same against forward selection, with ρ on the union of the two supports."""
    fewest_variables = parameters.p if parameters.penalty == "ridge" else steps or 0
    is_singular = int(parameters.sizes()[1]) < fewest_variables
    singular = "ρ is 0: there are fewer test rows than variables" if is_singular else ""
    assumes = {"forward selection": bool(steps)}
    return _distance(parameters, "coefficient_gap", "restricted_limit", "prediction_distance", singular, assumes)
