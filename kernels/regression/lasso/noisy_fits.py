"""The lasso on one design and one signal, for many draws of the noise e.

Two things make a fit cheap. It starts from the fit without noise, with that fit's Cholesky factor. And X'e is first
known only roughly, to within a rigorous margin: a column is computed in float64 once its gradient is within that margin
of λ. The others are then sure to meet the KKT conditions, so the solution and its residual are those of float64.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int32

from mcverify.kernels.compiler.jit import Array, inline, kernel, routine
from mcverify.kernels.numerics import rough_products
from mcverify.kernels.numerics.elementary import fma
from mcverify.kernels.numerics.linear import count_beyond, dot, largest_magnitude
from mcverify.kernels.regression.gram import Gram
from mcverify.kernels.regression.lasso import coordinate_descent as solver
from mcverify.kernels.regression.lasso import cpu_driver
from mcverify.kernels.regression.lasso.coordinate_descent import MEMBERS, SIZE, Problem, Workspace

# Beyond these, too many columns would be computed twice.
_LEAST_LAM = 1.5  # in SDs of X'e/n
_MOST_ROWS = 10_000
_ROOM = 256  # for the working set, at first


class Columns(NamedTuple):
    """X in the two forms that products with the noise read."""

    exact: Array  # X'
    rough: Array
    unit: float  # what a 1 in `rough` stands for


class Fits(NamedTuple):
    gram: Gram  # with room for every row
    columns: Columns
    signal: Array  # G·beta
    support: Array  # of beta. These columns are always computed in full
    scale: float  # sigma / n
    lam: float
    margin: float  # of a rough X'e, in products of the two integers' units; 0 if all of X'e is computed in full
    noiseless: Workspace


class Block(NamedTuple):
    """Working memory: a row of the first five for each draw of the noise, and the rest for the draw at hand."""

    noise: Array
    rounded: Array
    units: Array  # of X'e/n, for a 1 in `rough`
    rough: Array
    products: Array  # X'e, if there is no margin
    correlations: Array  # X'y/n
    is_exact: Array


def columns_of(design: Array) -> Columns:
    return Columns(np.ascontiguousarray(design.T), *rough_products.pack(design))


def prepare(gram: Gram, columns: Columns, signal: Array, support: Array, sigma: float, lam: float) -> Fits:
    n, p = gram.design.shape
    is_rough = n <= _MOST_ROWS and 4 * support.size <= p and lam >= _LEAST_LAM * sigma / math.sqrt(n)
    margin = rough_products.relative_error(n) * rough_products.NORM**2 if is_rough else 0.0
    noiseless = cpu_driver.solve(gram, signal, lam, True, cpu_driver.new_workspace(p, 64))[1]
    return Fits(gram, columns, signal, support, sigma / n, lam, margin, noiseless)


def working_memory(fits: Fits) -> tuple[Block, Workspace]:
    n, p = fits.gram.design.shape
    height = 64 if n + p <= 1 << 15 else 32 if n + p <= 1 << 18 else rough_products.GROUP
    rough_rows, exact_rows = (height, 0) if fits.margin else (0, height)
    block = Block(
        noise=np.empty((height, n)),
        rounded=np.zeros((rough_rows, n + n % 2), np.int16),
        units=np.empty(rough_rows),
        rough=np.empty((rough_rows, len(fits.columns.rough) * rough_products.PANEL), np.int32),
        products=np.empty((exact_rows, p)),
        correlations=np.empty(p),
        is_exact=np.empty(p, np.bool_),
    )
    return block, cpu_driver.new_workspace(p, max(_ROOM, fits.noiseless.indices.shape[1]))


@kernel
def correlate(fits: Fits, block: Block) -> None:
    """Multiply the block's noise by X."""
    if fits.margin == 0.0:
        np.dot(block.noise, fits.gram.design, block.products)
        return
    for row in range(len(block.noise)):
        unit = rough_products.round_vector(block.noise[row], block.rounded[row])
        block.units[row] = fits.scale * fits.columns.unit * unit
    rough_products.multiply(block.rounded, fits.columns.rough, block.rough)


