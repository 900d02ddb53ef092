"""M histogram classifiers, fitted on the sample that scores them or on another."""

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel
from mcverify.kernels.models.erm_class import Drift, Model, Room, draw_one, drift_at, share_of_ones

ROWS = ("deviation", "excess_risk", "optimism", "winner")
DEVIATION, EXCESS_RISK, OPTIMISM, WINNER = range(4)
_SEARCH_COST = 64  # of one edge by bisection, in points passed


@inline
def _bin_of(point: float, bins: int) -> int:
    return min(int64(point * bins), bins - 1)


@inline
def _points_up_to(edge: int, bins: int, points: Array, n: int) -> int:
    found, size = 0, n + 1
    while size > 1:
        half = size // 2
        found, size = found + half * (_bin_of(points[np.uint64(found + half)], bins) <= edge), size - half
    return found


@inline
def _heights_at_edges(points: Array, walk: Array, n: int, bins: int, heights: Array) -> None:
    """The 1s less the 0s to the left of each bin's right edge. Points are sorted, so the last write stands."""
    if _SEARCH_COST * bins < n:
        for edge in range(bins):
            heights[edge] = walk[_points_up_to(edge, bins, points, n)]
        return
    for edge in range(bins):
        heights[edge] = n + 1
    for k in range(1, n + 1):
        heights[np.uint64(_bin_of(points[k], bins))] = walk[k]
    previous = 0
    for edge in range(bins):
        previous = heights[edge] = previous if heights[edge] > n else heights[edge]


@kernel
def simulate(
    key: Word,
    training_key: Word,
    first: int,
    count: int,
    model: Model,
    rules: int,
    rooms: tuple[Room, Room],
    out: Array,
) -> None:
    """Rule j has j + 1 equal bins, and says 1 where most of a bin's training labels are 1."""
    n, drift = model.n, Drift(1.0 - 2.0 * model.flip, model.cut)
    room, training = rooms
    scores = np.empty(rules, np.int64)
    votes = scores if training_key == key else np.empty(rules, np.int64)
    for i in range(count):
        draw_one(key, first + i, model, room)
        draw_one(training_key, first + i, model, training)
        deviation, best_risk, least, chosen_risk = 0.0, np.inf, np.inf, 0.0
        for bins in range(1, rules + 1):
            _heights_at_edges(room.points, room.walk, n, bins, scores)
            if training_key != key:
                _heights_at_edges(training.points, training.walk, n, bins, votes)
            errors, risk = (n + room.walk[n]) // 2, share_of_ones(model.cut, model.flip)
            last_vote, last_score, last_drift, width = 0, 0, 0.0, 1.0 / bins
            for edge in range(bins):
                says_one, here = votes[edge] > last_vote, drift_at(drift, (edge + 1) * width)
                errors, risk = (errors - says_one * (scores[edge] - last_score), risk - says_one * (here - last_drift))
                last_vote, last_score, last_drift = votes[edge], scores[edge], here
            deviation, best_risk = max(deviation, abs(errors / n - risk)), min(best_risk, risk)
            if errors < least:
                least, chosen_risk, out[WINNER, i] = errors, risk, bins - 1
        out[DEVIATION, i], out[EXCESS_RISK, i] = deviation, chosen_risk - best_risk
        out[OPTIMISM, i] = chosen_risk - least / n
