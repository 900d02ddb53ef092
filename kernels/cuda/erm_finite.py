"""`erm_finite` on a GPU: a thread for each replicate, and for each of a table's columns."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Array, Word, inline
from mcverify.kernels.cuda.launch import THREADS, Fill, affordable_lanes, blocks_for, shared, to_device
from mcverify.kernels.models import erm_finite
from mcverify.kernels.models.erm_finite import WORK_ROWS
from mcverify.kernels.random import resampling

_simulate_tile = shared(erm_finite.simulate_tile)


@inline
def picked_total(key: Word, replicate: int, n: int, losses: Array, column: int) -> float:
    total = 0.0
    for position in range(n):
        total += losses[resampling.member_at(key, replicate, len(losses), position), column]
    return total


_picked_total, _count_members = shared(picked_total), shared(resampling.count_members)


@cuda.jit
def picked_totals(key: Word, first: int, count: int, n: int, losses: Any, totals: Any) -> None:
    """Neighbouring threads read neighbouring columns of the same rows."""
    columns = losses.shape[1]
    for i in range(cuda.grid(1), count * columns, cuda.gridsize(1)):
        totals[i // columns, i % columns] = _picked_total(key, first + i // columns, n, losses, i % columns)


@cuda.jit
def count_members(key: Word, first: int, count: int, sampler: resampling.Sampler, times: Any) -> None:
    scratch = cuda.local.array(2, np.float64)
    for lane in range(cuda.grid(1), count, cuda.gridsize(1)):
        _count_members(key, first + lane, sampler, scratch, times[:, lane])


@cuda.jit
def counted_totals(count: int, times: Any, losses: Any, totals: Any) -> None:
    columns = losses.shape[1]
    for i in range(cuda.grid(1), count * columns, cuda.gridsize(1)):
        total = 0.0
        for row in range(len(losses)):
            total += times[row, i // columns] * losses[row, i % columns]
        totals[i // columns, i % columns] = total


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
    is_table = model.source == erm_finite.SAMPLED
    is_counted = is_table and model.n > len(losses)
    lanes = affordable_lanes(8 * (losses.shape[1] + is_counted * len(losses)), 1 << 18) if is_table else 1 << 40
    totals = cuda.device_array((lanes, losses.shape[1]) if is_table else (1, 1))
    if is_counted:
        sampler = to_device(resampling.sampler_for(model.n, len(losses)))
        times = cuda.device_array((len(losses), lanes))

    def fill(first: int, count: int, out: Any) -> None:
        for at in range(0, count, lanes):
            size = min(lanes, count - at)
            blocks = blocks_for(size * losses.shape[1])
            if is_counted:
                count_members[blocks_for(size), THREADS](key, first + at, size, sampler, times)
                counted_totals[blocks, THREADS](size, times, table, totals)
            elif is_table:
                picked_totals[blocks, THREADS](key, first + at, size, model.n, table, totals)
            simulate[blocks_for(size), THREADS](key, first + at, size, on_device, totals, out, at)

    return fill
