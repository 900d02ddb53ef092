"""Intervals for the lowest-numbered variable that the lasso selects."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, kernel, subkernel
from mcverify.kernels.models.lasso import Model, add_signal, block_height, draw_noise
from mcverify.kernels.numerics import cholesky, truncated
from mcverify.kernels.numerics.linear import copy, dot
from mcverify.kernels.regression.gram import Gram
from mcverify.kernels.regression.lasso import cpu_driver
from mcverify.kernels.regression.lasso.coordinate_descent import ACTIVE, ACTIVE_SIZE, COEFFICIENTS, MEMBERS, Workspace

ROWS = (
    "selected", "target", "naive_error", "naive_length", "polyhedral_pivot", "polyhedral_length", "split_selected",
    "split_error", "split_full_error", "split_length",
)  # fmt: skip
SELECTED, TARGET, NAIVE_ERROR, NAIVE_LENGTH, POLYHEDRAL_PIVOT, POLYHEDRAL_LENGTH = range(6)
SPLIT_SELECTED, SPLIT_ERROR, SPLIT_FULL_ERROR, SPLIT_LENGTH = range(6, 10)
WHOLE_SAMPLE = (1 << SPLIT_SELECTED) - 1
_SINGULAR = 1e-11


class Split(NamedTuple):
    gram: Gram  # of the rows that select
    signal: Array
    lam: float
    columns: Array  # (p, the other rows)
    mean: Array  # X·beta on those


@subkernel
def _selected(space: Workspace) -> tuple[Array, int]:
    """The selected variables, in the order of the solver's factor, and the position of the lowest."""
    chosen, lowest = np.empty(space.counters[ACTIVE_SIZE], np.int64), 0
    for i in range(chosen.size):
        chosen[i] = space.indices[MEMBERS, space.indices[ACTIVE, i]]
        lowest = i if chosen[i] < chosen[lowest] else lowest
    return chosen, lowest


@subkernel
def _same_data(
    model: Model, n: int, alpha: float, z: float, wanted: int, correlations: Array, space: Workspace, out: Array
) -> None:
    chosen, lowest = _selected(space)
    out[SELECTED] = chosen.size > 0
    if chosen.size == 0:
        return
    influence = np.empty(chosen.size)
    cholesky.inverse_column(space.factor, lowest, influence)
    sd, error = model.sigma * math.sqrt(influence[lowest] / n), 0.0
    below, above = -np.inf, np.inf  # how far the estimate can move, in SDs, before a sign changes
    for i, j in enumerate(chosen):
        error += influence[i] * (correlations[j] - model.signal[j]) / sd
        move = -space.vectors[COEFFICIENTS, space.indices[ACTIVE, i]] * influence[lowest] / influence[i] / sd
        below, above = (max(below, move), above) if move < 0.0 else (below, min(above, move))
    out[TARGET], out[NAIVE_ERROR], out[NAIVE_LENGTH] = chosen[lowest], abs(error), 2.0 * z * sd
    truncation = truncated.Truncation(below, above, False, np.inf)  # centred on the estimate
    out[POLYHEDRAL_PIVOT] = truncated.pivot(0.0, -error, truncation)
    if wanted >> POLYHEDRAL_LENGTH & 1:
        low, high = truncated.interval(0.0, truncation, alpha)
        out[POLYHEDRAL_LENGTH] = sd * (high - low)


@subkernel
def _other_rows(model: Model, split: Split, z: float, noise: Array, space: Workspace, out: Array) -> None:
    chosen, lowest = _selected(space)
    out[SPLIT_SELECTED] = chosen.size > 0
    factor, influence = np.empty((chosen.size, chosen.size)), np.empty(chosen.size)
    for i, j in enumerate(chosen):
        for other in range(i):
            influence[other] = dot(split.columns[j], split.columns[chosen[other]])
        if not cholesky.append(factor, influence[:i], dot(split.columns[j], split.columns[j]), _SINGULAR):
            return  # no least-squares fit: a failure
    if chosen.size == 0:
        return
    cholesky.inverse_column(factor, lowest, influence)
    sd, error, projection = model.sigma * math.sqrt(influence[lowest]), 0.0, 0.0
    for i, j in enumerate(chosen):
        error += influence[i] * model.sigma * dot(split.columns[j], noise)
        projection += influence[i] * dot(split.columns[j], split.mean)
    out[SPLIT_ERROR], out[SPLIT_LENGTH] = abs(error) / sd, 2.0 * z * sd
    out[SPLIT_FULL_ERROR] = abs(projection + error - model.beta[chosen[lowest]]) / sd


@kernel
def simulate(
    key: Word,
    first: int,
    count: int,
    model: Model,
    gram: Gram,
    split: Split,
    alpha: float,
    z: float,
    wanted: int,
    out: Array,
) -> None:
    n, p = gram.design.shape
    height, selecting = block_height(n, p), len(split.gram.design)
    noise, first_noise = np.empty((height, n)), np.empty((height, selecting))
    products, first_products = np.empty((height, p)), np.empty((height, p))
    space = cpu_driver.new_workspace(p, 64)
    for block in range(first // height * height, first + count, height):
        draw_noise(key, block, model, noise)
        if wanted & WHOLE_SAMPLE:
            np.dot(noise, gram.design, products)
        if wanted & ~WHOLE_SAMPLE:
            for row in range(height):
                copy(noise[row], first_noise[row])
            np.dot(first_noise, split.gram.design, first_products)
        for replicate in range(max(block, first), min(block + height, first + count)):
            row, column = replicate - block, out[:, replicate - first]
            column[:] = np.nan
            if wanted & WHOLE_SAMPLE:
                add_signal(products[row], model.sigma / n, model.signal)
                _, space, _, converged = cpu_driver.solve(gram, products[row], model.lam, True, space)
                if converged:
                    _same_data(model, n, alpha, z, wanted, products[row], space, column)
            if wanted & ~WHOLE_SAMPLE:
                add_signal(first_products[row], model.sigma / selecting, split.signal)
                _, space, _, converged = cpu_driver.solve(split.gram, first_products[row], split.lam, True, space)
                if converged:
                    _other_rows(model, split, z, noise[row, selecting:], space, column)
