"""What the unions of events share, from which rare mode estimates some built-in claims."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

MOST_EVENTS = 10**6  # since a sample holds a number for each
FARTHEST_NORMAL = 37.0  # in standard deviations


class Sample(NamedTuple):
    """For each sample, its outcome and the number of events that occurred. `data` gives the arrays behind one."""

    values: np.ndarray
    events: np.ndarray
    data: Callable[[int], dict[str, np.ndarray]]


def normal_beyond(threshold: float) -> float:
    """P(|Z| > threshold)."""
    return 2 * float(ndtr(-threshold))


def normals_beyond(rng: np.random.Generator, threshold: float, count: int) -> np.ndarray:
    """Standard normals, given that their size is above the threshold."""
    return np.asarray(ndtri(rng.random(count) * ndtr(-threshold)) * rng.choice([-1.0, 1.0], count))


def count_beyond(sizes: np.ndarray, threshold: float) -> np.ndarray:
    """In each row. The one that was drawn beyond the threshold counts, even if rounding has put it on it."""
    return np.asarray(np.maximum(np.count_nonzero(sizes > threshold, axis=1), 1))
