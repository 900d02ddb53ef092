"""Column totals of rows that are drawn from a table with replacement."""

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine
from mcverify.kernels.numerics.linear import add_multiple, add_rows
from mcverify.kernels.numerics.scratch import TILE, prefetch, stack_tile
from mcverify.kernels.random.binomials import binomial, first_attempts
from mcverify.kernels.random.draws import UNIFORM, fill_rows

_CACHE_BYTES = 1 << 20
_LANES = 64  # multinomials that are drawn side by side
_MANY_TIMES = 32  # from this many draws to a member, drawing each one's count is faster than drawing rows


def is_multinomial(n: int, population: int) -> bool:
    return n >= _MANY_TIMES * population


@inline
def member(u: float, population: int) -> int:
    return min(int64(u * population), population - 1)


@inline
def times_drawn(key: Word, replicate: int, row: int, population: int, left: int) -> int:
    """One step of a multinomial: how many of the draws that earlier rows have left fall on this one."""
    return int64(binomial(key, replicate, row, left, 1.0 / (population - row)))


@kernel
def multinomial(key: Word, replicate: int, n: int, times: Array) -> None:
    for row in range(times.size):
        drawn = times_drawn(key, replicate, row, times.size, n)
        times[row], n = drawn, n - drawn


@routine
def _add_members(losses: Array, members: Array, times: Array, sums: Array) -> None:
    """The rows of a large table are scattered in memory, so each few are fetched while others are added."""
    if losses.size * losses.itemsize < _CACHE_BYTES:
        add_rows(sums, losses, members, times, 1.0)
        return
    width = losses.strides[0]
    batch = 4 * max(1, 512 // width)
    for start in range(-2 * batch, members.size, batch):
        for row in members[start + 2 * batch : start + 3 * batch]:
            for offset in range(0, min(width + 63, 4096), 64):
                prefetch(int64(losses.ctypes.data) + row * width + offset)
        if start >= 0:
            add_rows(sums, losses, members[start : start + batch], times[start:], 1.0)


@routine
def _sample_table(key: Word, replicate: int, n: int, losses: Array, members: Array, times: Array, sums: Array) -> None:
    """A sample that is larger than the population is counted first, and then each member is added once."""
    picks, is_counted = stack_tile(), n > len(losses)
    sums[:] = 0.0
    if is_counted:
        times[:] = 0.0
    for done in range(0, n, TILE):
        part = picks[: min(TILE, n - done)]
        fill_rows(UNIFORM, key, replicate, 0, done, 1 << 33, part)
        if is_counted:
            for u in part:
                times[member(u, len(losses))] += 1.0
        else:
            for i in range(part.size):
                members[i] = member(part[i], len(losses))
            _add_members(losses, members[: part.size], times, sums)
    if is_counted:
        add_rows(sums, losses, members, times, 1.0)


@kernel
def sample_totals(key: Word, first: int, count: int, n: int, losses: Array) -> Array:
    """The column totals of n rows drawn with replacement: a row for each replicate."""
    room = len(losses) if n > len(losses) else TILE
    totals, members, times = np.empty((count, losses.shape[1])), np.arange(room), np.ones(room)
    for lane in range(count):
        _sample_table(key, first + lane, n, losses, members, times, totals[lane])
    return totals


@kernel
def multinomial_totals(key: Word, first: int, count: int, n: int, losses: Array) -> Array:
    """`sample_totals` by other draws, in a time that does not grow with n."""
    totals, lefts, guesses = np.zeros((count, losses.shape[1])), np.empty(_LANES), np.empty(_LANES)
    for start in range(0, count, _LANES):
        lanes, lefts[:] = min(_LANES, count - start), n
        for row in range(len(losses)):
            first_attempts(key, first + start, row, lefts, 1.0 / (len(losses) - row), guesses[:lanes])
            for lane in range(lanes):
                drawn = guesses[lane]
                if not drawn >= 0.0:
                    drawn = float(times_drawn(key, first + start + lane, row, len(losses), int64(lefts[lane])))
                lefts[lane] -= drawn
                add_multiple(totals[start + lane], drawn, losses[row])
    return totals
