"""Ridge regression with more columns than rows: one solution, but no identification."""

from typing import Annotated, NamedTuple

import numpy as np

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, Scale, Size


class Fit(NamedTuple):
    l2_error: Annotated[float, mc.Outcome("‖b − beta‖₂", NON_NEGATIVE)]
    null_part: Annotated[float, mc.Outcome("the length of beta's part in the null space of X", NON_NEGATIVE)]
    rise: Annotated[float, mc.Outcome("the objective's rise from b to a random point at distance 1")]


@mc.experiment(replicates=20_000)
def ridge(rng: mc.Rng, n: Size = 10, p: Size = 25, lam: Scale = 0.1, sigma: Scale = 1.0) -> Fit:
    """y = X·beta + e with a Gaussian X and ‖beta‖ = 1; b minimises ‖y − Xb‖² / 2n + lam·‖b‖² / 2."""
    beta = np.full(p, p**-0.5)
    x = rng.normal(size=(n, p))
    y = x @ beta + sigma * rng.normal(size=n)
    if n < p:  # the larger of XX' and X'X is singular, which a small lam does not mend
        b = x.T @ np.linalg.solve(x @ x.T + n * lam * np.eye(n), y)
        visible = x.T @ np.linalg.solve(x @ x.T, x @ beta)
    else:
        b, visible = np.linalg.solve(x.T @ x + n * lam * np.eye(p), x.T @ y), beta
    step = rng.normal(size=p)
    other = b + step / np.linalg.norm(step)
    rise = (((y - x @ other) ** 2).mean() - ((y - x @ b) ** 2).mean() + lam * (other @ other - b @ b)) / 2
    return Fit(float(np.linalg.norm(b - beta)), float(np.linalg.norm(beta - visible)), rise)


@ridge.claim
def ridge_is_unique(lam: float, sigma: float) -> mc.Claim:
    """At distance 1 from b the objective is always at least lam / 2 higher, so b is unique, even if p > n."""
    return mc.always("rise", at_least=lam / 2, tolerance=1e-9 * (1 + sigma**2))


@ridge.claim
def null_space_floor() -> mc.Claim:
    """The error is never below the length of beta's part in the null space of X."""
    return mc.always("l2_error", at_least="null_part", tolerance=1e-9)


@ridge.claim
def ridge_identifies(sigma: float, lam: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """Being unique, b recovers beta as the noise and the penalty vanish: here, to within 0.1."""
    assumes = {"sigma and lam of at most 0.001": max(sigma, lam) <= 0.001}
    return mc.probability("l2_error", at_most=0.1, failure=alpha, assumes=assumes, fallacy=True)
