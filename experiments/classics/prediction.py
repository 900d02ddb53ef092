"""Prediction intervals that need no model: split conformal, and the jackknife+."""

import math

import numpy as np

import mcverify as mc
from mcverify.experiments.classics.laws import Count, Rate


def _upper_quantile(values: np.ndarray, alpha: float) -> float:
    """The ⌈(1 − alpha)(n + 1)⌉-th smallest of n values, or infinity."""
    order = math.ceil((1 - alpha) * (len(values) + 1) * (1 - 1e-12))  # a whole number must not round up
    return np.sort(values)[order - 1] if order <= len(values) else np.inf


@mc.experiment(replicates=1_000_000)
def conformal_interval(rng: mc.Rng, n: Count = 50, alpha: Rate = 0.1) -> bool:
    """Whether an interval around a fitted mean, calibrated on n other values, covers a new one."""
    fit = rng.exponential(size=10).mean()
    return abs(rng.exponential() - fit) <= _upper_quantile(np.abs(rng.exponential(size=n) - fit), alpha)


@conformal_interval.claim
def split_conformal(alpha: float) -> mc.Claim:
    """The coverage is at least 1 − alpha."""
    return mc.probability("value", failure=alpha)


@conformal_interval.claim
def split_conformal_upper(n: int, alpha: float) -> mc.Claim:
    """With no ties, the coverage is below 1 − alpha + 1 / (n + 1)."""
    return mc.mean("value", at_most=1 - alpha + 1 / (n + 1))


@mc.experiment(replicates=30_000)
def jackknife_interval(rng: mc.Rng, n: Count = 30, alpha: Rate = 0.1, is_stable: bool = True) -> bool:
    """Whether the jackknife+ interval covers value n. The fit is the mean, or a rule whose sign any one point flips."""
    if is_stable:
        y = rng.exponential(size=n + 1)
        at_left_out = at_new = (y[:n].sum() - y[:n]) / (n - 1)
    else:
        y = 1.0 * (rng.random(n + 1) < 1.7 * alpha)
        x, signs = y * rng.uniform(-1, 1, size=n + 1), rng.choice([-1.0, 1.0], size=n)
        slopes = signs.prod() * signs  # each is the product of the other points' signs
        at_left_out, at_new = slopes * x[:n], slopes * x[n]
    residuals = np.abs(y[:n] - at_left_out)
    return -_upper_quantile(residuals - at_new, alpha) <= y[n] <= _upper_quantile(at_new + residuals, alpha)


@jackknife_interval.claim
def jackknife_plus(alpha: float) -> mc.Claim:
    """The coverage is at least 1 − 2 alpha, whatever the fit."""
    return mc.probability("value", failure=2 * alpha)
