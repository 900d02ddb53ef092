"""Each function with batch=True, and the same code on NumPy's generator at the size of batch that suits that best."""

import time

import numpy as np
import pytest
from scipy import special, stats

import mcverify as mc
from mcverify.kernels.random.batched import Each


class NumPyBatch:
    """NumPy's generator, with an axis of replicates. Marked arguments must have as many axes as the draws."""

    def __init__(self, generator, replicates):
        self.generator, self.replicates = generator, replicates

    def __getattr__(self, name):
        def draw(*arguments, size=(), **keywords):
            plain = [argument.values if isinstance(argument, Each) else argument for argument in arguments]
            shape = (self.replicates, *((size,) if isinstance(size, int) else size))
            return getattr(self.generator, name)(*plain, size=shape, **keywords)

        return draw


def normal_maximum(rng, n: int = 200):
    return np.abs(rng.standard_normal(size=n)).max(axis=1)


def uniform_mean(rng, n: int = 200):
    return rng.random(size=n).mean(axis=1)


def exponential_mean(rng, n: int = 100):
    return rng.exponential(2.0, size=n).mean(axis=1)


def gamma_mean(rng, n: int = 100):
    return rng.gamma(2.5, size=n).mean(axis=1)


def student_mean(rng, n: int = 100):
    return rng.standard_t(4, size=n).mean(axis=1)


def poisson_total(rng, n: int = 100):
    return rng.poisson(4.0, size=n).sum(axis=1)


def dice(rng, n: int = 300):
    return rng.integers(1, 7, size=n).sum(axis=1)


def wald_interval(rng, n: int = 40, p: float = 0.2):
    share = rng.binomial(n, p) / n
    return np.abs(share - p) <= 1.96 * np.sqrt(share * (1 - share) / n)


def random_effects(rng, groups: int = 10, n: int = 20):
    effects = rng.normal(size=(groups, 1))
    return rng.normal(mc.each(effects), 2.0, size=(groups, n)).mean(axis=(1, 2))


def logistic_score(rng, n: int = 200):
    x = rng.standard_normal(size=n)
    chance = special.expit(x)
    return ((rng.binomial(1, mc.each(chance), size=n) - chance) * x).sum(axis=1)


def correlated_maximum(rng, d: int = 30):
    return rng.multivariate_normal(np.zeros(d), 0.5 + 0.5 * np.eye(d)).max(axis=1)


def autoregression(rng, steps: int = 500):
    x = np.zeros(rng.replicates)
    for _ in range(steps):
        x = 0.9 * x + rng.standard_normal()
    return x


def scipys_t_test(rng, n: int = 15):
    return stats.ttest_ind(rng.normal(size=n), rng.normal(0.5, size=n), axis=1).pvalue


def kolmogorov(rng, n: int = 100):
    gaps = np.arange(1, n + 1) / n - np.sort(rng.random(size=n), axis=1)
    return np.maximum(gaps.max(axis=1), 1 / n - gaps.min(axis=1))


def least_singular_value(rng, n: int = 100, d: int = 20):
    return np.linalg.svd(rng.standard_normal(size=(n, d)), compute_uv=False)[:, -1]


CASES = [
    normal_maximum, uniform_mean, exponential_mean, gamma_mean, student_mean, poisson_total, dice, wald_interval,
    random_effects, logistic_score, correlated_maximum, autoregression, scipys_t_test, kolmogorov, least_singular_value,
]  # fmt: skip


def best_size(function, generator):
    seconds = {}
    for size in 4 ** np.arange(2, 9):
        for _ in range(2):
            began = time.perf_counter()
            function(NumPyBatch(generator, size))
            seconds[int(size)] = (time.perf_counter() - began) / size
        if seconds[size] * size > 0.1:
            break
    return min(seconds, key=seconds.get)


@pytest.mark.parametrize("side", ["mcverify", "NumPy"])
@pytest.mark.parametrize("function", CASES)
def test_batch(race, function, side):
    experiment, generator = mc.experiment(function, batch=True), np.random.default_rng(1)
    size = best_size(function, generator) if side == "NumPy" else None

    def run(count):
        if side == "mcverify":
            return mc.run(experiment, replicates=count, threads=1)
        sizes = [min(size, count - start) for start in range(0, count, size)]
        return np.concatenate([function(NumPyBatch(generator, part)) for part in sizes]).mean()

    race(f"batch, {function.__name__.replace('_', ' ')}", side, run)
