"""From a block of outcome columns to counts, extremes, moments and sketches.

A series is a column, or its ratio to or difference from another, on the replicates that meet a premise.
An event is a column's being within a bound. NaN marks a failure.
"""

from typing import Any

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, brief_kernel, inline, kernel, routine, subkernel, wide
from mcverify.kernels.numerics.scratch import TILE, aligned_rows
from mcverify.kernels.reduce import moments, sketch
from mcverify.kernels.reduce.sketch import HIGHEST, LOWEST, rank_of, value_at

ROUNDING = 1e-12  # a value this close to its bound, relatively, is within it
NONE = -1  # in place of a row
RATIO, DIFFERENCE = 1, 2

# The columns of the arrays that describe series and events, and of those that hold their tallies.
ROW, OTHER, PREMISE, OPERATION = range(4)
SIGN, STRICT_BOUND, LENIENT_BOUND, TOLERANCE = range(4)
FAILED, LOW, HIGH, NODES = range(4)
_, MET, STRICT, LENIENT, MARGIN, WITNESS = range(6)
EMPTY_SERIES = np.array([0, HIGHEST, LOWEST, 0])
EMPTY_EVENT = np.array([0, 0, 0, 0, LOWEST, NONE])

State = tuple[Any, ...]  # of an event in one replicate: four flags and a margin


@inline
def series_value(value: float, other: float, premise: float, operation: int) -> tuple[float, bool]:
    """The value of one replicate, NaN if it does not count, and whether that is because it failed."""
    if operation == DIFFERENCE:
        value -= other
    elif operation == RATIO:  # a bound that is not positive gives no scale: all or nothing
        value = value / other if not other <= 0.0 else np.inf if value > other else 0.0 * value
    failed = (premise != premise) | ((premise != 0.0) & (value != value))
    return (value if (premise != 0.0) & (premise == premise) else np.nan), failed


@inline
def _limit(bound: float, sign: float, tolerance: float) -> float:
    """An infinite bound gets no allowance for rounding, which would make one of its two signs NaN."""
    size = abs(bound)
    return sign * bound + (tolerance + ROUNDING * (size if size < np.inf else 0.0))


@inline
def event_state(value: float, strict: float, lenient: float, premise: float, sign: float, tolerance: float) -> State:
    """Whether one replicate failed, met the premise, and is within each end of the bound; then its margin."""
    met = premise != 0.0
    failed = met & ((value != value) | (strict != strict) | (premise != premise))
    judged = met & (not failed)
    strict_limit, lenient_limit = _limit(strict, sign, tolerance), _limit(lenient, sign, tolerance)
    within_strict, within_lenient = sign * value <= strict_limit, sign * value <= lenient_limit
    return failed, met, judged & within_strict, judged & within_lenient, sign * value - lenient_limit


@inline
def may_be_worse(state: State, worst: float) -> bool:
    """A quick test that passes every replicate whose `margin_of` exceeds the worst so far, which starts as NaN."""
    return state[MET] & (not state[FAILED]) & (not state[MARGIN] <= worst)


@inline
def margin_of(state: State) -> float:
    """An infinite value is not past an infinite bound."""
    return state[MARGIN] if state[MARGIN] == state[MARGIN] else -np.inf


@inline
def worse_of(worst: float, witness: Word, state: State, replicate: Word) -> tuple[float, Word]:
    """The worst margin and its replicate, after one more. A tie leaves the earlier."""
    if may_be_worse(state, worst) and not margin_of(state) <= worst:
        worst, witness = margin_of(state), replicate
    return worst, witness


@inline
def event_state_at(columns: Array, i: Word, event: Array, limits: Array) -> State:
    strict = limits[STRICT_BOUND] if event[OTHER] == NONE else columns[event[OTHER], i]
    lenient = limits[LENIENT_BOUND] if event[OTHER] == NONE else strict
    premise = 1.0 if event[PREMISE] == NONE else columns[event[PREMISE], i]
    return event_state(columns[event[ROW], i], strict, lenient, premise, limits[SIGN], limits[TOLERANCE])


