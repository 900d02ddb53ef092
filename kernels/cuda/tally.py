"""Tallies on a GPU: the same counts, sketch and tree of moments as on a CPU, reduced where the values are."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels import moments, sketch, tally
from mcverify.kernels.cuda.launch import IS_SIMULATED, THREADS, shared
from mcverify.kernels.jit import Array, Word, inline
from mcverify.kernels.sketch import BUCKET_SHIFT, LOWEST, PAGE, PAGES
from mcverify.kernels.tally import (
    FAILED,
    HIGH,
    LENIENT,
    LOW,
    MARGIN,
    MET,
    NODES,
    NONE,
    OPERATION,
    OTHER,
    PREMISE,
    ROW,
    STRICT,
    WITNESS,
)

STRETCH = 1 << (8 if IS_SIMULATED else 17)  # consecutive replicates for one block of threads
BLOCKS = 2 if IS_SIMULATED else 1024  # of the kernels that stride over a column
_RUN = 32  # consecutive replicates for one thread
SKETCH_THREADS = 2 * THREADS
_TILE = _RUN * THREADS
_NEAR_PAGES = 8  # of the sketch, counted in shared memory
_NEAR_BUCKETS = _NEAR_PAGES * PAGE
_STACK = 40
_LOADS = 4  # that a thread has under way at once
_PREFIX_SHIFT = BUCKET_SHIFT - 8


@inline
def _one(columns: Array, i: Word, series: Any) -> moments.Moments:
    return moments.single(tally.series_value_at(columns, i, series)[0])


@inline
def _one_that_counts(columns: Array, i: Word, series: Any) -> moments.Moments:
    """With the counts known, no division is left. A value that does not count makes the mean NaN."""
    return 1.0, tally.series_value_at(columns, i, series)[0], 0.0


def _doubled(half: Any, size: int) -> Any:
    def run(columns: Array, i: Word, series: Any) -> moments.Moments:
        return moments.combine(half(columns, i, series), half(columns, i + np.uint64(size // 2), series))

    return inline(run)


_any_run, _complete_run = (
    shared(functools.reduce(_doubled, (2, 4, 8, 16, _RUN), leaf)) for leaf in (_one, _one_that_counts)
)
_combine, _single, _push = map(shared, (moments.combine, moments.single, moments.push))
_rank_of, _page_of, _merge_event = map(shared, (sketch.rank_of, sketch.page_of, tally.merge_event))
_series_value_at = shared(tally.series_value_at)


@cuda.jit(device=True)
def _holds(tags: Any, slot: int, page: int) -> bool:
    """The first pages that a block meets get the places in shared memory."""
    tag = tags[np.uint32(slot)]
    if tag == NONE:
        tag = cuda.atomic.cas(tags, np.uint32(slot), NONE, page)
    return tag < 0 or tag == page


@cuda.jit(device=True)
def _count(rank: int, tags: Any, near: Any, prefixes: Any, state: Any, pages: Any, is_touched: Any) -> None:
    """`prefixes` has the next 8 bits of a value that is in each near bucket, so few can be a new maximum."""
    page, bucket = np.int32(_page_of(rank)), np.uint32((rank >> BUCKET_SHIFT) & (PAGE - 1))
    slot = np.int32(page & (_NEAR_PAGES - 1))
    if tags[np.uint32(slot)] != page and not _holds(tags, slot, page):
        slot = np.int32(slot ^ _NEAR_PAGES // 2 if _holds(tags, slot ^ _NEAR_PAGES // 2, page) else NONE)
    if slot == NONE:
        cuda.atomic.add(pages, (np.uint32(page), bucket, 0), 1)
    else:
        at, prefix = np.uint32(slot * PAGE + bucket), np.uint8(rank >> _PREFIX_SHIFT & 255)
        cuda.atomic.add(near, at, 1)
        if prefix < prefixes[at]:
            return
        prefixes[at] = prefix
    if rank > pages[np.uint32(page), bucket, 1]:
        cuda.atomic.max(pages, (np.uint32(page), bucket, 1), rank)
        is_touched[page] = 1
        if rank > state[HIGH]:
            cuda.atomic.max(state, HIGH, rank)


@cuda.jit(device=True)
def _at(tree: Any, i: int) -> moments.Moments:
    return tree[0, i], tree[1, i], tree[2, i]


@cuda.jit(device=True)
def _layout(given: Any, is_plain: bool) -> tuple[int, int, int, int]:
    """For a plain column, constants that let the compiler drop the other cases."""
    return (given[ROW], NONE, NONE, 0) if is_plain else (given[ROW], given[OTHER], given[PREMISE], given[OPERATION])


@functools.cache
def sketch_kernel(is_plain: bool) -> Any:
    @cuda.jit
    def add_to_sketch(columns: Any, count: int, given: Any, state: Any, pages: Any, is_touched: Any) -> None:
        tags = cuda.shared.array(_NEAR_PAGES, np.int32)  # a line for each: the simulator tells them apart by line
        near = cuda.shared.array(_NEAR_BUCKETS, np.int32)
        prefixes = cuda.shared.array(_NEAR_BUCKETS, np.uint8)
        values, series, thread = cuda.local.array(_LOADS, np.float64), _layout(given, is_plain), cuda.threadIdx.x
        for i in range(thread, _NEAR_BUCKETS, SKETCH_THREADS):
            near[i], prefixes[i] = 0, 0
        for i in range(thread, _NEAR_PAGES, SKETCH_THREADS):
            tags[i] = NONE
        cuda.syncthreads()
        failed, low, start = np.uint32(0), np.nan, cuda.blockIdx.x * SKETCH_THREADS * _LOADS + thread
        while start < count:
            left = np.int32(count - start)
            for k in range(_LOADS):
                values[k] = np.nan
                if k * SKETCH_THREADS < left:
                    values[k], has_failed = _series_value_at(columns, np.uint64(start + k * SKETCH_THREADS), series)
                    failed = np.uint32(failed + has_failed)
            for k in range(_LOADS):
                if values[k] == values[k]:
                    low = low if low <= values[k] else values[k]
                    _count(_rank_of(values[k]), tags, near, prefixes, state, pages, is_touched)
            start += cuda.gridsize(1) * _LOADS
        cuda.syncthreads()
        for i in range(thread, _NEAR_BUCKETS, SKETCH_THREADS):
            if near[i]:
                cuda.atomic.add(pages, (tags[i // PAGE], i % PAGE, 0), near[i])
        if failed:
            cuda.atomic.add(state, FAILED, failed)
        if low == low and _rank_of(low) < state[LOW]:
            cuda.atomic.min(state, LOW, _rank_of(low))

    return add_to_sketch


@functools.cache
def moments_kernel(is_plain: bool) -> Any:
    @cuda.jit
    def add_moments(columns: Any, count: int, first: int, given: Any, state: Any, nodes: Any) -> None:
        """Each block takes one aligned stretch, and appends its nodes to `nodes` in no particular order."""
        tree = cuda.shared.array((3, THREADS), np.float64)
        stack = cuda.shared.array((_STACK, 5), np.float64)
        series = _layout(given, is_plain)
        thread, edge, used = cuda.threadIdx.x, first // STRETCH * STRETCH + cuda.blockIdx.x * STRETCH, 0
        start, stop = max(first, edge), min(first + count, edge + STRETCH)
        for tile in range(start // _TILE * _TILE, stop, _TILE):
            own = tile + _RUN * thread
            if start <= own and own + _RUN <= stop:
                found = _complete_run(columns, np.uint64(own - first), series) if is_plain else (0.0, np.nan, 0.0)
                if found[1] != found[1]:
                    found = _any_run(columns, np.uint64(own - first), series)
                tree[0, thread], tree[1, thread], tree[2, thread] = found
            is_whole, gap = start <= tile and tile + _TILE <= stop, 1
            cuda.syncthreads()
            while is_whole and gap < THREADS:
                left = 2 * gap * thread
                if left < THREADS:
                    tree[0, left], tree[1, left], tree[2, left] = _combine(_at(tree, left), _at(tree, left + gap))
                gap *= 2
                cuda.syncthreads()
            at, end = max(start, tile), min(stop, tile + _TILE)
            while thread == 0 and at < end:  # the whole tile, or at a ragged end its whole runs and single values
                size = _TILE if is_whole else _RUN if at % _RUN == 0 and at + _RUN <= end else 1
                if size == 1:
                    found = _single(_series_value_at(columns, np.uint64(at - first), series)[0])
                else:
                    found = _at(tree, (at - tile) // _RUN)
                used, at = _push(stack, used, float(at), float(size), found), at + size
            cuda.syncthreads()
        if thread == 0:
            place = cuda.atomic.add(state, NODES, used)
            for i in range(used):
                for field in range(5):
                    nodes[place + i, field] = stack[i, field]

    return add_moments


@inline
def _with_replicate(sums: Any, state: tally.State, i: int) -> Any:
    failed, met, strict, lenient, worst, witness = sums
    if tally.may_be_worse(state, worst) and not tally.margin_of(state) <= worst:
        worst, witness = tally.margin_of(state), i
    failed, met = np.uint32(failed + state[FAILED]), np.uint32(met + state[MET])
    return failed, met, np.uint32(strict + state[STRICT]), np.uint32(lenient + state[LENIENT]), worst, witness


@inline
def count_event(columns: Array, start: int, count: int, stride: int, event: Any, limits: Any, state: Array) -> None:
    """One thread's share of a block, whose first replicate counts as 0."""
    none, i, step = np.uint32(0), np.uint64(start), np.uint64(THREADS)
    sums = (none, none, none, none, np.nan, NONE)
    while i + np.uint64(3) * step < np.uint64(count):  # four loads under way at once
        states = (
            tally.event_state_at(columns, i, event, limits),
            tally.event_state_at(columns, i + step, event, limits),
            tally.event_state_at(columns, i + step + step, event, limits),
            tally.event_state_at(columns, i + step + step + step, event, limits),
        )
        sums = _with_replicate(_with_replicate(sums, states[0], np.int64(i)), states[1], np.int64(i) + THREADS)
        sums = _with_replicate(sums, states[2], np.int64(i) + 2 * THREADS)
        sums = _with_replicate(sums, states[3], np.int64(i) + 3 * THREADS)
        i += np.uint64(stride)
    while i < np.uint64(count):
        sums, i = _with_replicate(sums, tally.event_state_at(columns, i, event, limits), np.int64(i)), i + step
    state[FAILED], state[MET], state[STRICT], state[LENIENT], worst, state[WITNESS] = sums
    state[MARGIN] = sketch.rank_of(worst) if worst == worst else LOWEST


