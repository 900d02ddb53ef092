"""Intervals for the lowest-numbered variable that the lasso selects."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine
from mcverify.kernels.models.lasso import Model, draw_noise
from mcverify.kernels.numerics import cholesky, truncated
from mcverify.kernels.numerics.linear import copy, dot
from mcverify.kernels.regression.lasso import cpu_driver, noisy_fits
from mcverify.kernels.regression.lasso.coordinate_descent import (
    ACTIVE,
    ACTIVE_SIZE,
    COEFFICIENTS,
    FINISHED,
    MEMBERS,
    STEP,
    Workspace,
)
from mcverify.kernels.regression.lasso.noisy_fits import Block, Fits

ROWS = (
    "selected", "target", "naive_error", "naive_length", "polyhedral_pivot", "polyhedral_length", "split_selected",
    "split_error", "split_full_error", "split_length",
)  # fmt: skip
SELECTED, TARGET, NAIVE_ERROR, NAIVE_LENGTH, POLYHEDRAL_PIVOT, POLYHEDRAL_LENGTH = range(6)
SPLIT_SELECTED, SPLIT_ERROR, SPLIT_FULL_ERROR, SPLIT_LENGTH = range(6, 10)
WHOLE_SAMPLE = (1 << SPLIT_SELECTED) - 1
_SINGULAR = 1e-11


class Intervals(NamedTuple):
    alpha: float
    z: float
    columns: Array  # of X', on the rows that do not select for the split
    mean: Array  # X·beta on those


@inline
def _variable(space: Workspace, position: int) -> int:
    """Of those that are selected, in the order of the solver's factor."""
    return space.indices[MEMBERS, space.indices[ACTIVE, position]]


@routine
def _influence_on_lowest(space: Workspace) -> int:
    """Returns the lowest-numbered variable's position. Its column of the factor's inverse goes to the row STEP."""
    lowest = 0
    for i in range(space.counters[ACTIVE_SIZE]):
        lowest = i if _variable(space, i) < _variable(space, lowest) else lowest
    cholesky.inverse_column(space.factor, lowest, space.vectors[STEP, : space.counters[ACTIVE_SIZE]])
    return lowest


@routine
def _same_data(model: Model, intervals: Intervals, wanted: int, block: Block, space: Workspace, out: Array) -> None:
    lowest, influence = _influence_on_lowest(space), space.vectors[STEP]
    sd, error = model.sigma * math.sqrt(influence[lowest] / block.noise.shape[1]), 0.0
    below, above = -np.inf, np.inf  # how far the estimate can move, in SDs, before a sign changes
    for i in range(space.counters[ACTIVE_SIZE]):
        j = _variable(space, i)
        error += influence[i] * (block.correlations[j] - model.signal[j]) / sd
        move = -space.vectors[COEFFICIENTS, space.indices[ACTIVE, i]] * influence[lowest] / influence[i] / sd
        below, above = (max(below, move), above) if move < 0.0 else (below, min(above, move))
    out[TARGET], out[NAIVE_ERROR], out[NAIVE_LENGTH] = _variable(space, lowest), abs(error), 2.0 * intervals.z * sd
    truncation = truncated.Truncation(below, above, False, np.inf)  # centred on the estimate
    out[POLYHEDRAL_PIVOT] = truncated.pivot(0.0, -error, truncation)
    if wanted >> POLYHEDRAL_LENGTH & 1:
        low, high = truncated.interval(0.0, truncation, intervals.alpha)
        out[POLYHEDRAL_LENGTH] = sd * (high - low)


@routine
def _other_rows(model: Model, intervals: Intervals, noise: Array, space: Workspace, out: Array) -> None:
    """The solver's factor, which has served, makes way for that of the other rows."""
    columns, influence, count = intervals.columns, space.vectors[STEP], space.counters[ACTIVE_SIZE]
    for i in range(count):
        column = columns[_variable(space, i)]
        for other in range(i):
            influence[other] = dot(column, columns[_variable(space, other)])
        if not cholesky.append(space.factor, influence[:i], dot(column, column), _SINGULAR):
            return  # no least-squares fit: a failure
    lowest = _influence_on_lowest(space)
    sd, error, projection = model.sigma * math.sqrt(influence[lowest]), 0.0, 0.0
    for i in range(count):
        error += influence[i] * model.sigma * dot(columns[_variable(space, i)], noise)
        projection += influence[i] * dot(columns[_variable(space, i)], intervals.mean)
    out[SPLIT_ERROR], out[SPLIT_LENGTH] = abs(error) / sd, 2.0 * intervals.z * sd
    out[SPLIT_FULL_ERROR] = abs(projection + error - model.beta[_variable(space, lowest)]) / sd


@routine
def _attempt_rows(
    model: Model, intervals: Intervals, wanted: int, noise: Array, fits: Fits, block: Block, start: int, stop: int,
    space: Workspace, out: Array, at: int,
) -> tuple[int, int]:  # fmt: skip
    """Row r goes to column at + r. Returns where it stopped, and why. No references are counted here."""
    selecting = block.noise.shape[1]
    is_split = selecting < noise.shape[1]
    for row in range(start, stop):
        status, _, converged = noisy_fits.attempt(fits, block, row, space)
        if status != FINISHED:
            return row, status
        column, is_selected = out[:, at + row], space.counters[ACTIVE_SIZE] > 0
        for outcome in range(SPLIT_SELECTED, len(ROWS)) if is_split else range(SELECTED, SPLIT_SELECTED):
            column[outcome] = np.nan
        if converged:
            column[SPLIT_SELECTED if is_split else SELECTED] = is_selected
        if converged and is_selected and is_split:
            _other_rows(model, intervals, noise[row, selecting:], space, column)
        elif converged and is_selected:
            _same_data(model, intervals, wanted, block, space, column)
    return stop, FINISHED


@kernel
def simulate(
    key: Word, first: int, count: int, model: Model, intervals: Intervals, wanted: int, fits: Fits, block: Block,
    space: Workspace, out: Array,
) -> None:  # fmt: skip
    """The wanted outcomes are all of the whole sample, or all of the split: `fits` then has the rows that select."""
    height, selecting = block.noise.shape
    noise = np.empty((height, selecting + (intervals.mean.size if wanted & ~WHOLE_SAMPLE else 0)))
    for top in range(first // height * height, first + count, height):
        draw_noise(key, top, model, noise)
        for row in range(height):
            copy(noise[row], block.noise[row])
        noisy_fits.correlate(fits, block)
        row, stop = max(first - top, 0), min(first + count - top, height)
        while row < stop:
            row, status = _attempt_rows(
                model, intervals, wanted, noise, fits, block, row, stop, space, out, top - first
            )
            if status != FINISHED:
                space = cpu_driver.supply(fits.gram, space, status)[1]
