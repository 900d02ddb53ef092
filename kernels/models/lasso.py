"""Replicates of the lasso on a fixed design."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, kernel, routine
from mcverify.kernels.random.draws import fill_noise
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.kernels.regression.lasso import cpu_driver, noisy_fits
from mcverify.kernels.regression.lasso.coordinate_descent import (
    COEFFICIENTS,
    FINISHED,
    MEMBERS,
    SIZE,
    TOLERANCE,
    Workspace,
)
from mcverify.kernels.regression.lasso.noisy_fits import Block, Fits

ROWS = (
    "l2_error", "prediction_error", "noise_level", "support_size", "support_recovered", "kkt_residual", "small_noise",
    "off_support_error", "cone_bound", "basic_bound",
)  # fmt: skip
L2_ERROR, PREDICTION_ERROR, NOISE_LEVEL, SUPPORT_SIZE, SUPPORT_RECOVERED, KKT_RESIDUAL = range(6)
SMALL_NOISE, OFF_SUPPORT_ERROR, CONE_BOUND, BASIC_BOUND = range(6, 10)
NOISE = 0  # the substream


class Model(NamedTuple):
    noise: int
    df: float
    sigma: float
    lam: float
    beta: Array
    support: Array
    signal: Array  # G·beta


@kernel
def draw_noise(key: Word, first: int, model: Model, out: Array) -> None:
    """Unit-variance noise, a row for each replicate."""
    fill_noise(model.noise, model.df, key, first, NOISE, out)


@routine
def write_outcomes(
    model: Model,
    correlations: Array,
    noise_level: float,
    space: Workspace,
    residual: float,
    converged: bool,
    out: Array,
) -> None:
    """With Δ = b − beta, GΔ is (c − G·beta) − gradient, so only the two supports need a visit."""
    squares = prediction = on_support = off_support = 0.0
    size = hits = 0
    members, coefficients = space.indices[MEMBERS], space.vectors[COEFFICIENTS]
    for k in range(space.counters[SIZE] + model.support.size):
        if k < space.counters[SIZE]:
            j, estimate = members[k], coefficients[k]
            size, hits = size + (estimate != 0.0), hits + (estimate != 0.0 and model.beta[j] != 0.0)
        else:  # a true variable, unless the working set has covered it
            j, estimate, is_member = model.support[k - space.counters[SIZE]], 0.0, False
            for other in range(space.counters[SIZE]):
                is_member |= members[other] == j
            if is_member:
                continue
        error = estimate - model.beta[j]
        squares += error * error
        prediction += error * (correlations[j] - model.signal[j] - space.gradient[j])
        on_support += abs(error) if model.beta[j] != 0.0 else 0.0
        off_support += abs(error) if model.beta[j] == 0.0 else 0.0
    valid = 1.0 if converged else np.nan
    out[L2_ERROR], out[PREDICTION_ERROR] = valid * math.sqrt(squares), valid * max(prediction, 0.0)
    out[SUPPORT_SIZE], out[SUPPORT_RECOVERED] = valid * size, valid * (size == hits == model.support.size)
    out[OFF_SUPPORT_ERROR], out[CONE_BOUND] = valid * off_support, valid * 3.0 * on_support
    out[BASIC_BOUND] = valid * 3.0 * model.lam * on_support
    out[NOISE_LEVEL] = noise_level
    out[SMALL_NOISE] = 2.0 * noise_level <= model.lam * (1.0 + ROUNDING)  # ties count as they do for `noise_event`
    # A residual that rounding could hide is not known to be small.
    out[KKT_RESIDUAL] = residual if converged or residual > 2.0 * TOLERANCE * model.lam else 2.0 * TOLERANCE * model.lam


@routine
def _attempt_rows(
    model: Model, fits: Fits, block: Block, start: int, stop: int, space: Workspace, out: Array, at: int
) -> tuple[int, int]:
    """Row r goes to column at + r. Returns where it stopped, and why. No references are counted here."""
    for row in range(start, stop):
        status, residual, converged = noisy_fits.attempt(fits, block, row, space)
        if status != FINISHED:
            return row, status
        level = noisy_fits.noise_level(fits, block, row)
        write_outcomes(model, block.correlations, level, space, residual, converged, out[:, at + row])
    return stop, FINISHED


@kernel
def simulate(
    key: Word, first: int, count: int, model: Model, fits: Fits, block: Block, space: Workspace, out: Array
) -> None:
    height = len(block.noise)
    for top in range(first // height * height, first + count, height):  # whole blocks: BLAS's bits depend on shape
        draw_noise(key, top, model, block.noise)
        noisy_fits.correlate(fits, block)
        row, stop = max(first - top, 0), min(first + count - top, height)
        while row < stop:
            row, status = _attempt_rows(model, fits, block, row, stop, space, out, top - first)
            if status != FINISHED:
                space = cpu_driver.supply(fits.gram, space, status)[1]