_count_event = shared(count_event)


@cuda.jit
def add_events(columns: Any, count: int, first: int, events: Any, all_limits: Any, states: Any) -> None:
    """Block (e, b) adds to states[e, b]. Events run side by side, so that one read of memory serves all."""
    partial, thread, which = cuda.shared.array((THREADS, 6), np.int64), cuda.threadIdx.x, cuda.blockIdx.x
    event, row, own = events[which], all_limits[which], partial[thread]
    limits = (row[0], row[1], row[2], row[3])
    start, stride = cuda.blockIdx.y * THREADS * _LOADS + thread, cuda.gridDim.y * THREADS * _LOADS
    if event[OTHER] == NONE and event[PREMISE] == NONE:
        _count_event(columns, start, count, stride, _layout(event, True), limits, own)
    else:
        _count_event(columns, start, count, stride, _layout(event, False), limits, own)
    own[WITNESS] = NONE if own[MARGIN] == LOWEST else first + own[WITNESS]
    gap = THREADS // 2
    while gap > 0:
        cuda.syncthreads()
        if thread < gap:
            _merge_event(own, partial[thread + gap])
        gap //= 2
    if thread == 0:
        _merge_event(states[which, cuda.blockIdx.y], own)


@functools.cache
def sketch_blocks() -> int:
    """As many as run at once, since each block empties its shared memory into the sketch."""
    return 2 if IS_SIMULATED else 4 * cuda.get_current_device().MULTIPROCESSOR_COUNT


@cuda.jit
def clear_pages(pages: Any, is_touched: Any) -> None:
    page = cuda.blockIdx.x
    if is_touched[page]:
        for bucket in range(cuda.threadIdx.x, PAGE, THREADS):
            pages[page, bucket, 0], pages[page, bucket, 1] = 0, LOWEST


class DeviceSketch:
    """Every page, since a kernel cannot allocate. It is emptied as it is read, and used again."""

    def __init__(self) -> None:
        self.pages = cuda.device_array((PAGES, PAGE, 2), np.int64)
        self.is_touched = cuda.to_device(np.ones(PAGES, np.int8))
        self._clear()

    def _clear(self) -> None:
        if IS_SIMULATED:
            self.pages[:, :, 0], self.pages[:, :, 1] = 0, LOWEST
        else:
            clear_pages[PAGES, THREADS](self.pages, self.is_touched)
        self.is_touched.copy_to_device(np.zeros(PAGES, np.int8))

    def take(self) -> dict[int, Array]:
        found = {
            int(page): self.pages[int(page)].copy_to_host() for page in np.flatnonzero(self.is_touched.copy_to_host())
        }
        self._clear()
        return found
