"""The winner's error is large only if some coordinate's is."""

import math

import numpy as np

from mcverify.experiments.unions import FARTHEST_NORMAL, Sample, count_beyond, normal_beyond, normals_beyond


class LargeErrors:
    """The events |Z_j − theta_j| > threshold."""

    largest = FARTHEST_NORMAL

    def __init__(self, theta: np.ndarray, rho: float, is_absolute: bool) -> None:
        self.theta, self.rho, self.is_absolute, self.size = theta, rho, is_absolute, theta.size

    def ceiling(self, threshold: float) -> float:
        return self.size * normal_beyond(threshold)

    def sample(self, rng: np.random.Generator, threshold: float, count: int) -> Sample:
        rows, chosen = np.arange(count), rng.integers(self.size, size=count)
        large = normals_beyond(rng, threshold, count)
        noise = rng.normal(scale=math.sqrt(1 - self.rho), size=(count, self.size))
        if self.rho:
            # The common factor, given the large coordinate.
            common = rng.normal(self.rho * large, math.sqrt(self.rho * (1 - self.rho)))
            noise += common[:, None]
        noise[rows, chosen] = large
        z, errors = self.theta + noise, np.abs(noise)
        winners = (np.abs(z) if self.is_absolute else z).argmax(axis=1)
        return Sample(
            errors[rows, winners], count_beyond(errors, threshold), lambda at: {"theta": self.theta, "z": z[at]}
        )
