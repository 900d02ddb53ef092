"""`lasso` on a GPU: a thread for each replicate. Arrays have the lane last, so that neighbours read together."""

from typing import Any

import numpy as np
from numba import cuda

from mcverify.kernels.compiler.jit import Array, Word, inline, routine
from mcverify.kernels.cuda.launch import (
    THREADS,
    Fill,
    affordable_lanes,
    blocks_for,
    shared,
    to_device,
    with_few_registers,
)
from mcverify.kernels.models import lasso
from mcverify.kernels.models.lasso import NOISE, Model
from mcverify.kernels.numerics.linear import largest_magnitude
from mcverify.kernels.random import draws
from mcverify.kernels.regression.gram import Gram, form_all_rows
from mcverify.kernels.regression.lasso import coordinate_descent
from mcverify.kernels.regression.lasso.coordinate_descent import FINISHED, Problem, Workspace

_LANES, _COLUMNS = 4, 8  # of X'e that one thread sums in registers
_FIRST_CAPACITY = 16
_MOST_LANES = 1 << 18


@inline
def add_lane_signal(products: Array, scale: float, signal: Array) -> float:
    """Turn X'e, for unit noise, into X'y/n in place. `scale` is sigma/n. Returns ‖X'e/n‖∞."""
    noise_level = scale * largest_magnitude(products)
    for j in range(products.size):
        products[j] = scale * products[j] + signal[j]
    return noise_level


_noise_at, _add_signal = shared(draws.noise_at), shared(add_lane_signal)


@cuda.jit
def draw_noise(key: Word, first: int, count: int, law: int, df: float, noise: Any) -> None:
    for lane in range(cuda.grid(1), count, cuda.gridsize(1)):
        for i in range(noise.shape[0]):
            noise[i, lane] = _noise_at(law, df, key, first + lane, NOISE, i)


@cuda.jit
def multiply(design: Any, noise: Any, spacing: int, products: Any) -> None:
    """products = design' · noise, for _LANES · spacing lanes. The design's columns are padded."""
    sums, values = cuda.local.array((_COLUMNS, _LANES), np.float64), cuda.local.array(_LANES, np.float64)
    for task in range(cuda.grid(1), design.shape[1] // _COLUMNS * spacing, cuda.gridsize(1)):
        column, lane = np.uint64(task // spacing * _COLUMNS), np.uint64(task % spacing)
        for c in range(_COLUMNS):
            for k in range(_LANES):
                sums[c, k] = 0.0
        for i in range(design.shape[0]):
            for k in range(_LANES):
                values[k] = noise[i, lane + np.uint64(k * spacing)]
            for c in range(_COLUMNS):
                x = design[i, column + np.uint64(c)]
                for k in range(_LANES):
                    sums[c, k] += x * values[k]
        for c in range(_COLUMNS):
            for k in range(_LANES):
                products[column + np.uint64(c), lane + np.uint64(k * spacing)] = sums[c, k]


@cuda.jit
def add_signal(count: int, scale: float, signal: Any, products: Any, noise_levels: Any) -> None:
    for lane in range(cuda.grid(1), count, cuda.gridsize(1)):
        noise_levels[lane] = _add_signal(products[: signal.size, lane], scale, signal)


@routine
def solve_lane(
    model: Model, gram: Gram, correlations: Array, noise_level: float, spaces: Workspace, slot: int, out: Array
) -> bool:
    space = Workspace(
        spaces.gradient[:, slot], spaces.counters[:, slot], spaces.indices[:, :, slot], spaces.vectors[:, :, slot],
        spaces.gram[:, :, slot], spaces.factor[:, :, slot],
    )  # fmt: skip
    problem = Problem(gram.rows, gram.slots, gram.largest_norm, len(gram.design), correlations, model.lam)
    coordinate_descent.start(correlations, space, False)
    status, residual, converged = coordinate_descent.advance(problem, space, False, False)
    if status == FINISHED:
        lasso.write_outcomes(model, correlations, noise_level, space, residual, converged, out)
    return status == FINISHED


_solve_lane = shared(solve_lane)


@with_few_registers
def solve(
    lanes: Any,
    model: Model,
    gram: Gram,
    products: Any,
    noise_levels: Any,
    spaces: Workspace,
    is_solved: Any,
    out: Any,
    at: int,
) -> None:
    for slot in range(cuda.grid(1), lanes.size, cuda.gridsize(1)):
        lane = lanes[slot]
        correlations = products[: model.beta.size, lane]
        is_solved[lane] = _solve_lane(model, gram, correlations, noise_levels[lane], spaces, slot, out[:, at + lane])


class _Launcher:
    def __init__(self, key: Word, model: Model, gram: Gram) -> None:
        form_all_rows(gram)
        self.n, self.p = gram.design.shape
        padded = np.pad(gram.design, ((0, 0), (0, -self.p % _COLUMNS)))
        self.key, self.model, self.gram = key, to_device(model), to_device(gram._replace(design=padded))
        self.lanes = affordable_lanes(8 * (self.n + padded.shape[1]), _MOST_LANES)
        self.noise, self.products = (cuda.device_array((rows, self.lanes)) for rows in (self.n, padded.shape[1]))
        self.noise_levels, self.is_solved = (cuda.device_array(self.lanes), cuda.device_array(self.lanes, np.int8))
        self.capacity, self.spaces = min(self.p, _FIRST_CAPACITY), dict[int, Workspace]()

    def _workspaces(self, capacity: int) -> Workspace:
        if capacity not in self.spaces:
            lanes = affordable_lanes(8 * (self.p + 2 * capacity * (capacity + 4)), self.lanes)
            shapes = (self.p,), (4,), (3, capacity), (4, capacity), (capacity, capacity), (capacity, capacity)
            kinds = np.float64, np.int64, np.int64, np.float64, np.float64, np.float64
            self.spaces[capacity] = Workspace(
                *(cuda.device_array((*s, lanes), k) for s, k in zip(shapes, kinds, strict=True))
            )
        return self.spaces[capacity]

    def __call__(self, first: int, count: int, out: Any) -> None:
        model = self.model
        for at in range(0, count, self.lanes):
            size = min(self.lanes, count - at)
            spacing = -(-size // _LANES)
            draw_noise[blocks_for(size), THREADS](
                self.key, first + at, _LANES * spacing, model.noise, model.df, self.noise
            )
            multiply[blocks_for(spacing * self.p), THREADS](self.gram.design, self.noise, spacing, self.products)
            add_signal[blocks_for(size), THREADS](
                size, model.sigma / self.n, model.signal, self.products, self.noise_levels
            )
            self._solve(size, out, at)

    def _solve(self, size: int, out: Any, at: int) -> None:
        """Replicates whose working set outgrows its room start again with more."""
        pending, capacity = np.arange(size, dtype=np.int32), self.capacity
        while pending.size:
            spaces = self._workspaces(capacity)
            for start in range(0, pending.size, room := spaces.gradient.shape[1]):
                lanes = cuda.to_device(pending[start : start + room])
                solve[blocks_for(lanes.size), THREADS](
                    lanes, self.model, self.gram, self.products, self.noise_levels, spaces, self.is_solved, out, at
                )
            pending = np.flatnonzero(self.is_solved.copy_to_host()[:size] == 0).astype(np.int32)
            capacity = min(self.p, 2 * capacity)
            if 4 * pending.size > size:
                self.spaces.pop(self.capacity, None)
                self.capacity = capacity


def launcher(key: Word, model: Model, gram: Gram) -> Fill:
    return _Launcher(key, model, gram)
