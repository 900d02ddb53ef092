"""`selection` on a GPU: a thread for each replicate."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Word
from mcverify.kernels.cuda import screening
from mcverify.kernels.cuda.launch import THREADS, Fill, blocks_for, shared, to_device
from mcverify.kernels.cuda.screening import TOO_CLOSE
from mcverify.kernels.models import selection
from mcverify.kernels.models.selection import BIAS, ERROR, OWN, WINNER, WORK_ROWS, Model

_OF_THE_WINNER = 1 << ERROR | 1 << WINNER | 1 << BIAS

_simulate_tile, _winner = shared(selection.simulate_tile), shared(screening.winner)


@functools.cache
def kernel_for(wanted: int, is_absolute: bool, is_screened: bool) -> Any:
    """Compiled for each set of outcomes, so that what is not needed takes no registers."""

    @cuda.jit
    def simulate(key: Word, first: int, count: int, model: Model, means: screening.Means, out: Any) -> None:
        work, i = cuda.local.array((WORK_ROWS, 1), np.float64), np.uint64(cuda.grid(1))
        while i < np.uint64(count):
            at, index, noise = np.int64(i), TOO_CLOSE, 0.0
            if is_screened:
                index, noise = _winner(key, first + at, OWN, means, is_absolute)
            if index == TOO_CLOSE:
                _simulate_tile(key, first + at, model, wanted, work, 1, out, at, at + 1)
            else:
                if wanted >> ERROR & 1:
                    out[ERROR, i] = abs(noise)
                if wanted >> BIAS & 1:
                    out[BIAS, i] = noise
                if wanted >> WINNER & 1:
                    out[WINNER, i] = index
            i += np.uint64(cuda.gridsize(1))

    return simulate


def launcher(key: Word, model: Model, wanted: int) -> Fill:
    is_plain = not wanted & ~_OF_THE_WINNER and model.rho == 0
    is_screened = bool(is_plain and np.nanmax(np.abs(model.theta)) <= screening.LARGEST_MEAN)
    simulate, on_device = kernel_for(wanted, model.is_absolute, is_screened), to_device(model)
    means = to_device(screening.means_of(model.theta))
    return lambda first, count, out: simulate[blocks_for(count), THREADS](key, first, count, on_device, means, out)
