"""The CPU's counts of events, and their witnesses, found on a GPU."""

from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Array, Word, inline
from mcverify.kernels.cuda.launch import IS_SIMULATED, THREADS, layout, shared
from mcverify.kernels.reduce import counting, sketch
from mcverify.kernels.reduce.counting import (
    FAILED,
    LENIENT,
    MARGIN,
    MET,
    NONE,
    OTHER,
    PREMISE,
    STRICT,
    WITNESS,
    event_state_at,
)
from mcverify.kernels.reduce.sketch import LOWEST

BLOCKS = 2 if IS_SIMULATED else 1024  # for each event, at the most
_LOADS = 4  # spelt out in count_event


@inline
def _with_replicate(sums: Any, state: counting.State, i: Word) -> Any:
    failed, met, strict, lenient, worst, witness = sums
    worst, witness = counting.worse_of(worst, witness, state, i)
    failed, met = np.uint32(failed + state[FAILED]), np.uint32(met + state[MET])
    return failed, met, np.uint32(strict + state[STRICT]), np.uint32(lenient + state[LENIENT]), worst, witness


@inline
def count_event(columns: Array, start: int, count: int, stride: int, event: Any, limits: Any, state: Array) -> None:
    """One thread's share of the columns, whose first replicate counts as 0."""
    none, i, step = np.uint32(0), np.uint64(start), np.uint64(THREADS)
    sums = (none, none, none, none, np.nan, i)
    while i + step + step + step < np.uint64(count):  # four loads under way at once
        j, k, last = i + step, i + step + step, i + step + step + step
        a, b = event_state_at(columns, i, event, limits), event_state_at(columns, j, event, limits)
        c, d = event_state_at(columns, k, event, limits), event_state_at(columns, last, event, limits)
        sums = _with_replicate(_with_replicate(sums, a, i), b, j)
        sums, i = _with_replicate(_with_replicate(sums, c, k), d, last), i + np.uint64(stride)
    while i < np.uint64(count):
        sums, i = _with_replicate(sums, event_state_at(columns, i, event, limits), i), i + step
    state[FAILED], state[MET], state[STRICT], state[LENIENT], worst, state[WITNESS] = sums
    state[MARGIN] = sketch.rank_of(worst) if worst == worst else LOWEST


_count_event, _merge_event = shared(count_event), shared(counting.merge_event)


@cuda.jit
def add_events(columns: Any, count: int, first: int, events: Any, all_limits: Any, states: Any) -> None:
    """Block (e, b) adds to states[e, b]. Events run side by side, so that one read of memory serves all."""
    partial, thread, which = cuda.shared.array((THREADS, 6), np.int64), cuda.threadIdx.x, cuda.blockIdx.x
    event, row, own = events[which], all_limits[which], partial[thread]
    limits = (row[0], row[1], row[2], row[3])
    start, stride = cuda.blockIdx.y * THREADS * _LOADS + thread, cuda.gridDim.y * THREADS * _LOADS
    if event[OTHER] == NONE and event[PREMISE] == NONE:
        _count_event(columns, start, count, stride, layout(event, True), limits, own)
    else:
        _count_event(columns, start, count, stride, layout(event, False), limits, own)
    own[WITNESS] = NONE if own[MARGIN] == LOWEST else first + own[WITNESS]
    gap = THREADS // 2
    while gap > 0:
        cuda.syncthreads()
        if thread < gap:
            _merge_event(own, partial[thread + gap])
        gap //= 2
    if thread == 0:
        _merge_event(states[which, cuda.blockIdx.y], own)


def add(columns: Any, count: int, first: int, events: Any, limits: Any, states: Any) -> None:
    blocks = min(BLOCKS, -(-count // (4 * THREADS * _LOADS)))
    add_events[(len(events), blocks), THREADS](columns, count, first, events, limits, states)
