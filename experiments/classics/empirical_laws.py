"""How far an empirical law lies from the true one, or from another."""

import math

import numpy as np

import mcverify as mc
from mcverify.experiments.classics.laws import JUST_BELOW, Count


@mc.experiment(replicates=500_000)
def one_sample(rng: mc.Rng, n: Count = 10) -> float:
    """Kolmogorov's distance D between the empirical distribution function of n uniforms and the true one."""
    above = np.arange(1, n + 1) / n - np.sort(rng.random(n))
    return max(above.max(), 1 / n - above.min())


@one_sample.claim
def dkw_massart(n: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(√n D > t) ≤ 2 exp(−2t²)."""
    return mc.probability("value", at_most=math.sqrt(math.log(2 / alpha) / (2 * n)), failure=alpha)


@mc.experiment(replicates=500_000)
def two_samples(rng: mc.Rng, n: Count = 10) -> float:
    """The distance D between the empirical distribution functions of two samples of n from one continuous law."""
    steps = rng.permutation(np.repeat([1, -1], n))  # which sample each value is from, in order of size
    return np.abs(np.cumsum(steps)).max() / n


@two_samples.claim
def two_sample_dkw(n: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(√(n / 2) D ≥ t) ≤ 2 exp(−2t²), with the constant 2 of the bound for one sample."""
    return mc.probability("value", at_most=JUST_BELOW * math.sqrt(math.log(2 / alpha) / n), failure=alpha, fallacy=True)


@mc.experiment(replicates=200_000)
def frequencies(rng: mc.Rng, n: Count = 500, k: Count = 20) -> float:
    """The ℓ₁ distance between the frequencies of n draws from k equally likely categories and their probabilities."""
    return np.abs(rng.multinomial(n, np.full(k, 1 / k)) / n - 1 / k).sum()


@frequencies.claim
def bretagnolle_huber_carol(n: int, k: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """The distance exceeds √(2 log(2^k / alpha) / n) with probability at most alpha."""
    return mc.probability("value", at_most=math.sqrt(2 * (k * math.log(2) - math.log(alpha)) / n), failure=alpha)


@frequencies.claim
def dimension_free_l1(n: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """The distance exceeds √(2 log(1 / alpha) / n) with probability at most alpha, whatever k is."""
    return mc.probability("value", at_most=math.sqrt(-2 * math.log(alpha) / n), failure=alpha, fallacy=True)
