"""Picking the largest of m normal means, and what each interval then needs."""

import math
from typing import NamedTuple

import numpy as np
from numba import int32, int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, shared_routine, wide
from mcverify.kernels.models import winner_search
from mcverify.kernels.models.winner_search import (
    COMMON,
    FRESH,
    NOISE,
    OWN,
    PLACE,
    SECOND,
    SPARE_STACK,
    STACK_ROWS,
    WORK_ROWS,
    Field,
    mean_at,
)
from mcverify.kernels.numerics import truncated
from mcverify.kernels.numerics.elementary import MAGNITUDE, as_bits, as_float, fma
from mcverify.kernels.numerics.scratch import aligned_rows, whole_vectors
from mcverify.kernels.random.streams import normal_at

# Rows of the output.
ROWS = (
    "error", "winner", "bias", "fixed_error", "fresh_error", "split_error", "conditional_pivot", "hybrid_pivot",
    "conditional_length", "hybrid_length", "naive_length", "bonferroni_length", "sidak_length", "split_length",
)  # fmt: skip
ERROR, WINNER, BIAS, FIXED_ERROR, FRESH_ERROR, SPLIT_ERROR, CONDITIONAL_PIVOT, HYBRID_PIVOT = range(8)
CONDITIONAL_LENGTH, HYBRID_LENGTH, FIRST_FIXED_LENGTH = range(8, 11)

_TRUNCATED = 1 << CONDITIONAL_PIVOT | 1 << HYBRID_PIVOT | 1 << CONDITIONAL_LENGTH | 1 << HYBRID_LENGTH
_OF_THE_WINNER = 1 << ERROR | 1 << BIAS | 1 << WINNER | 1 << FRESH_ERROR | _TRUNCATED
_LANES = 256  # few enough that all the working memory stays in the nearest cache
_STACK = 8 * _LANES + SPARE_STACK


# Those of the conditional and hybrid intervals. None if no length is wanted, and then their search is not compiled.
Alphas = tuple[float, float] | None


class Model(NamedTuple):
    field: Field
    coordinates: Array  # at the first places
    first_place: int  # that of coordinate 0
    share: float
    hybrid_window: float
    fixed_lengths: tuple[float, ...]


@inline
def _correlated(key: Word, replicate: int, substream: int, own: float, rho: float) -> float:
    """Z_j − θ_j (OWN) or W_j − θ_j (FRESH), from the coordinate's own normal."""
    return fma(math.sqrt(1.0 - rho), own, math.sqrt(rho) * normal_at(key, replicate, COMMON, substream))


@shared_routine
def _errors(key: Word, first: int, substream: int, rho: float, sd: float, own: Array, out: Array) -> None:
    if rho != 0.0:
        for lane in range(out.size):
            own[lane] = _correlated(key, first + lane, substream, own[lane], rho)
    for lane in range(out.size):
        out[lane] = sd * abs(own[lane])


@routine
def _fresh_errors(key: Word, first: int, rho: float, sd: float, work: Array, out: Array) -> None:
    """Counter-based streams give the winner's coordinate of the fresh copy without the rest."""
    places, own = work[PLACE], work[NOISE]
    for lane in range(out.size):
        own[lane] = normal_at(key, first + lane, FRESH, int64(int32(places[lane])))
    _errors(key, first, FRESH, rho, sd, own, out)


@inline
def _upright(is_absolute: bool, mean: float, noise: float) -> tuple[float, float]:
    """The winner's value and mean, turned over if it won by being negative."""
    sign = -1.0 if is_absolute & (mean + noise < 0.0) else 1.0
    return sign * (mean + noise), sign * mean


@inline
def _pivot(is_absolute: bool, window: float, mean: float, noise: float, second: float) -> float:
    x, mean = _upright(is_absolute, mean, noise)
    return truncated.pivot(x, mean, truncated.Truncation(second, np.inf, is_absolute, window))


@wide
def _conditional_pivots(is_absolute: bool, noise: Array, second: Array, means: Array) -> None:
    """Apart from those with a window, so that the compiler drops the tails at its ends."""
    for lane in range(means.size):
        means[lane] = _pivot(is_absolute, np.inf, means[lane], noise[lane], second[lane])


