"""Finds the top scores among m normals, and draws few of the others.

The first coordinates are loose: each is drawn by itself. The rest form crowds, which are drawn from the top down.
Among k normals the largest in size has a known law, and is at any of the k places alike. Given it, the others are
normals of smaller size. A crowd's top two are drawn so, which often settles it. The stretches between them are then
drawn in the same way, each splitting at its top normal, until even a stretch's best mean cannot lift it to the lead.
A stretch's draws depend on its two ends alone, so what is left out changes nothing, and `all_normals` can fill it in
later. For the one-sided rule, read "largest" for "largest in size".
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int32, int64

from mcverify.kernels.compiler.jit import Array, Word, inline, routine, shared_routine, wide
from mcverify.kernels.numerics.elementary import MAGNITUDE, as_bits, as_float, fma
from mcverify.kernels.numerics.linear import copy
from mcverify.kernels.numerics.normal_quantile import quantile
from mcverify.kernels.numerics.scratch import whole_vectors
from mcverify.kernels.random.streams import exponential, normal_at, uniform, words, words_across, words_to_normals

# Substreams. COMMON holds the factor shared by the coordinates of Z, then that of the fresh copy.
OWN, FRESH, COMMON = range(3)
# Rows of the working memory: each lane's standing; a batch of stretches; and their draws.
_TOP, NOISE, PLACE, SECOND, _SHARED = range(5)
_LANE, _LOW, _HIGH, _DEPTH, _NORMAL, _AT, _FIRST_AT, _EVEN, _ODD = range(5, 14)
WORK_ROWS = 14
# Rows of the stack of stretches. A depth is −log of the chance that a normal is within the size that bounds them.
STACK_ROWS = 4
SPARE_STACK = 128  # beyond a few for each lane: far more than the levels of the largest crowd


class Field(NamedTuple):
    """The coordinates, in the order in which they are drawn."""

    means: Array  # monotone within a crowd. The last stands for all later places too
    edges: Array  # of the crowds, which have two places at least. The first is the number of loose coordinates
    rho: float
    is_absolute: bool
    quantiles: Array  # of a normal's size if the rule is absolute, or else of a normal


Standing = tuple[float, float, float, float]  # the top score, the second, and the leader's noise and place


@inline
def mean_at(field: Field, place: float) -> float:
    return field.means[np.uint32(min(int32(place), int32(field.means.size - 1)))]


@inline
def _score(value: float, is_absolute: bool) -> float:
    return as_float(as_bits(value) & (MAGNITUDE if is_absolute else ~np.uint64(0)))


@inline
def _enter(standing: Standing, noise: float, mean: float, place: float, is_absolute: bool) -> Standing:
    top, second, leader_noise, leader = standing
    score = _score(mean + noise, is_absolute)
    wins = score > top
    beaten = top if wins else score
    second = beaten if beaten > second else second
    leader += (place - leader) if wins else 0.0  # a plain choice becomes a branch, which cannot be predicted
    return (score if wins else top), second, (noise if wins else leader_noise), leader


@shared_routine
def _draw_pair(key: Word, first: int, substream: int, pair: int, work: Array, lanes: int) -> None:
    words_across(key, first, substream, pair, work[_EVEN, :lanes], work[_ODD, :lanes])
    words_to_normals(work[_EVEN, :lanes], work[_ODD, :lanes])


@wide
def _enter_pair(field: Field, pair: int, scale: float, is_light: bool, work: Array, lanes: int) -> None:
    even, odd, shared, is_absolute = work[_EVEN], work[_ODD], work[_SHARED], field.is_absolute
    top, second, noise, place = work[_TOP], work[SECOND], work[NOISE], work[PLACE]
    at = 2.0 * pair
    even_mean = mean_at(field, at)
    odd_mean = mean_at(field, at + 1.0) if at + 1.0 < field.edges[0] else np.nan  # which never wins
    if is_light:  # half the memory traffic
        for lane in range(lanes):
            standing = _enter((top[lane], 0.0, noise[lane], 0.0), even[lane], even_mean, at, is_absolute)
            top[lane], _, noise[lane], _ = _enter(standing, odd[lane], odd_mean, at, is_absolute)
        return
    for lane in range(lanes):
        standing = (top[lane], second[lane], noise[lane], place[lane])
        standing = _enter(standing, fma(scale, even[lane], shared[lane]), even_mean, at, is_absolute)
        standing = _enter(standing, fma(scale, odd[lane], shared[lane]), odd_mean, at + 1.0, is_absolute)
        top[lane], second[lane], noise[lane], place[lane] = standing


@wide
def _draw_places(key: Word, first: int, work: Array, size: int) -> None:
    lane, low, high, depth, at, even, odd = (
        work[_LANE],
        work[_LOW],
        work[_HIGH],
        work[_DEPTH],
        work[_AT],
        work[_EVEN],
        work[_ODD],
    )
    for i in range(size):
        substream, index = COMMON + np.uint32(int32(high[i])), np.uint32(int32(low[i]))
        a, b = words(key, first + int32(lane[i]), substream, index)  # type: ignore[arg-type]
        even[i], odd[i] = as_float(a), as_float(b)
    for i in range(size):
        length = high[i] - low[i]
        depth[i] += exponential(as_bits(even[i])) / length
        at[i] = low[i] + int32(uniform(as_bits(odd[i])) * length)


@shared_routine
def _draw(key: Word, first: int, field: Field, work: Array, size: int) -> None:
    """The top normal of each stretch in the batch, and its place. The stretch's depth becomes that normal's."""
    _draw_places(key, first, work, size)
    depth, normal, odd = work[_DEPTH], work[_NORMAL], work[_ODD]
    for i in range(size):
        sign = as_bits(odd[i]) << np.uint64(63) if field.is_absolute else np.uint64(0)
        normal[i] = as_float(as_bits(quantile(field.quantiles, depth[i])) ^ sign)


@shared_routine
def _draw_crowd(key: Word, first: int, field: Field, crowd: int, rank: int, work: Array, lanes: int) -> None:
    """Each lane's top normal of a crowd (rank 0), and after that the next (rank 1)."""
    low, high = field.edges[crowd], field.edges[crowd + 1]
    if rank == 0:
        for lane in range(lanes):
            work[_LANE, lane], work[_LOW, lane], work[_HIGH, lane], work[_DEPTH, lane] = int32(lane), low, high, 0.0
    else:
        for lane in range(lanes):
            work[_FIRST_AT, lane], work[_LOW, lane] = work[_AT, lane], low + 1
    _draw(key, first, field, work, lanes)
    for lane in range(rank * lanes):  # the first place stands in for the one that is taken
        at = work[_AT, lane]
        work[_AT, lane] = low if at == work[_FIRST_AT, lane] else at


