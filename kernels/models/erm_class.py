"""Exact ERM and exact suprema over thresholds, intervals and stumps.

Along one coordinate, let W(t) be the number of 1s less the number of 0s to the left of t, and G(t) its
mean over n. Labelling that stretch 0 instead of 1 adds W/n to the empirical risk and G to the true one.
W steps at the points and G is linear between them but for a kink at the cut, so every extreme of
W/n − G lies just before a point, just after one, at the cut, or at an end.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, wide
from mcverify.kernels.numerics.elementary import as_bits, as_float, fma
from mcverify.kernels.numerics.linear import sum_of_magnitudes
from mcverify.kernels.numerics.scratch import VECTOR, aligned_rows
from mcverify.kernels.random.draws import EXPONENTIAL, UNIFORM, fill
from mcverify.kernels.random.streams import exponential, uniform, words
from mcverify.kernels.reduce.sketch import rank_of, value_at

RULES = ("threshold", "interval", "stump", "memoriser")
THRESHOLD, INTERVAL, STUMP, MEMORISER = range(4)
ROWS = (
    "deviation", "excess_risk", "optimism", "winner", "chosen_deviation", "decomposition_bound", "train_error", "risk",
)  # fmt: skip
DEVIATION, EXCESS_RISK, OPTIMISM, WINNER, CHOSEN_DEVIATION, DECOMPOSITION_BOUND, TRAIN_ERROR, RISK = range(8)

_TIES = 1  # a substream; coordinate j takes 2j for its spacings and 2j + 1 for its order
_SPARE_BITS = 4096  # the values of the 12 bits that an exponential leaves unused
_PADDING = 8


class Model(NamedTuple):
    rules: int
    n: int
    d: int
    cut: float
    flip: float


class Drift(NamedTuple):
    """G(t) = slope · (|t − kink| − kink)."""

    slope: float
    kink: float


class Room(NamedTuple):
    spacings: Array
    keeps: Array
    points: Array
    walk: Array
    labels: Array  # for stumps
    tops: Array  # these two for intervals, in memory that the labels share
    bottoms: Array


class Fit(NamedTuple):
    errors: float
    risk: float
    threshold: float
    deviation: float


@inline
def drift_at(drift: Drift, t: float) -> float:
    return drift.slope * (abs(t - drift.kink) - drift.kink)


@inline
def share_of_ones(cut: float, flip: float) -> float:
    return flip + (1.0 - 2.0 * flip) * (1.0 - cut)


@wide
def _draw_spacings(key: Word, replicate: int, flip: float, spacings: Array, keeps: Array) -> None:
    """Each word gives a spacing and the first 12 bits of its flip. The spacing is NaN if they cannot tell."""
    edge = int64(flip * _SPARE_BITS)
    for pair in range(spacings.size // 2):
        even, odd = words(key, replicate, 0, pair)
        spacings[2 * pair], spacings[2 * pair + 1] = as_float(even), as_float(odd)
    for i in range(spacings.size):
        word = as_bits(spacings[i])
        spare = int64(word & np.uint64(_SPARE_BITS - 1))
        spacings[i], keeps[i] = (np.nan if spare == edge else exponential(word)), (1 if spare > edge else -1)


@routine
def _break_tie(key: Word, replicate: int, flip: float, k: int) -> tuple[float, int]:
    is_flipped = uniform(words(key, replicate, _TIES, k)[0]) < flip * _SPARE_BITS % 1.0
    return exponential(words(key, replicate, 0, k // 2)[k % 2]), (-1 if is_flipped else 1)


@routine
def _break_ties(key: Word, replicate: int, flip: float, spacings: Array, keeps: Array) -> None:
    for start in range(0, spacings.size, VECTOR):
        k, stop = start, min(start + VECTOR, spacings.size)
        while k < stop and math.isnan(sum_of_magnitudes(spacings[k:stop])):
            while not math.isnan(spacings[k]):
                k += 1
            spacings[k], keeps[k] = _break_tie(key, replicate, flip, k)


@inline
def first_coordinate(key: Word, replicate: int, model: Model, room: Room) -> int:
    """Sorted points in points[1 : n + 1], between 0 and 1, and in walk[k] the value of W after the k-th.

    Returns the number of points below the cut.
    """
    n, points, walk = model.n, room.points[1:], room.walk[1:]
    _draw_spacings(key, replicate, model.flip, room.spacings, room.keeps)
    spacings, keeps = room.spacings[: n + 1], room.keeps
    total = sum_of_magnitudes(spacings)
    if math.isnan(total):
        _break_ties(key, replicate, model.flip, spacings, keeps)
        total = sum_of_magnitudes(spacings)
    scale, cut, position, height, below = 1.0 / total, model.cut * total, 0.0, 0, n
    for k in range(n):
        if position + spacings[k] >= cut:
            below = k
            break
        position, height = position + spacings[k], height - keeps[k]
        points[k], walk[k] = position * scale, height
    for k in range(np.uint64(below), np.uint64(n)):
        position, height = position + spacings[k], height + keeps[k]
        points[k], walk[k] = position * scale, height
    return below


@inline
def other_coordinate(key: Word, replicate: int, coordinate: int, model: Model, room: Room) -> None:
    """As `first_coordinate`, for one that the labels ignore: they come in random order. Shuffles them."""
    n, points, walk, labels = model.n, room.points[1:], room.walk[1:], room.labels
    fill(UNIFORM, key, replicate, 2 * coordinate + 1, points[:n])
    for i in range(1, n):
        j = np.uint64(min(int64(points[i] * (i + 1)), i))
        labels[i], labels[j] = labels[j], labels[i]
    fill(EXPONENTIAL, key, replicate, 2 * coordinate, points[: n + 1])
    scale, position, height = 1.0 / sum_of_magnitudes(points[: n + 1]), 0.0, 0
    for k in range(n):
        position, height = position + points[k], height + (1 if labels[k] > 0 else -1)
        points[k], walk[k] = position * scale, height
    points[n] = 1.0


@inline
def _middle(points: Array, gap: int) -> float:
    return 0.5 * (points[gap] + points[gap + 1])


@inline
def _padded(walk: Array, n: int) -> int:
    """The number of gaps, made up to whole vectors by empty ones at the end."""
    tail, last = walk[n:], walk[n]
    for k in range(_PADDING):
        tail[k] = last
    return (n + _PADDING) // _PADDING * _PADDING


@inline
def _fit_threshold(room: Room, n: int, drift: Drift, kink_gap: int, both_ways: bool) -> Fit:
    """The rule 1{x ≥ t}, or, if allowed and better, 1{x < t}."""
    points, walk, slope, kink = room.points, room.walk, n * drift.slope, drift.kink
    highest = lowest = rank_of(walk[kink_gap] + 0.0)
    least = most = 0  # each packs a height above its gap, so that one integer minimum finds the leftmost
    ends = points[1:]
    for k in range(_padded(walk, n)):
        at_start = rank_of(fma(-slope, abs(points[k] - kink), float(walk[k])))
        at_end = rank_of(fma(-slope, abs(ends[k] - kink), float(walk[k])))
        highest, lowest = max(highest, at_start, at_end), min(lowest, at_start, at_end)
        least, most = min(least, (walk[k] << 32) + k), min(most, (-walk[k] << 32) + k)
    zeros, all_ones_risk = 0.5 * (n - walk[n]), 0.5 * (1.0 - drift_at(drift, 1.0))
    offset = zeros - n * all_ones_risk + slope * kink
    deviation = max(abs(offset + value_at(highest)), abs(offset + value_at(lowest))) / n
    errors, reversed_errors = zeros + (least >> 32), n - zeros + (most >> 32)
    if both_ways and reversed_errors < errors:
        t = _middle(points, most & 0xFFFFFFFF)
        return Fit(reversed_errors, 1.0 - all_ones_risk - drift_at(drift, t), t, deviation)
    t = _middle(points, least & 0xFFFFFFFF)
    return Fit(errors, all_ones_risk + drift_at(drift, t), t, deviation)


@inline
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@inline
def _smaller(a: float, b: float) -> float:
    return a if a < b else b


@inline
def _within_gaps(room: Room, n: int, drift: Drift, kink_gap: int) -> tuple[float, float]:
    """Note the extremes of W − nG in each gap. Returns its greatest rise and fall within one."""
    points, ends, walk, tops, bottoms = room.points, room.points[1:], room.walk, room.tops, room.bottoms
    most = least = rank_of(0.0)
    for k in range(_padded(walk, n)):
        first, last = walk[k] - n * drift_at(drift, points[k]), walk[k] - n * drift_at(drift, ends[k])
        tops[k], bottoms[k] = _larger(first, last), _smaller(first, last)
        most, least = max(most, rank_of(last - first)), min(least, rank_of(last - first))
    first, middle, last = (
        walk[kink_gap] - n * drift_at(drift, points[kink_gap]),
        walk[kink_gap] - n * drift_at(drift, drift.kink),
        walk[kink_gap] - n * drift_at(drift, ends[kink_gap]),
    )
    tops[kink_gap], bottoms[kink_gap] = max(tops[kink_gap], middle), min(bottoms[kink_gap], middle)
    return max(value_at(most), middle - first, last - middle), max(-value_at(least), first - middle, middle - last)


@inline
def _fit_interval(room: Room, n: int, drift: Drift, kink_gap: int) -> Fit:
    """The rule 1{a ≤ x < b}: a maximum subarray."""
    points, walk, tops, bottoms = room.points, room.walk, room.tops, room.bottoms
    rise, fall = _within_gaps(room, n, drift, kink_gap)
    low, high, trough, best = 0.0, 0.0, 0, 0
    for k in range(n + 1):
        rise, fall = _larger(tops[k] - low, rise), _larger(high - bottoms[k], fall)
        low, high, trough = _smaller(bottoms[k], low), _larger(tops[k], high), min(trough, walk[k])
        best = min(best, ((trough - walk[k]) << 32) + k)
    right, left = best & 0xFFFFFFFF, 0
    for k in range(right + 1):
        left = min(left, (walk[k] << 32) + k)
    ones, all_zeros_risk = 0.5 * (n + walk[n]), 0.5 * (1.0 + drift_at(drift, 1.0))
    offset = ones - n * all_zeros_risk
    a, b = _middle(points, left & 0xFFFFFFFF), _middle(points, right)
    risk = all_zeros_risk - drift_at(drift, b) + drift_at(drift, a)
    return Fit(ones + (best >> 32), risk, a, max(abs(offset - rise), abs(offset + fall)) / n)


@inline
def signed_labels(walk: Array, labels: Array) -> None:
    """±(k + 1) for the k-th point: the label, and which point it is after a shuffle."""
    for k in range(labels.size):
        labels[k] = (walk[k + 1] - walk[k]) * (k + 1)


@inline
def _fit(key: Word, replicate: int, model: Model, room: Room) -> Fit:
    n, drift, walk = model.n, Drift(1.0 - 2.0 * model.flip, model.cut), room.walk
    below = first_coordinate(key, replicate, model, room)
    ones = share_of_ones(model.cut, model.flip)
    if model.rules == MEMORISER:  # a finite set has no mass, and may hold all the 1s or all the 0s
        return Fit(0.0, ones, 0.5 * (n + walk[n]), max(ones, 1.0 - ones))
    if model.rules == INTERVAL:
        return _fit_interval(room, n, drift, below)
    best = _fit_threshold(room, n, drift, below, model.rules == STUMP)
    if model.rules == STUMP:
        signed_labels(walk, room.labels)
        deviation = best.deviation
        for coordinate in range(1, model.d):
            other_coordinate(key, replicate, coordinate, model, room)
            fit = _fit_threshold(room, n, Drift(2.0 * ones - 1.0, 0.0), 0, True)
            best, deviation = (fit if fit.errors < best.errors else best), max(deviation, fit.deviation)
        best = Fit(best.errors, best.risk, best.threshold, deviation)
    return best


def new_room(n: int) -> Room:
    """Made by NumPy, which asks for huge pages: a large sample then costs far fewer page faults."""
    drawn = (n + 2 * _PADDING) // (2 * _PADDING) * (2 * _PADDING)  # whole vectors of pairs
    rows = aligned_rows.py_func(6, n + 2 + 2 * _PADDING)  # type: ignore[attr-defined]
    whole = rows.view(np.int64)
    room = Room(rows[0, :drawn], whole[1], rows[2], whole[3], whole[4, :n], rows[4], rows[5])
    room.points[0], room.points[n + 1 :], room.walk[0] = 0.0, 1.0, 0
    return room


@routine
def draw_one(key: Word, replicate: int, model: Model, room: Room) -> None:
    first_coordinate(key, replicate, model, room)


@routine
def _simulate(key: Word, first: int, count: int, model: Model, room: Room, out: Array) -> None:
    best_risk = share_of_ones(model.cut, model.flip) if model.rules == MEMORISER else model.flip
    for i in range(count):
        fit = _fit(key, first + i, model, room)
        train_error = fit.errors / model.n
        out[DEVIATION, i], out[DECOMPOSITION_BOUND, i] = fit.deviation, 2.0 * fit.deviation
        out[EXCESS_RISK, i], out[WINNER, i] = max(fit.risk - best_risk, 0.0), fit.threshold
        out[OPTIMISM, i], out[CHOSEN_DEVIATION, i] = fit.risk - train_error, abs(fit.risk - train_error)
        out[TRAIN_ERROR, i], out[RISK, i] = train_error, fit.risk


@kernel
def simulate(key: Word, first: int, count: int, model: Model, room: Room, out: Array) -> None:
    _simulate(key, first, count, model, room, out)  # which counts no references


@kernel
def sample(key: Word, replicate: int, model: Model, room: Room) -> tuple[Array, Array]:
    """One replicate's x, of shape (n, d), and y."""
    points, labels = room.points, room.labels
    x, y = np.empty((model.n, model.d)), np.empty(model.n)
    draw_one(key, replicate, model, room)
    signed_labels(room.walk, labels)
    for coordinate in range(model.d):
        if coordinate:
            other_coordinate(key, replicate, coordinate, model, room)
        for k in range(model.n):
            x[abs(labels[k]) - 1, coordinate], y[abs(labels[k]) - 1] = points[k + 1], labels[k] > 0
    return x, y
