"""The CPU's tree of moments, built on a GPU."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Array, Word, inline
from mcverify.kernels.cuda.launch import IS_SIMULATED, THREADS, layout, shared
from mcverify.kernels.reduce import counting, moments
from mcverify.kernels.reduce.counting import NODES, NONE, OTHER, PREMISE

STRETCH = 1 << (8 if IS_SIMULATED else 15)  # consecutive replicates for one block of threads
_RUN = 32  # for one thread
_TILE = _RUN * THREADS
_STACK = 40


@inline
def _one(columns: Array, i: Word, series: Any) -> moments.Moments:
    return moments.single(counting.series_value_at(columns, i, series)[0])


@inline
def _one_that_counts(columns: Array, i: Word, series: Any) -> moments.Moments:
    """With the counts known, no division is left. A value that does not count makes the mean NaN."""
    return 1.0, counting.series_value_at(columns, i, series)[0], 0.0


def _doubled(half: Any, size: int) -> Any:
    def run(columns: Array, i: Word, series: Any) -> moments.Moments:
        return moments.combine(half(columns, i, series), half(columns, i + np.uint64(size // 2), series))

    return inline(run)


_any_run, _complete_run = (
    shared(functools.reduce(_doubled, (2, 4, 8, 16, _RUN), leaf)) for leaf in (_one, _one_that_counts)
)
_combine, _single, _push = map(shared, (moments.combine, moments.single, moments.push))
_series_value_at = shared(counting.series_value_at)


@cuda.jit(device=True)
def _at(tree: Any, i: int) -> moments.Moments:
    return tree[0, i], tree[1, i], tree[2, i]


@functools.cache
def kernel_for(is_plain: bool) -> Any:
    @cuda.jit
    def add_moments(columns: Any, count: int, first: int, given: Any, state: Any, nodes: Any) -> None:
        """Each block takes one aligned stretch, and appends its nodes to `nodes` in no particular order."""
        tree = cuda.shared.array((3, THREADS), np.float64)
        stack = cuda.shared.array((_STACK, 5), np.float64)
        series = layout(given, is_plain)
        thread, edge, used = cuda.threadIdx.x, first // STRETCH * STRETCH + cuda.blockIdx.x * STRETCH, 0
        start, stop = max(first, edge), min(first + count, edge + STRETCH)
        for tile in range(start // _TILE * _TILE, stop, _TILE):
            own = tile + _RUN * thread
            has_run, found = start <= own and own + _RUN <= stop, (0.0, np.nan, 0.0)
            if is_plain:
                found = _complete_run(columns, np.uint64(own - first), series) if has_run else found
                cuda.syncthreads()  # or the compiler would hold the run's values in registers for the rare case
            if has_run and found[1] != found[1]:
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


def stretches_in(first: int, count: int) -> int:
    return (first + count - 1) // STRETCH - first // STRETCH + 1


def add(columns: Any, count: int, first: int, series: tuple[int, ...], state: Any, nodes: Any) -> None:
    kernel = kernel_for(series[OTHER] == series[PREMISE] == NONE)
    kernel[stretches_in(first, count), THREADS](columns, count, first, series, state, nodes)
