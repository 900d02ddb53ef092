"""`erm_finite` on a GPU: a thread for each replicate, and for each of a table's columns."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Array, Word, inline
from mcverify.kernels.cuda.launch import THREADS, Fill, affordable_lanes, blocks_for, shared, to_device
from mcverify.kernels.models import erm_finite
from mcverify.kernels.models.erm_finite import WORK_ROWS
from mcverify.kernels.random import resampling, streams

_simulate_tile = shared(erm_finite.simulate_tile)


@inline
def column_total(key: Word, replicate: int, n: int, losses: Array, column: int) -> float:
    total = 0.0
    for pair in range((n + 1) // 2):
        even, odd = streams.words(key, replicate, 0, pair)
        total += losses[resampling.member(streams.uniform(even), len(losses)), column]
        if 2 * pair + 1 < n:
            total += losses[resampling.member(streams.uniform(odd), len(losses)), column]
    return total


@inline
def multinomial_total(key: Word, replicate: int, n: int, losses: Array, column: int) -> float:
    total = 0.0
    for row in range(len(losses)):
        drawn = resampling.times_drawn(key, replicate, row, len(losses), n)
        total, n = total + float(drawn) * losses[row, column], n - drawn
    return total


@functools.cache
def totals_kernel(is_multinomial: bool) -> Any:
    total_of = shared(multinomial_total if is_multinomial else column_total)

    @cuda.jit
    def sample_totals(key: Word, first: int, count: int, n: int, losses: Any, totals: Any) -> None:
        """Neighbouring threads read neighbouring columns of the same rows."""
        columns = losses.shape[1]
        for i in range(cuda.grid(1), count * columns, cuda.gridsize(1)):
            totals[i // columns, i % columns] = total_of(key, first + i // columns, n, losses, i % columns)

    return sample_totals


@functools.cache
def kernel_for(wanted: int) -> Any:
    @cuda.jit
    def simulate(key: Word, first: int, count: int, model: erm_finite.Model, totals: Any, out: Any, at: int) -> None:
        work = cuda.local.array((WORK_ROWS, 1), np.float64)
        for i in range(cuda.grid(1), count, cuda.gridsize(1)):
            _simulate_tile(key, first + i, model, wanted, totals[i:], work, 1, out, at + i, at + i + 1)

    return simulate


def launcher(key: Word, model: erm_finite.Model, wanted: int, losses: Array) -> Fill:
    simulate, on_device, table = kernel_for(wanted), to_device(model), cuda.to_device(losses)
    sample_totals = totals_kernel(resampling.is_multinomial(model.n, len(losses)))
    is_table = model.source == erm_finite.SAMPLED
    lanes = affordable_lanes(8 * losses.shape[1], 1 << 18) if is_table else 1 << 40
    totals = cuda.device_array((lanes, losses.shape[1]) if is_table else (1, 1))

    def fill(first: int, count: int, out: Any) -> None:
        for at in range(0, count, lanes):
            size = min(lanes, count - at)
            if is_table:
                sample_totals[blocks_for(size * losses.shape[1]), THREADS](
                    key, first + at, size, model.n, table, totals
                )
            simulate[blocks_for(size), THREADS](key, first + at, size, on_device, totals, out, at)

    return fill
