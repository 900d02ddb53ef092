"""What a simulation tells the union estimator about one outcome."""

from collections.abc import Callable
from typing import Protocol

import numpy as np


class UnionSample(Protocol):
    """Samples that are each drawn given one event, which is chosen in proportion to its probability."""

    @property
    def values(self) -> np.ndarray:
        """The outcome in each."""

    @property
    def events(self) -> np.ndarray:
        """How many of the events occurred in each."""

    @property
    def data(self) -> Callable[[int], dict[str, np.ndarray]]:
        """Gives the arrays behind one of them."""


class Union(Protocol):
    """For each threshold, events of known probability, one of which occurs whenever the outcome is above it."""

    size: int  # about how many numbers one sample takes
    largest: float  # a threshold that is as good as never passed

    def ceiling(self, threshold: float) -> float:
        """The sum of the events' probabilities."""

    def sample(self, rng: np.random.Generator, threshold: float, count: int) -> UnionSample: ...
