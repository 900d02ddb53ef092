"""Three estimates of a treatment's log odds ratio in a small trial, where rare events can separate the data.

mcverify run examples/small_trial.py:small_trial --set n=60,200 --set risk=0.1,0.3 --set effect=0,0.7
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

import mcverify as mc


class Trial(NamedTuple):
    treated: np.ndarray
    severity: np.ndarray
    event: np.ndarray


@mc.comparison(truth="effect", reference="logistic")
def small_trial(rng: mc.Rng, n: int = 60, risk: float = 0.1, effect: float = 0.7) -> Trial:
    """Half of n patients are treated. `risk` is that of an untreated patient of average severity."""
    treated = np.arange(n) % 2
    severity = rng.normal(size=n)
    event = rng.random(n) < expit(logit(risk) + effect * treated + severity)
    return Trial(treated, severity, event)


@small_trial.method
def unadjusted(data: Trial) -> mc.Estimate:
    """From the 2 × 2 table, with a half added to each count."""
    counts = np.bincount(2 * data.treated + data.event, minlength=4) + 0.5
    log_odds_ratio = np.log(counts[0] * counts[3] / (counts[1] * counts[2]))
    return mc.Estimate(log_odds_ratio, se=np.sqrt(np.sum(1 / counts)))


def fit(data: Trial, penalty: float) -> mc.Estimate:
    """Logistic regression by Fisher scoring. `penalty` multiplies the log determinant of the information."""
    x = np.column_stack((np.ones(len(data.event)), data.treated, data.severity))
    beta = np.zeros(3)
    for _ in range(200):
        p = expit(x @ beta)
        weights = p * (1 - p)
        covariance = np.linalg.inv((x.T * weights) @ x)
        leverages = weights * np.sum((x @ covariance) * x, axis=1)
        step = covariance @ (x.T @ (data.event - p + penalty * leverages * (1 - 2 * p)))
        if np.max(np.abs(step)) < 1e-7:
            return mc.Estimate(beta[1], se=np.sqrt(covariance[1, 1]))
        beta += step / (1 + penalty * np.max(leverages))
        if np.max(np.abs(beta)) > 15:
            raise ValueError("the data are separated")
    raise ValueError("the fit did not converge")


@small_trial.method
def logistic(data: Trial) -> mc.Estimate:
    """Maximum likelihood, adjusted for severity."""
    return fit(data, penalty=0.0)


@small_trial.method
def firth(data: Trial) -> mc.Estimate:
    """The same model with Firth's penalty, which keeps the estimates finite."""
    return fit(data, penalty=0.5)