@inline
def series_value_at(columns: Array, i: int, series: Array) -> tuple[float, bool]:
    other = 0.0 if series[OTHER] == NONE else columns[series[OTHER], i]
    premise = 1.0 if series[PREMISE] == NONE else columns[series[PREMISE], i]
    return series_value(columns[series[ROW], i], other, premise, series[OPERATION])


@inline
def merge_event(state: Array, other: Array) -> None:
    """Of two replicates that are equally bad, the earlier is the witness."""
    for field in range(MARGIN):
        state[field] += other[field]
    if other[MARGIN] > state[MARGIN] or (other[MARGIN] == state[MARGIN] and other[WITNESS] < state[WITNESS]):
        state[MARGIN], state[WITNESS] = other[MARGIN], other[WITNESS]


@brief_kernel
def merge_events(state: Array, others: Array) -> None:
    for other in others:
        merge_event(state, other)


@inline
def _counted(counts: Any, state: State, worst: float) -> Any:
    failed, met, strict, lenient, suspects = counts
    suspects += may_be_worse(state, worst)
    return failed + state[FAILED], met + state[MET], strict + state[STRICT], lenient + state[LENIENT], suspects


@wide
def _count_event(columns: Array, start: int, stop: int, event: Array, limits: Array, state: Array) -> bool:
    """Returns whether any of these replicates may be the new witness."""
    values, counts, worst = columns[event[ROW], start:stop], (0, 0, 0, 0, 0), value_at(state[MARGIN])
    sign, strict, lenient, tolerance = limits[SIGN], limits[STRICT_BOUND], limits[LENIENT_BOUND], limits[TOLERANCE]
    bounds, premises = columns[max(event[OTHER], 0), start:stop], columns[max(event[PREMISE], 0), start:stop]
    is_random, has_premise = event[OTHER] != NONE, event[PREMISE] != NONE
    for i in range(values.size):
        bound, premise = bounds[i], premises[i]
        ends, premise = ((bound, bound) if is_random else (strict, lenient)), (premise if has_premise else 1.0)
        counts = _counted(counts, event_state(values[i], ends[0], ends[1], premise, sign, tolerance), worst)
    for field in range(MARGIN):
        state[field] += counts[field]
    return counts[MARGIN] > 0


@wide
def _failures_and_worst(values: Array, sign: float) -> tuple[int, float]:
    """What all the events that put a fixed bound on one side of these values have in common."""
    failures, worst = 0, LOWEST
    for i in range(values.size):
        rank, is_present = rank_of(sign * values[i]), values[i] == values[i]
        failures += not is_present
        worst = max(worst, rank if is_present else LOWEST)
    return failures, value_at(worst)


@wide
def _count_within(values: Array, sign: float, limit: float) -> int:
    count = 0
    for i in range(values.size):
        count += sign * values[i] <= limit
    return count


@routine
def _count_fixed_event(values: Array, failures: int, worst: float, limits: Array, state: Array) -> bool:
    """`_count_event` for a fixed bound and no premise. One comparison a value makes many values of α cheap."""
    sign, tolerance = limits[SIGN], limits[TOLERANCE]
    strict, lenient = _limit(limits[STRICT_BOUND], sign, tolerance), _limit(limits[LENIENT_BOUND], sign, tolerance)
    within = _count_within(values, sign, lenient)
    state[FAILED] += failures
    state[MET] += values.size
    state[STRICT] += within if strict == lenient else _count_within(values, sign, strict)
    state[LENIENT] += within
    return failures < values.size and not worst - lenient <= value_at(state[MARGIN])


@routine
def _find_witness(columns: Array, start: int, stop: int, first: int, event: Array, limits: Array, state: Array) -> None:
    worst, witness = value_at(state[MARGIN]), state[WITNESS]
    for i in range(start, stop):
        worst, witness = worse_of(worst, witness, event_state_at(columns, i, event, limits), first + i)
    if witness != state[WITNESS]:
        state[MARGIN], state[WITNESS] = rank_of(worst), witness


