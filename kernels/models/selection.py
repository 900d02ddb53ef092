"""Picking the largest of m normal means, and what each interval then needs."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, wide
from mcverify.kernels.numerics import truncated
from mcverify.kernels.numerics.elementary import MAGNITUDE, as_bits, as_float, fma
from mcverify.kernels.numerics.scratch import TILE, aligned_rows, whole_vectors
from mcverify.kernels.random.streams import normal_at, words_across, words_to_normals

# Rows of the output.
ROWS = (
    "error", "winner", "bias", "fixed_error", "fresh_error", "split_error", "conditional_pivot", "hybrid_pivot",
    "conditional_length", "hybrid_length", "naive_length", "bonferroni_length", "sidak_length", "split_length",
)  # fmt: skip
ERROR, WINNER, BIAS, FIXED_ERROR, FRESH_ERROR, SPLIT_ERROR, CONDITIONAL_PIVOT, HYBRID_PIVOT = range(8)
CONDITIONAL_LENGTH, HYBRID_LENGTH, FIRST_FIXED_LENGTH = range(8, 11)
# Substreams. COMMON holds the factor shared by the coordinates of Z, then that of the fresh copy.
OWN, FRESH, COMMON = range(3)
# Rows of the working memory.
_EVEN, _ODD, _SHARED, _TOP, _SECOND, _NOISE, _INDEX = range(7)
WORK_ROWS = 7

TRUNCATED = sum(1 << row for row in (CONDITIONAL_PIVOT, HYBRID_PIVOT, CONDITIONAL_LENGTH, HYBRID_LENGTH))
_NEEDS_INDEX = 1 << WINNER | 1 << FRESH_ERROR | TRUNCATED


class Model(NamedTuple):
    theta: Array  # padded with NaN, which never wins, to an even length
    rho: float
    is_absolute: bool
    share: float
    alpha: float
    hybrid_alpha: float
    hybrid_window: float
    fixed_lengths: tuple[float, ...]


Standing = tuple[float, float, float, float]  # the top score, the second, and the leader's noise and index


@inline
def _enter(standing: Standing, noise: float, theta: float, index: float, mask: Word) -> Standing:
    top, second, leader_noise, leader = standing
    score = as_float(as_bits(theta + noise) & mask)
    wins = score > top
    beaten = top if wins else score
    second = beaten if beaten > second else second
    return (score if wins else top), second, (noise if wins else leader_noise), (index if wins else leader)


@wide
def _enter_pair(model: Model, pair: int, scale: float, is_full: bool, work: Array, lanes: int) -> None:
    even, odd, shared = work[_EVEN], work[_ODD], work[_SHARED]
    top, second, noise, index = work[_TOP], work[_SECOND], work[_NOISE], work[_INDEX]
    mask = MAGNITUDE if model.is_absolute else ~np.uint64(0)
    first_theta, second_theta, at = model.theta[2 * pair], model.theta[2 * pair + 1], 2.0 * pair
    if is_full:
        for lane in range(lanes):
            standing = (top[lane], second[lane], noise[lane], index[lane])
            standing = _enter(standing, fma(scale, even[lane], shared[lane]), first_theta, at, mask)
            standing = _enter(standing, fma(scale, odd[lane], shared[lane]), second_theta, at + 1.0, mask)
            top[lane], second[lane], noise[lane], index[lane] = standing
    else:  # independent coordinates, and only the winner's noise matters: half the memory traffic
        for lane in range(lanes):
            standing = _enter((top[lane], 0.0, noise[lane], 0.0), even[lane], first_theta, at, mask)
            top[lane], _, noise[lane], _ = _enter(standing, odd[lane], second_theta, at, mask)


@inline
def _select(key: Word, first: int, model: Model, sd: float, is_full: bool, work: Array, lanes: int) -> None:
    """Draw all the coordinates, with this SD, and leave each lane's standing in `work`."""
    even, odd = work[_EVEN, :lanes], work[_ODD, :lanes]
    for lane in range(lanes):
        work[_TOP, lane] = -np.inf
    if is_full:
        for lane in range(lanes):
            work[_SECOND, lane], work[_SHARED, lane] = (0.0 if model.is_absolute else -np.inf), 0.0
        if model.rho != 0.0:
            words_across(key, first, COMMON, 0, even, odd)
            words_to_normals(even, odd)
            for lane in range(lanes):
                work[_SHARED, lane] = sd * math.sqrt(model.rho) * even[lane]
    for pair in range(model.theta.size // 2):
        words_across(key, first, OWN, pair, even, odd)
        words_to_normals(even, odd)
        _enter_pair(model, pair, sd * math.sqrt(1.0 - model.rho), is_full, work, lanes)


@inline
def noise_at(key: Word, replicate: int, substream: int, coordinate: int, rho: float) -> float:
    """Z_j − θ_j (OWN) or W_j − θ_j (FRESH). Counter-based streams give one coordinate without the rest."""
    own = normal_at(key, replicate, substream, coordinate)
    if rho == 0.0:
        return own
    return fma(math.sqrt(1.0 - rho), own, math.sqrt(rho) * normal_at(key, replicate, COMMON, substream))


@routine
def _errors_at(key: Word, first: int, substream: int, index: Array, rho: float, sd: float, out: Array) -> None:
    if rho == 0.0:  # apart, so that the usual case draws no common factor
        for lane in range(out.size):
            out[lane] = sd * abs(noise_at(key, first + lane, substream, int64(index[lane]), 0.0))
    else:
        for lane in range(out.size):
            out[lane] = sd * abs(noise_at(key, first + lane, substream, int64(index[lane]), rho))


@routine
def _truncated_outcomes(model: Model, wanted: int, noise: float, second: float, index: int, out: Array) -> None:
    theta = model.theta[index]
    x = theta + noise
    if model.is_absolute and x < 0.0:
        x, theta = -x, -theta
    for hybrid in range(2):
        truncation = truncated.Truncation(second, np.inf, model.is_absolute, model.hybrid_window if hybrid else np.inf)
        if wanted >> (CONDITIONAL_PIVOT + hybrid) & 1:
            out[CONDITIONAL_PIVOT + hybrid] = truncated.pivot(x, theta, truncation)
        if wanted >> (CONDITIONAL_LENGTH + hybrid) & 1:
            low, high = truncated.interval(x, truncation, model.hybrid_alpha if hybrid else model.alpha)
            out[CONDITIONAL_LENGTH + hybrid] = high - low


@inline
def simulate_tile(
    key: Word, first: int, model: Model, wanted: int, work: Array, lanes: int, out: Array, start: int, stop: int
) -> None:
    """Replicates first, first + 1, ... into out[:, start:stop]. `lanes` may be rounded up."""
    _select(key, first, model, 1.0, wanted & _NEEDS_INDEX != 0 or model.rho != 0.0, work, lanes)
    for row, source, mask in ((ERROR, _NOISE, MAGNITUDE), (BIAS, _NOISE, ~np.uint64(0)), (WINNER, _INDEX, MAGNITUDE)):
        if wanted >> row & 1:
            column = out[row, start:stop]
            for lane in range(stop - start):
                column[lane] = as_float(as_bits(work[source, lane]) & mask)
    if wanted & TRUNCATED:
        for lane in range(stop - start):
            index = int64(work[_INDEX, lane])
            _truncated_outcomes(model, wanted, work[_NOISE, lane], work[_SECOND, lane], index, out[:, start + lane])
    if wanted >> FRESH_ERROR & 1:
        _errors_at(key, first, FRESH, work[_INDEX], model.rho, 1.0, out[FRESH_ERROR, start:stop])
    if wanted >> SPLIT_ERROR & 1:
        _select(key, first, model, 1.0 / math.sqrt(model.share), True, work, lanes)
        sd = 1.0 / math.sqrt(1.0 - model.share)
        _errors_at(key, first, FRESH, work[_INDEX], model.rho, sd, out[SPLIT_ERROR, start:stop])
    if wanted >> FIXED_ERROR & 1:
        for lane in range(lanes):
            work[_INDEX, lane] = 0.0
        _errors_at(key, first, OWN, work[_INDEX], model.rho, 1.0, out[FIXED_ERROR, start:stop])
    for i in range(len(model.fixed_lengths)):
        if wanted >> (FIRST_FIXED_LENGTH + i) & 1:
            for lane in range(start, stop):
                out[FIRST_FIXED_LENGTH + i, lane] = model.fixed_lengths[i]


@kernel
def simulate(key: Word, first: int, count: int, model: Model, wanted: int, out: Array) -> None:
    work = aligned_rows(WORK_ROWS, TILE)
    for start in range(0, count, TILE):
        stop = min(count, start + TILE)
        simulate_tile(key, first + start, model, wanted, work, whole_vectors(stop - start), out, start, stop)


@kernel
def noise_vector(key: Word, replicate: int, substream: int, size: int, rho: float) -> Array:
    noise = np.empty(size)
    for coordinate in range(size):
        noise[coordinate] = noise_at(key, replicate, substream, coordinate, rho)
    return noise
