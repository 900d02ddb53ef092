"""A user's file, with one small model for each feature."""

from typing import Annotated, NamedTuple

import numpy as np
from scipy import stats

import mcverify as mc


class Fit(NamedTuple):
    error: float
    size: Annotated[float, mc.Outcome(range=(0, np.inf))]


@mc.experiment
def trimmed(rng, n: int = 45, df: float = 5.0) -> Fit:
    x = np.sort(rng.standard_t(df, size=n))
    return Fit(x[n // 10 : n - n // 10].mean(), np.abs(x).mean())


@trimmed.claim
def within(n: int, alpha: float = 0.05):
    return mc.probability("abs(error)", at_most=np.sqrt(4 * np.log(2 / alpha) / n), failure=alpha)


@trimmed.claim
def spread(n: int):
    return mc.variance("error", at_most=2 / n)


@trimmed.claim
def relative():
    return mc.ratio("error ** 2", "size", at_most=0.1)


@mc.experiment(compile=False)
def in_python(rng, n: int = 45) -> float:
    return stats.trim_mean(rng.standard_t(5, size=n), 0.1)


@mc.experiment(batch=True)
def in_batches(rng, n: int = 45) -> float:
    return np.sort(rng.standard_t(5, size=n), axis=1)[:, n // 10 : n - n // 10].mean(axis=1)


@mc.experiment
def rejected(rng, n: int = 45) -> float:
    x = rng.exponential(size=n)
    if x.max() > 6:
        raise ValueError("an outlier")
    return x.mean()


@mc.experiment
def running_mean(rng, steps: int = 300) -> np.ndarray:
    return np.cumsum(rng.uniform(-1, 1, size=steps)) / np.arange(1, steps + 1)


@running_mean.claim
def hoeffding(steps: int):
    return mc.probability("value", at_most=np.sqrt(2 * np.log(20) / np.arange(1, steps + 1)), failure=0.05)


@mc.experiment
def uniform_sum(rng, n: int = 30) -> float:
    return rng.uniform(-1, 1, size=n).sum() / np.sqrt(n)


@uniform_sum.claim
def far():
    return mc.probability("value", at_most=3.4, failure=1e-9)


@mc.experiment
def plus_four(rng, p: Annotated[float, mc.BernoulliRate(draws="n", slope=1)] = 0.5, n: int = 35) -> float:
    centre = (rng.binomial(n, p) + 2) / (n + 4)
    return abs(centre - p) - 1.96 * np.sqrt(centre * (1 - centre) / (n + 4))


@plus_four.claim
def covers(nominal: float = 0.9):
    return mc.probability("value", at_most=0, level=nominal)


@mc.comparison(truth="centre", reference="average")
def contaminated(rng, n: int = 25, centre: float = 0.0):
    return centre + rng.normal(size=n) * np.where(rng.random(n) < 0.1, 5.0, 1.0)


@contaminated.method
def average(x):
    return mc.Estimate(x.mean(), se=x.std(ddof=1) / np.sqrt(len(x)), df=len(x) - 1)


@contaminated.method
def middle(x):
    ordered = np.sort(x)
    reach = int(len(x) / 2 - np.sqrt(len(x)))
    return mc.Estimate(np.median(x), lower=ordered[reach], upper=ordered[-1 - reach])


@contaminated.method
def huber(x):
    estimate, scale = np.median(x), 1.4826 * np.median(np.abs(x - np.median(x)))
    for _ in range(7):
        step = scale * np.clip((x - estimate) / scale, -1.345, 1.345).mean()
        estimate += step
        if abs(step) < 1e-4:
            return mc.Estimate(estimate, se=1.1 * scale / np.sqrt(len(x)))
    raise RuntimeError("no convergence")