@routine
def _derive(columns: Array, start: int, series: Array, values: Array) -> int:
    """Fill `values` for a series that is more than one column. Returns the number of failures."""
    own, others = columns[series[ROW], start:], columns[max(series[OTHER], 0), start:]
    premises = columns[max(series[PREMISE], 0), start:]
    has_premise, operation = series[PREMISE] != NONE, series[OPERATION]
    failures = 0
    for i in range(values.size):
        premise = premises[i]
        values[i], failed = series_value(own[i], others[i], premise if has_premise else 1.0, operation)
        failures += failed
    return failures


@routine
def _rank(values: Array, ranks: Array) -> tuple[int, int, int]:
    """Returns the number of values that do not count, and the lowest and highest rank of the others."""
    absent, low, high = 0, HIGHEST, LOWEST
    for i in range(values.size):
        rank, present = rank_of(values[i]), values[i] == values[i]
        ranks[i] = rank if present else HIGHEST
        absent += not present
        low, high = min(low, rank if present else HIGHEST), max(high, rank if present else LOWEST)
    return absent, low, high


@inline
def _count_of(rank: int, ranks: Array) -> int:
    count = 0
    for i in range(ranks.size):
        count += ranks[i] == rank
    return count


@subkernel
def _add_to_sketch(ranks: Array, present: int, low: int, high: int, offsets: Array, pool: Array) -> Array:
    """A constant or a flag is counted in bulk: in one bucket, each addition would wait for the one before."""
    if ranks[0] == low or ranks[0] == high:
        lows, highs = _count_of(low, ranks), _count_of(high, ranks) if low < high else 0
        if lows + highs == present:
            pool = sketch.add_ranks(np.full(1, low), lows, offsets, pool)
            return sketch.add_ranks(np.full(1, high), highs, offsets, pool)
    return sketch.add_ranks(ranks, int64(1), offsets, pool)


@kernel
def tally_block(
    columns: Array,
    count: int,
    first: int,
    series: Array,
    series_states: Array,
    nodes: Array,
    offsets: Array,
    pool: Array,
    events: Array,
    limits: Array,
    event_states: Array,
) -> Array:
    """Add columns[:, :count], which hold replicates first, first + 1, ...

    Only the first len(offsets) series are sketched. Returns the sketches' pool.
    """
    work = aligned_rows(8, TILE)
    all_ranks = work[7].view(np.int64)
    for s in range(len(series)):
        state, start = series_states[s], 0
        while start < count:
            stop = min(count, start + TILE - (first + start) % TILE)
            is_plain = series[s, OTHER] == NONE and series[s, PREMISE] == NONE
            values = columns[series[s, ROW], start:stop] if is_plain else work[6, : stop - start]
            failures = 0 if is_plain else _derive(columns, start, series[s], values)
            ranks = all_ranks[: stop - start]
            absent, low, high = _rank(values, ranks)
            state[FAILED] += absent if is_plain else failures
            state[LOW], state[HIGH] = min(state[LOW], low), max(state[HIGH], high)
            state[NODES] = moments.add_values(nodes[s], state[NODES], first + start, values, absent == 0, work[:6])
            if s < len(offsets):
                pool = _add_to_sketch(ranks, ranks.size - absent, low, high, offsets[s], pool)
            start = stop
    for start in range(0, count, TILE):
        stop, row, sign, failures, worst = min(count, start + TILE), NONE, 0.0, 0, 0.0
        for e in range(len(events)):
            if events[e, OTHER] == NONE and events[e, PREMISE] == NONE:
                values = columns[events[e, ROW], start:stop]
                if events[e, ROW] != row or limits[e, SIGN] != sign:
                    row, sign = events[e, ROW], limits[e, SIGN]
                    failures, worst = _failures_and_worst(values, sign)
                is_suspect = _count_fixed_event(values, failures, worst, limits[e], event_states[e])
            else:
                is_suspect = _count_event(columns, start, stop, events[e], limits[e], event_states[e])
            if is_suspect:
                _find_witness(columns, start, stop, first, events[e], limits[e], event_states[e])
    return pool