@shared_routine
def _pivots(field: Field, window: float, work: Array, out: Array) -> None:
    for lane in range(out.size):
        out[lane] = mean_at(field, work[PLACE, lane])
    if window == np.inf:
        _conditional_pivots(field.is_absolute, work[NOISE], work[SECOND], out)
    else:
        for lane in range(out.size):
            out[lane] = _pivot(field.is_absolute, window, out[lane], work[NOISE, lane], work[SECOND, lane])


@routine
def _lengths(field: Field, window: float, alpha: float, work: Array, out: Array) -> None:
    for lane in range(out.size):
        x, _ = _upright(field.is_absolute, mean_at(field, work[PLACE, lane]), work[NOISE, lane])
        low, high = truncated.interval(
            x, truncated.Truncation(work[SECOND, lane], np.inf, field.is_absolute, window), alpha
        )
        out[lane] = high - low


@shared_routine
def simulate_tile(
    key: Word, first: int, model: Model, alphas: Alphas, wanted: int, work: Array, stack: Array, lanes: int,
    out: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Replicates first, first + 1, ... into out[:, start:stop]. `lanes` may be rounded up."""
    field = model.field
    if wanted & _OF_THE_WINNER:
        goal = PLACE if wanted & (1 << WINNER | 1 << FRESH_ERROR) else NOISE
        winner_search.search(key, first, field, 1.0, SECOND if wanted & _TRUNCATED else goal, work, stack, lanes)
    for row, mask in ((ERROR, MAGNITUDE), (BIAS, ~np.uint64(0))):
        if wanted >> row & 1:
            column = out[row, start:stop]
            for lane in range(column.size):
                column[lane] = as_float(as_bits(work[NOISE, lane]) & mask)
    if wanted >> WINNER & 1:
        column, listed = out[WINNER, start:stop], model.coordinates.size
        for lane in range(column.size):
            place = int64(work[PLACE, lane])
            coordinate = model.coordinates[np.uint64(min(place, listed - 1))]
            column[lane] = coordinate if place < listed else place
    for hybrid in range(2):
        window = model.hybrid_window if hybrid else np.inf
        if wanted >> (CONDITIONAL_PIVOT + hybrid) & 1:
            _pivots(field, window, work, out[CONDITIONAL_PIVOT + hybrid, start:stop])
        if alphas is not None and wanted >> (CONDITIONAL_LENGTH + hybrid) & 1:
            _lengths(field, window, alphas[hybrid], work, out[CONDITIONAL_LENGTH + hybrid, start:stop])
    if wanted >> FRESH_ERROR & 1:
        _fresh_errors(key, first, field.rho, 1.0, work, out[FRESH_ERROR, start:stop])
    if wanted >> SPLIT_ERROR & 1:
        winner_search.search(key, first, field, 1.0 / math.sqrt(model.share), PLACE, work, stack, lanes)
        _fresh_errors(key, first, field.rho, 1.0 / math.sqrt(1.0 - model.share), work, out[SPLIT_ERROR, start:stop])
    if wanted >> FIXED_ERROR & 1:
        winner_search.normals_at(key, first, field, model.first_place, work, lanes)
        _errors(key, first, OWN, field.rho, 1.0, work[NOISE], out[FIXED_ERROR, start:stop])
    for i in range(len(model.fixed_lengths)):
        if wanted >> (FIRST_FIXED_LENGTH + i) & 1:
            for lane in range(start, stop):
                out[FIRST_FIXED_LENGTH + i, lane] = model.fixed_lengths[i]


@kernel
def simulate(key: Word, first: int, count: int, model: Model, alphas: Alphas, wanted: int, out: Array) -> None:
    work, stack = aligned_rows(WORK_ROWS, _LANES), aligned_rows(STACK_ROWS, _STACK)
    for start in range(0, count, _LANES):
        stop = min(count, start + _LANES)
        simulate_tile(
            key, first + start, model, alphas, wanted, work, stack, whole_vectors(stop - start), out, start, stop
        )


@kernel
def noise_vector(key: Word, replicate: int, substream: int, field: Field, size: int) -> Array:
    """Z − θ (OWN) or W − θ (FRESH) in one replicate, at every place."""
    noise = np.empty(size)
    if substream == OWN:
        work, stack = aligned_rows(WORK_ROWS, _LANES), aligned_rows(STACK_ROWS, _STACK)
        winner_search.all_normals(key, replicate, field, work, stack, _LANES, noise)
    for place in range(size):
        own = noise[place] if substream == OWN else normal_at(key, replicate, FRESH, place)
        noise[place] = _correlated(key, replicate, substream, own, field.rho)
    return noise
