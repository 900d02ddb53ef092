"""The singular values of a Gaussian matrix, and Bernstein's inequality for matrices."""

import math

import numpy as np

import mcverify as mc
from mcverify.experiments.classics.laws import JUST_BELOW, Count


@mc.experiment(replicates=2000)
def gaussian_matrix(rng: mc.Rng, rows: Count = 40, columns: Count = 10) -> float:
    """How far the singular values of a tall matrix of standard normals stray from √rows."""
    singular_values = np.linalg.svd(rng.normal(size=(rows, columns)), compute_uv=False)
    return np.abs(singular_values - math.sqrt(rows)).max()


@gaussian_matrix.claim
def singular_values(rows: int, columns: int, alpha: mc.Level = 0.05) -> mc.Claim:
    """Every singular value is within √columns + t of √rows, but for a probability of 2 exp(−t² / 2)."""
    bound = math.sqrt(columns) + math.sqrt(2 * math.log(2 / alpha))
    return mc.probability("value", at_most=bound, failure=alpha, assumes={"rows ≥ columns": rows >= columns})


def _directions(n: int, d: int, overlap: float) -> np.ndarray:
    """n unit vectors: the d axes in turn, each tilted towards their sum."""
    vectors = np.eye(d)[np.arange(n) % d] + overlap
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@mc.experiment(replicates=50_000)
def matrix_sum(rng: mc.Rng, n: Count = 200, d: Count = 8, overlap: float = 0.3) -> float:
    """The largest eigenvalue of a sum S of n fixed projections with random signs. With no overlap they are diagonal."""
    vectors = _directions(n, d, overlap)
    signs = rng.choice([-1.0, 1.0], size=n)
    return np.linalg.eigvalsh((vectors.T * signs) @ vectors)[-1]


@matrix_sum.claim
def matrix_bernstein(n: int, d: int, overlap: float, alpha: mc.Level = 0.05) -> mc.Claim:
    """P(λ_max(S) ≥ t) ≤ d exp(−t² / 2(σ² + t / 3)), where σ² is the norm of the sum of the terms' squares."""
    variance, x = np.linalg.norm(_directions(n, d, overlap), 2) ** 2, math.log(d / alpha)
    return mc.probability("value", at_most=JUST_BELOW * (x / 3 + math.sqrt(x**2 / 9 + 2 * variance * x)), failure=alpha)