@inline
def _reach(one_end: float, other_end: float, shared: float, largest: float, is_absolute: bool) -> float:
    """No score in a stretch with these means at its ends exceeds this, if its own noise is within `largest`."""
    one, other = _score(one_end + shared, is_absolute), _score(other_end + shared, is_absolute)
    return (one if one > other else other) + _score(largest, is_absolute)


@wide
def _enter_crowd(field: Field, crowd: int, scale: float, bar: Array, work: Array, lanes: int) -> int:
    """Enter each lane's top normal of a crowd. Returns in how many lanes the rest can reach past `bar`.

    The row _EVEN has the means at those places, unless all are equal. The row _ODD gets the reach.
    """
    top, second, noise, place, shared = work[_TOP], work[SECOND], work[NOISE], work[PLACE], work[_SHARED]
    normal, at, means, reach, is_absolute = work[_NORMAL], work[_AT], work[_EVEN], work[_ODD], field.is_absolute
    one_end, other_end = mean_at(field, float(field.edges[crowd])), mean_at(field, field.edges[crowd + 1] - 1.0)
    for lane in range(lanes):
        mean = one_end if one_end == other_end else means[lane]
        standing = (top[lane], second[lane], noise[lane], place[lane])
        standing = _enter(standing, fma(scale, normal[lane], shared[lane]), mean, at[lane], is_absolute)
        top[lane], second[lane], noise[lane], place[lane] = standing
        reach[lane] = _reach(one_end, other_end, shared[lane], scale * normal[lane], is_absolute)
    count = 0
    for lane in range(lanes):
        count += reach[lane] > bar[lane]
    return count


