"""`selection` on a GPU: a thread for each replicate."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Word
from mcverify.kernels.cuda.launch import THREADS, Fill, blocks_for, shared, to_device
from mcverify.kernels.models import selection
from mcverify.kernels.models.selection import Alphas, Model
from mcverify.kernels.models.winner_search import SPARE_STACK, STACK_ROWS, WORK_ROWS

_simulate_tile = shared(selection.simulate_tile)


@functools.cache
def kernel_for(wanted: int, alphas: Alphas) -> Any:
    """Compiled for each set of outcomes, so that what is not needed takes no registers."""

    @cuda.jit
    def simulate(key: Word, first: int, count: int, model: Model, out: Any) -> None:
        work = cuda.local.array((WORK_ROWS, 1), np.float64)
        stack = cuda.local.array((STACK_ROWS, SPARE_STACK), np.float64)
        for i in range(cuda.grid(1), count, cuda.gridsize(1)):
            _simulate_tile(key, first + i, model, alphas, wanted, work, stack, 1, out, i, i + 1)

    return simulate


def launcher(key: Word, model: Model, alphas: Alphas, wanted: int) -> Fill:
    simulate, on_device = kernel_for(wanted, alphas), to_device(model._replace(field=to_device(model.field)))
    return lambda first, count, out: simulate[blocks_for(count), THREADS](key, first, count, on_device, out)
