"""Replicates of the lasso on a fixed design."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, subkernel
from mcverify.kernels.numerics.linear import largest_magnitude
from mcverify.kernels.random.draws import fill_noise
from mcverify.kernels.regression.gram import Gram
from mcverify.kernels.regression.lasso import coordinate_descent, cpu_driver
from mcverify.kernels.regression.lasso.coordinate_descent import (
    COEFFICIENTS,
    FINISHED,
    MEMBERS,
    SIZE,
    TOLERANCE,
    Problem,
    Workspace,
)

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


@subkernel
def block_height(n: int, p: int) -> int:
    """How many replicates share one product with X."""
    return 128 if n + p <= 1 << 15 else 32 if n + p <= 1 << 18 else 4


@kernel
def draw_noise(key: Word, first: int, model: Model, out: Array) -> None:
    """Unit-variance noise, a row for each replicate."""
    fill_noise(model.noise, model.df, key, first, NOISE, out)


@inline
def add_signal(products: Array, scale: float, signal: Array) -> float:
    """Turn X'e, for unit noise, into X'y/n in place. `scale` is sigma/n. Returns ‖X'e/n‖∞."""
    noise_level = scale * largest_magnitude(products)
    for j in range(products.size):
        products[j] = scale * products[j] + signal[j]
    return noise_level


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
    out[NOISE_LEVEL], out[SMALL_NOISE] = noise_level, 2.0 * noise_level <= model.lam
    # A residual that rounding could hide is not known to be small.
    out[KKT_RESIDUAL] = residual if converged or residual > 2.0 * TOLERANCE * model.lam else 2.0 * TOLERANCE * model.lam


@inline
def attempt(model: Model, gram: Gram, correlations: Array, noise_level: float, space: Workspace, out: Array) -> bool:
    """One replicate's outcomes, unless it needs Gram rows or room that are not there."""
    problem = Problem(gram.rows, gram.slots, gram.largest_norm, len(gram.design), correlations, model.lam)
    coordinate_descent.start(problem, space, False)
    status, residual, converged = coordinate_descent.advance(problem, space)
    if status == FINISHED:
        write_outcomes(model, correlations, noise_level, space, residual, converged, out)
    return status == FINISHED


@routine
def _attempt_rows(
    model: Model, gram: Gram, products: Array, space: Workspace, out: Array, at: int
) -> tuple[int, float]:
    """How many rows were solved before one fell short, and that one's noise level. No references are counted here."""
    for row in range(len(products)):
        noise_level = add_signal(products[row], model.sigma / len(gram.design), model.signal)
        if not attempt(model, gram, products[row], noise_level, space, out[:, at + row]):
            return row, noise_level
    return len(products), 0.0


@kernel
def simulate(key: Word, first: int, count: int, model: Model, gram: Gram, out: Array) -> None:
    n, p = gram.design.shape
    height = block_height(n, p)
    noise, products, space = np.empty((height, n)), np.empty((height, p)), cpu_driver.new_workspace(p, 64)
    for block in range(first // height * height, first + count, height):  # whole blocks: BLAS's bits depend on shape
        draw_noise(key, block, model, noise)
        np.dot(noise, gram.design, products)
        row, stop = max(first - block, 0), min(first + count - block, height)
        while row < stop:
            solved, noise_level = _attempt_rows(model, gram, products[row:stop], space, out, block + row - first)
            row += solved
            if row < stop:
                _, space, residual, converged = cpu_driver.solve(gram, products[row], model.lam, False, space)
                write_outcomes(
                    model, products[row], noise_level, space, residual, converged, out[:, block + row - first]
                )
                row += 1