@inline
def _exact_noise(fits: Fits, block: Block, row: int, j: int) -> float:
    return fits.scale * dot(fits.columns.exact[j], block.noise[row])


@routine
def _rivals(rough: Array, margin: float) -> tuple[int, int, int]:
    """The least size of a product that may be the largest; how many have it; and the sum of their positions."""
    top = count = total = int32(0)
    for j in range(rough.size):
        top = max(top, int32(abs(rough[j])))
    cutoff = int32(top - math.ceil(2.0 * margin))
    for j in range(rough.size):
        is_rival = int32(abs(rough[j])) >= cutoff
        count, total = int32(count + is_rival), int32(total + (int32(j) if is_rival else int32(0)))
    return cutoff, count, total


@inline
def noise_level(fits: Fits, block: Block, row: int) -> float:
    """‖X'e/n‖∞."""
    if fits.margin == 0.0:
        return fits.scale * largest_magnitude(block.products[row])
    rough, level = block.rough[row, : fits.signal.size], 0.0
    cutoff, count, position = _rivals(rough, fits.margin)
    for j in range(position if count == 1 else 0, position + 1 if count == 1 else rough.size):
        if abs(rough[j]) >= cutoff:
            level = max(level, abs(_exact_noise(fits, block, row, j)))
    return level


@inline
def _refine(fits: Fits, block: Block, row: int, j: int, space: Workspace) -> None:
    if not block.is_exact[j]:
        exact = fits.signal[j] + _exact_noise(fits, block, row, j)
        space.gradient[j] += exact - block.correlations[j]
        block.correlations[j], block.is_exact[j] = exact, True


@inline
def _refine_near_lam(fits: Fits, block: Block, row: int, space: Workspace) -> bool:
    """Compute in full the columns that might belong in the working set. Returns whether there was a new one."""
    cutoff, known = fits.lam - fits.margin * block.units[row], 0
    for j in space.indices[MEMBERS, : space.counters[SIZE]]:
        known += (abs(space.gradient[j]) >= cutoff) & block.is_exact[j]  # one that joined while λ was eased is not
    is_new = False
    for j in range(space.gradient.size if count_beyond(space.gradient, cutoff) > known else 0):
        if abs(space.gradient[j]) >= cutoff and not block.is_exact[j]:
            _refine(fits, block, row, j, space)
            is_new = True
    return is_new


@inline
def _start(fits: Fits, block: Block, row: int, space: Workspace) -> None:
    correlations, signal, noiseless = block.correlations, fits.signal, fits.noiseless
    if fits.margin == 0.0:
        for j in range(signal.size):
            correlations[j] = fma(fits.scale, block.products[row, j], signal[j])
    else:
        rough, unit = block.rough[row], block.units[row]
        for j in range(signal.size):
            correlations[j] = fma(unit, rough[j], signal[j])
        for j in range(signal.size):
            block.is_exact[j] = False
        for j in fits.support:
            _refine(fits, block, row, j, space)
    solver.copy_working_set(noiseless, space)
    for j in space.indices[MEMBERS, : space.counters[SIZE]]:
        space.gradient[j] = noiseless.gradient[j] + (correlations[j] - signal[j])


@inline
def attempt(fits: Fits, block: Block, row: int, space: Workspace) -> tuple[int, float, bool]:
    """Fit one draw, and answer as `advance` does. If something is lacking, supply it and start again."""
    gram, is_rough = fits.gram, fits.margin > 0.0
    problem = Problem(gram.rows, gram.slots, gram.largest_norm, len(gram.design), block.correlations, fits.lam)
    _start(fits, block, row, space)
    while True:
        for j in space.indices[MEMBERS, : space.counters[SIZE] if is_rough else 0]:
            _refine(fits, block, row, j, space)
        status, residual, converged = solver.advance(problem, space, True, is_rough)
        if status == solver.FINISHED and is_rough and _refine_near_lam(fits, block, row, space):
            continue
        if status != solver.HAS_GROWN:
            return status, residual, converged
