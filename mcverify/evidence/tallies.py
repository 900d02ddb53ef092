"""What has been counted for a probe, and how two counts become one."""

import inspect
import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.reduce import counting, moments, sketch
from mcverify.util import spans
from mcverify.util.spans import Spans

_merge_event = inspect.unwrap(counting.merge_event)  # in Python: a call to machine code takes longer than the work


class SeriesTally(NamedTuple):
    covered: Spans
    failed: int
    low: float
    high: float
    nodes: np.ndarray
    values: np.ndarray
    counts: np.ndarray

    def merge(self, other: "SeriesTally") -> "SeriesTally":
        values, counts = self.values, self.counts
        if other.counts.size:
            values, counts = sketch.merge_sketches(values, counts, other.values, other.counts)
        covered, nodes = spans.union(self.covered, other.covered), moments.merge_nodes(self.nodes, other.nodes)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return SeriesTally(covered, self.failed + other.failed, low, high, nodes, values, counts)

    def size(self) -> int:
        """The replicates that have a value."""
        return int(moments.total(self.nodes)[0])

    def moments(self) -> tuple[int, float, float]:
        """The count, the mean and the sum of squared deviations."""
        count, mean, squares = moments.total(self.nodes)
        if self.low == -math.inf or self.high == math.inf:
            return int(count), self.low + self.high, math.nan
        return int(count), mean, squares

    def is_flag(self) -> bool:
        """Whether every value is 0 or 1. Those two then leave no other variance than p(1 − p)."""
        if self.low > self.high:
            return True
        if self.low not in (0.0, 1.0) or self.high not in (0.0, 1.0):
            return False
        count, mean, squares = self.moments()
        return abs(squares - count * mean * (1 - mean)) <= 1e-9 * count

    def order_statistics(self, *orders: int) -> list[float]:
        return sketch.order_statistics(self.values, self.counts, np.array(orders)).tolist()


class EventTally(NamedTuple):
    covered: Spans
    failed: int
    met: int  # replicates that met the premise, failed ones among them
    strict: int  # within the bound's strict end
    lenient: int
    margin: int  # the rank of the worst replicate's distance past the bound
    witness: int

    def merge(self, other: "EventTally") -> "EventTally":
        state = list(self[1:])
        _merge_event(state, other[1:])
        return EventTally(spans.union(self.covered, other.covered), *state)


Tally = SeriesTally | EventTally
NO_SERIES = SeriesTally((), 0, math.inf, -math.inf, np.empty((0, 5)), np.empty(0), np.empty(0, np.int64))
NO_EVENTS = EventTally((), *counting.EMPTY_EVENT.tolist())


def merged(left: Tally, right: Tally) -> Tally:
    """The tally of two disjoint sets of replicates."""
    if isinstance(left, SeriesTally) and isinstance(right, SeriesTally):
        return left.merge(right)
    assert isinstance(left, EventTally) and isinstance(right, EventTally)
    return left.merge(right)


def order_at(level: float, count: int) -> int:
    """The position of the least value that has this share of the sample at or below it."""
    return min(count, max(1, math.ceil(level * count * (1 - 1e-15))))
