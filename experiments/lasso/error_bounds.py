"""The lasso's restricted-eigenvalue bound, step by step."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT
from mcverify.experiments.lasso.fixed_design import Design, FixedDesign, Parameters, gram_of
from mcverify.experiments.lasso.large_correlations import LargeCorrelations
from mcverify.kernels.models import lasso as kernel
from mcverify.kernels.regression import restricted_eigenvalue
from mcverify.kernels.regression.lasso import noisy_fits
from mcverify.kernels.regression.lasso.coordinate_descent import TOLERANCE


class Lasso(FixedDesign):
    """y = X·beta + e with X fixed; b minimises ‖y − Xb‖² / 2n + lam·‖b‖₁, and Δ = b − beta."""

    row_order = kernel.ROWS

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        kernel.simulate(self.cell.key, first, count, self.model, self.fits, *noisy_fits.working_memory(self.fits), out)

    def on_gpu(self) -> Callable[[int, int, Any], None]:
        from mcverify.kernels.cuda.lasso import launcher

        return launcher(self.cell.key, self.model, self.gram)

    @staticmethod
    def union_claims(parameters: Parameters) -> dict[str, str]:
        return {"noise_event": "noise_level"} if parameters.noise == "gaussian" else {}

    def union(self, outcome: str) -> LargeCorrelations:
        return LargeCorrelations(self.gram.design, self.cell.parameters.sigma, self.data_with)

    @staticmethod
    def ranges(parameters: Parameters) -> dict[str, tuple[float, float]]:
        return {"support_size": (0.0, float(parameters.p))}


lasso = mc.Experiment(
    "lasso",
    Parameters,
    Lasso,
    {
        "l2_error": mc.Outcome("‖Δ‖₂", NON_NEGATIVE),
        "prediction_error": mc.Outcome("‖XΔ‖² / n", NON_NEGATIVE),
        "noise_level": mc.Outcome("‖X'e / n‖∞", NON_NEGATIVE),
        "support_size": mc.Outcome("the coefficients that are not 0"),
        "support_recovered": mc.Outcome("whether those are exactly the true ones", UNIT),
        "kkt_residual": mc.Outcome("the largest violation of the optimality conditions", NON_NEGATIVE),
        "small_noise": mc.Outcome("the event E: lam ≥ 2 · noise_level", UNIT),
        "off_support_error": mc.Outcome("‖Δ‖₁ off the true support S", NON_NEGATIVE),
        "cone_bound": mc.Outcome("3‖Δ‖₁ on S", NON_NEGATIVE),
        "basic_bound": mc.Outcome("3 · lam · ‖Δ‖₁ on S", NON_NEGATIVE),
    },
    replicates=200_000,
)


@lasso.constant("lam")
def _lam(parameters: Parameters) -> float:
    return parameters.penalty()


@functools.lru_cache(maxsize=4096)
def _bracket(design: Design, support: tuple[int, ...]) -> restricted_eigenvalue.Bracket:
    if not support:
        return restricted_eigenvalue.Bracket(math.inf, math.inf, math.inf, math.inf, "the cone is {0}")
    return restricted_eigenvalue.bracket(gram_of(design).design, np.array(support))


@lasso.constant("kappa_lower", "kappa_upper", "compatibility_lower", "compatibility_upper", "kappa_note", costly=True)
def _curvature(parameters: Parameters, seed: int) -> restricted_eigenvalue.Bracket:
    return _bracket(parameters.design_for(seed), parameters.support())


def _noise_assumptions(parameters: Parameters) -> dict[str, bool]:
    return {
        "sub-Gaussian noise": parameters.noise in ("gaussian", "rademacher"),
        "lam at least the default": parameters.penalty() >= 2 * parameters.noise_bound() * (1 - 1e-12),
    }


def _error_bound(outcome: str, numerator: float, lower: float, upper: float, parameters: Parameters) -> mc.Claim:
    """numerator / curvature, where the curvature is known only to lie between two values."""
    strict, lenient = (numerator / curvature if curvature else math.inf for curvature in (upper, lower))
    return mc.probability(
        outcome,
        at_most=(strict, lenient),
        failure=parameters.alpha,
        follows="basic_inequality",
        assumes=_noise_assumptions(parameters) | {"a coefficient that is not 0": parameters.s > 0},
        vacuous="" if upper else "kappa is 0: a vector in the cone has Xv = 0",
    )


@lasso.claim
def optimality(lam: float) -> mc.Claim:
    """The solver's KKT residual is always at most 1e-6 · lam."""
    return mc.always("kkt_residual", at_most=TOLERANCE * lam)


@lasso.claim
def noise_event(parameters: Parameters, lam: float, alpha: float) -> mc.Claim:
    """The event E, that ‖X'e / n‖∞ ≤ lam / 2, has probability at least 1 − alpha."""
    return mc.probability("noise_level", at_most=lam / 2, failure=alpha, assumes=_noise_assumptions(parameters))


@lasso.claim
def cone(lam: float) -> mc.Claim:
    """Given E, ‖Δ‖₁ off the support is always at most 3‖Δ‖₁ on it."""
    slack = TOLERANCE * lam
    return mc.always(
        "off_support_error", at_most="cone_bound", given="small_noise", tolerance=slack, follows="noise_event"
    )


@lasso.claim
def basic_inequality(lam: float) -> mc.Claim:
    """Given E, ‖XΔ‖² / n is always at most 3 · lam · ‖Δ‖₁ on the support."""
    slack = TOLERANCE * lam**2
    return mc.always("prediction_error", at_most="basic_bound", given="small_noise", tolerance=slack, follows="cone")


@lasso.claim
def l2_bound(parameters: Parameters, lam: float, s: int, kappa_lower: float, kappa_upper: float) -> mc.Claim:
    """‖Δ‖₂ ≤ 3 · lam · √s / kappa with probability at least 1 − alpha."""
    return _error_bound("l2_error", 3 * lam * math.sqrt(s), kappa_lower, kappa_upper, parameters)


@lasso.claim
def prediction_bound(parameters: Parameters, lam: float, s: int, kappa_lower: float, kappa_upper: float) -> mc.Claim:
    """‖XΔ‖² / n ≤ 9 · lam² · s / kappa with probability at least 1 − alpha."""
    return _error_bound("prediction_error", 9 * lam**2 * s, kappa_lower, kappa_upper, parameters)


@lasso.claim
def compatibility_bound(
    parameters: Parameters, lam: float, s: int, compatibility_lower: float, compatibility_upper: float
) -> mc.Claim:
    """‖XΔ‖² / n ≤ 9 · lam² · s / φ², with φ² the compatibility constant, with probability at least 1 − alpha."""
    return _error_bound("prediction_error", 9 * lam**2 * s, compatibility_lower, compatibility_upper, parameters)


@lasso.claim
def support_recovery(alpha: float) -> mc.Claim:
    """The lasso selects exactly the true variables, with probability at least 1 − alpha."""
    return mc.probability("support_recovered", failure=alpha, fallacy=True)