@inline
def _push(stack: Array, height: int, work: Array, i: int, low: float, high: float, matters: bool) -> int:
    """A part of stretch i of the batch. It is written in any case, since a branch here could not be predicted."""
    slot = np.uint64(height)
    stack[0, slot], stack[1, slot], stack[2, slot], stack[3, slot] = work[_LANE, i], low, high, work[_DEPTH, i]
    return height + (matters & (low < high))


@inline
def _push_parts(stack: Array, height: int, work: Array, i: int, before: bool, after: bool) -> int:
    low, at, high = work[_LOW, i], work[_AT, i], work[_HIGH, i]
    return _push(stack, _push(stack, height, work, i, at + 1.0, high, after), work, i, low, at, before)


@inline
def _push_rest_of_crowd(stack: Array, height: int, work: Array, i: int) -> int:
    """The crowd's first place is a stretch by itself, so that its normal can be had in three draws."""
    second_place, one, other = work[_LOW, i], work[_FIRST_AT, i], work[_AT, i]
    left, right = (one, other) if one < other else (other, one)
    height = _push(stack, height, work, i, right + 1.0, work[_HIGH, i], True)
    height = _push(stack, height, work, i, left + 1.0, right, True)
    height = _push(stack, height, work, i, second_place, left, True)
    return _push(stack, height, work, i, second_place - 1.0, second_place, left >= second_place)


@routine
def _pop_and_draw(key: Word, first: int, field: Field, work: Array, stack: Array, height: int, lanes: int) -> int:
    """Returns the size of the batch. Each may add one to the stack, so a stack that is nearly full goes one by one."""
    size = max(1, min(height, lanes, stack.shape[1] - SPARE_STACK - height))
    for row in range(STACK_ROWS):
        copy(stack[row, height - size :], work[_LANE + row, :size])
    _draw(key, first, field, work, min(whole_vectors(size), lanes))  # those beyond are of an earlier batch
    return size


@routine
def _enter_batch(field: Field, scale: float, bar: Array, work: Array, size: int, stack: Array, height: int) -> int:
    top, second, noise, place, is_absolute = work[_TOP], work[SECOND], work[NOISE], work[PLACE], field.is_absolute
    for i in range(size):
        lane, at, low, high = np.uint32(int32(work[_LANE, i])), work[_AT, i], work[_LOW, i], work[_HIGH, i]
        normal, shared, mean = work[_NORMAL, i], work[_SHARED, lane], mean_at(field, at)
        standing = (top[lane], second[lane], noise[lane], place[lane])
        top[lane], second[lane], noise[lane], place[lane] = _enter(
            standing, fma(scale, normal, shared), mean, at, is_absolute
        )
        work[_EVEN, i] = _reach(mean, mean_at(field, low), shared, scale * normal, is_absolute) - bar[lane]
        work[_ODD, i] = _reach(mean, mean_at(field, high - 1.0), shared, scale * normal, is_absolute) - bar[lane]
    for i in range(size):  # apart, or each stretch would wait for the height that the one before it leaves
        height = _push_parts(stack, height, work, i, work[_EVEN, i] > 0.0, work[_ODD, i] > 0.0)
    return height


