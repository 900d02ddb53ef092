"""With Gaussian noise, ‖X'e/n‖∞ is large only if the noise lies in one of 2p half-spaces."""

import math
from collections.abc import Callable

import numpy as np

from mcverify.experiments.unions import FARTHEST_NORMAL, Sample, count_beyond, normal_beyond, normals_beyond


class LargeCorrelations:
    """The events |x_j'e/n| > threshold. Each column has norm √n, or is 0."""

    def __init__(self, x: np.ndarray, sigma: float, data: Callable[[np.ndarray], dict[str, np.ndarray]]) -> None:
        """`data` gives the arrays that go with one noise vector."""
        n, p = x.shape
        self.x, self.sigma, self.data, self.columns = x, sigma, data, np.flatnonzero(x.any(axis=0))
        self.sd = sigma / math.sqrt(n)
        self.size, self.largest = n + p + n * p // 100, FARTHEST_NORMAL * self.sd

    def ceiling(self, threshold: float) -> float:
        return self.columns.size * normal_beyond(threshold / self.sd)

    def sample(self, rng: np.random.Generator, threshold: float, count: int) -> Sample:
        n = len(self.x)
        directions = self.x[:, rng.choice(self.columns, count)].T / math.sqrt(n)
        noise = rng.standard_normal((count, n))
        along = np.einsum("ij,ij->i", noise, directions)
        noise += (normals_beyond(rng, threshold / self.sd, count) - along)[:, None] * directions
        noise *= self.sigma
        levels = np.abs(noise @ self.x) / n
        return Sample(levels.max(axis=1), count_beyond(levels, threshold), lambda at: self.data(noise[at]))