@shared_routine
def search(key: Word, first: int, field: Field, sd: float, goal: int, work: Array, stack: Array, lanes: int) -> None:
    """For replicates first, first + 1, ..., with noise of this SD, leave the standings in `work`.

    `goal` is the last of the rows NOISE, PLACE and SECOND that must be right.
    """
    even, odd, scale = work[_EVEN, :lanes], work[_ODD, :lanes], sd * math.sqrt(1.0 - field.rho)
    bar, least = work[SECOND if goal == SECOND else _TOP], 0.0 if field.is_absolute else -np.inf
    for row, value in ((_TOP, -np.inf), (SECOND, least), (PLACE, 0.0), (_SHARED, 0.0)):
        for lane in range(lanes):
            work[row, lane] = value
    if field.rho != 0.0:
        _draw_pair(key, first, COMMON, 0, work, lanes)
        for lane in range(lanes):
            work[_SHARED, lane] = sd * math.sqrt(field.rho) * even[lane]
    for pair in range((field.edges[0] + 1) // 2):
        _draw_pair(key, first, OWN, pair, work, lanes)
        _enter_pair(field, pair, scale, goal == NOISE and scale == 1.0 and field.rho == 0.0, work, lanes)
    for crowd in range(field.edges.size - 1):
        is_tied = mean_at(field, float(field.edges[crowd])) == mean_at(field, field.edges[crowd + 1] - 1.0)
        rank, open_lanes, height = 0, lanes, 0
        while rank < 2 and open_lanes > 0:
            _draw_crowd(key, first, field, crowd, rank, work, lanes)
            for lane in range(0 if is_tied else lanes):
                even[lane] = mean_at(field, work[_AT, lane])
            rank, open_lanes = rank + 1, _enter_crowd(field, crowd, scale, bar, work, lanes)
        for lane in range(lanes if open_lanes > 0 else 0):
            if odd[lane] > bar[lane]:
                height = _push_rest_of_crowd(stack, height, work, lane)
        while height > 0:
            size = _pop_and_draw(key, first, field, work, stack, height, lanes)
            height = _enter_batch(field, scale, bar, work, size, stack, height - size)


@shared_routine
def normals_at(key: Word, first: int, field: Field, place: int, work: Array, lanes: int) -> None:
    """Into work[NOISE], each lane's own normal at a place that is loose, or the first of a crowd."""
    found, crowd = work[NOISE], 0
    if place < field.edges[0]:
        _draw_pair(key, first, OWN, place // 2, work, lanes)
        copy(work[_EVEN + place % 2], found[:lanes])
        return
    while field.edges[crowd] < place:
        crowd += 1
    _draw_crowd(key, first, field, crowd, 0, work, lanes)
    copy(work[_NORMAL], found[:lanes])
    _draw_crowd(key, first, field, crowd, 1, work, lanes)
    for lane in range(lanes):
        top, second = found[lane], work[_NORMAL, lane]
        found[lane] = top if work[_FIRST_AT, lane] == place else second if work[_AT, lane] == place else np.nan
        work[_LOW, lane], work[_HIGH, lane] = place, place + 1
    _draw(key, first, field, work, lanes)
    for lane in range(lanes):
        early, alone = found[lane], work[_NORMAL, lane]
        found[lane] = early if early == early else alone


@routine
def all_normals(key: Word, replicate: int, field: Field, work: Array, stack: Array, lanes: int, out: Array) -> None:
    """One replicate's own normal at every place."""
    for place in range(field.edges[0]):
        out[place] = normal_at(key, replicate, OWN, place)
    for crowd in range(field.edges.size - 1):
        for rank in range(2):
            _draw_crowd(key, replicate, field, crowd, rank, work, lanes)  # only lane 0 is this replicate
            out[int64(work[_AT, 0])] = work[_NORMAL, 0]
        height = _push_rest_of_crowd(stack, 0, work, 0)
        while height > 0:
            size = _pop_and_draw(key, replicate, field, work, stack, height, lanes)
            height -= size
            for i in range(size):
                out[int64(work[_AT, i])] = work[_NORMAL, i]
                height = _push_parts(stack, height, work, i, True, True)
