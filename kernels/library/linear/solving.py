"""Linear systems. Our loops solve the small, well-conditioned ones, and the routines that NumPy calls do the rest."""

import math
import sys
from typing import NamedTuple

from numba import types
from numpy.linalg import LinAlgError

from mcverify.kernels.library.emitting.arguments import of_dimensions, whole
from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    as_reals,
    broadcast_shape,
    broadcast_to,
    each_index,
    elementwise,
    empty,
    full,
)
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.symbols import lapack
from mcverify.kernels.library.emitting.usage import Items
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Variable,
    cast,
    each,
    instruction,
    larger,
    real,
    require,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.functions.creating import eye, tril, triu, vander
from mcverify.kernels.library.functions.reductions import all_true, amax, amin, total
from mcverify.kernels.library.functions.views import diagonal
from mcverify.kernels.library.linear.matrices import (
    LARGEST_OF_OURS,
    as_columns,
    as_matrix,
    as_square,
    copy_into,
    for_lapack,
    over_stacks,
    padded_rows,
    require_finite,
)
from mcverify.kernels.library.linear.products import matmul
from mcverify.kernels.library.linear.spectra import singular_values
from mcverify.kernels.library.native import factors
from mcverify.kernels.library.native.vectors import whole_vectors

_SINGULAR = "Singular matrix"
# Cancellation in one pivot magnifies the rounding in the next, so a zero pivot may come out as large as √ε.
_LEAST_SHARE_OF_DIAGONAL = 1e-7
_LEAST_SHARE_FOR_SCIPY = 1e-10  # of the largest entry, for a pivot


def _right_sides(b: Operand, rows: Operand) -> tuple[Array, Array]:
    """As given, and as a matrix."""
    sides = as_reals(of_dimensions(b, 1, 2))
    require(sides.shape[0] == rows, "the matrix and the right-hand side differ in their number of rows")
    return sides, as_columns(sides)


def _substitute(triangle: Array, is_lower: Operand, sides: Array) -> None:
    """The right-hand sides are in padded rows."""
    size, width = sides.shape[0], whole_vectors(sides.shape[1])
    factors.substitute(triangle.data, *triangle.steps, size, is_lower, sides.data, sides.steps[0], width)


@replaces("numpy.linalg.solve")
def solve(a: Operand, b: Operand) -> Array:
    return _solve(a, b, is_scipys=False)


def _solve(a: Operand, b: Operand, is_scipys: bool) -> Array:
    matrices, sides = as_array(a), as_array(b)
    stack = broadcast_shape(matrices.shape[:-2], sides.shape[:-2])
    if not stack:
        return _solve_one(matrices, sides, is_scipys)
    matrices, sides = (
        broadcast_to(part, [*stack, *part.shape[-2:]]) for part in (matrices, of_dimensions(sides, 1, 2, 3, 4))
    )
    out = empty(sides.shape)
    for index in each_index(stack):
        out[index] = _solve_one(matrices[index], sides[index], is_scipys)
    return out


def _solve_one(a: Operand, b: Operand, is_scipys: bool) -> Array:
    matrix = as_square(a)
    (given, sides), size = _right_sides(b, matrix.shape[0]), matrix.shape[0]
    out, is_solved = empty(given.shape), Variable(False)
    with when(size <= LARGEST_OF_OURS):
        triangle, solutions = padded_rows(matrix, sides)
        is_solved.value = factors.eliminate(triangle.data, size, triangle.steps[0]) != 0
        _substitute(triangle, False, solutions)
        copy_into(out, solutions)
    with when(~is_solved.value):
        factored, solutions, pivots = for_lapack(matrix), for_lapack(sides), empty([size], types.int32)
        status = lapack("dgesv", size, sides.shape[1], factored.data, size, pivots.data, solutions.data, size)
        require(status == 0, _SINGULAR, LinAlgError)
        if is_scipys:  # it chooses a method by the matrix's structure, and each calls other matrices singular
            least = amin(abs(diagonal(factored)))
            require(least > _LEAST_SHARE_FOR_SCIPY * amax(abs(matrix)), "the matrix is nearly singular", LinAlgError)
        copy_into(out, solutions)
    return out


@replaces("numpy.linalg.inv")
@over_stacks(lambda rows, columns: [rows, columns])
def inv(a: Operand) -> Array:
    matrix = as_square(a)
    return solve(matrix, eye(matrix.shape[0]))


@supplies("scipy.linalg.solve")
def checked_solve(a: Operand, b: Operand) -> Array:
    return _solve(require_finite(a), require_finite(b), is_scipys=True)


@supplies("scipy.linalg.inv")
@over_stacks(lambda rows, columns: [rows, columns])
def checked_inv(a: Operand) -> Array:
    matrix = require_finite(as_square(a))
    return _solve(matrix, eye(matrix.shape[0]), is_scipys=True)


class SlogdetResult(NamedTuple):
    sign: Operand
    logabsdet: Operand


@replaces("numpy.linalg.slogdet")
def slogdet(a: Operand) -> SlogdetResult:
    matrix, sign, logarithm = as_square(a), Variable(0.0), Variable(0.0)
    size = matrix.shape[0]
    pivots = empty([size])
    with when(size <= LARGEST_OF_OURS):
        (triangle,) = padded_rows(matrix)
        sign.value = factors.eliminate(triangle.data, size, triangle.steps[0])
        pivots[()] = diagonal(triangle)
    with when(sign.value == 0):
        factored, swaps = for_lapack(matrix), empty([size], types.int32)
        sign.value = lapack("dgetrf", size, size, factored.data, size, swaps.data) == 0
        for index in each(size):
            sign.value *= select(swaps[index] == index + 1, 1, -1)
            pivots[index] = factored[index, index]
    for index in each(size):
        sign.value *= select(pivots[index] < 0, -1, 1)
        logarithm.value += instruction("log", abs(pivots[index]))
    return SlogdetResult(sign.value + 0.0, select(sign.value == 0, -math.inf, logarithm.value))


@replaces("numpy.linalg.det")
@over_stacks(lambda rows, columns: [])
def det(a: Operand) -> Operand:
    sign, logarithm = slogdet(a)
    return sign * instruction("exp", logarithm)


def _is_factored(matrix: Array, factor: Array) -> Operand:
    """Turns a padded copy of the matrix into its upper Cholesky factor, if it is clearly positive definite."""
    is_clear = Variable(factors.cholesky(factor.data, factor.shape[0], factor.steps[0]))
    for index in each(factor.shape[0]):
        root = factor[index, index]
        is_clear.value &= root * root > _LEAST_SHARE_OF_DIAGONAL * matrix[index, index]
    return is_clear.value


@replaces("numpy.linalg.cholesky")
@over_stacks(lambda rows, columns: [rows, columns])
def cholesky(a: Operand, /, *, upper: Operand = False) -> Array:
    matrix = as_square(a) if upper else as_square(a).T
    (factor,), size, is_done = padded_rows(matrix), matrix.shape[0], Variable(False)
    with when(size <= LARGEST_OF_OURS):
        is_done.value = _is_factored(matrix, factor)
    with when(~is_done.value):
        factors.copy_block(matrix.data, *matrix.steps, size, size, factor.data, factor.steps[0])
        status = lapack("dpotrf", "L", size, factor.data, factor.steps[0])
        require(status == 0, "Matrix is not positive definite", LinAlgError)
    return triu(factor) if upper else tril(factor.T)


@supplies("scipy.linalg.cholesky")
def checked_cholesky(a: Operand, lower: Operand = False, *, check_finite: Operand = True) -> Array:
    return cholesky(require_finite(a) if check_finite else a, upper=not lower)


@supplies("scipy.linalg.cho_factor")
def cho_factor(a: Operand, lower: Operand = False, *, check_finite: Operand = True) -> tuple[Array, Operand]:
    """The other triangle, which SciPy leaves undefined, is zero."""
    return checked_cholesky(a, lower, check_finite=check_finite), lower


def _solved_in_turn(b: Operand, check_finite: Operand, *triangles: tuple[Array, Operand]) -> Array:
    first = triangles[0][0]
    given, sides = _right_sides(b, first.shape[0])
    if check_finite:
        require_finite(first)
        require_finite(given)
    (solutions,), out = padded_rows(sides), empty(given.shape)
    for triangle, is_lower in triangles:
        _substitute(triangle, is_lower, solutions)
    copy_into(out, solutions)
    return out


@supplies("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Operand, b: Operand, *, check_finite: Operand = True) -> Array:
    if not isinstance(c_and_lower, tuple) or len(c_and_lower) != 2:
        raise NotCovered("it takes a factor and whether that is lower, as a tuple")
    factor, is_lower = as_square(c_and_lower[0]), c_and_lower[1]
    across, down = factor.steps
    lower = factor.view(factor.shape, [select(is_lower, across, down), select(is_lower, down, across)])
    return _solved_in_turn(b, check_finite, (lower, True), (lower.T, False))


@supplies("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Operand, b: Operand, trans: Operand = 0, lower: Operand = False, *, check_finite: Operand = True
) -> Array:
    triangle = as_square(a)
    if trans not in (0, 1, "N", "T"):
        raise NotCovered("`trans` must be written as 0, 1, 'N' or 'T'")
    require(all_true(diagonal(triangle)), _SINGULAR, LinAlgError)
    is_lower = cast(lower, types.boolean)
    return _solved_in_turn(b, check_finite, (triangle.T, ~is_lower) if trans in (1, "T") else (triangle, is_lower))


def _by_normal_equations(design: Array, sides: Array, out: Array) -> Operand:
    """With a step of refinement, whose small size shows that they were as accurate as an orthogonal method."""
    gram = matmul(design.T, design)
    factor, first = padded_rows(gram, as_columns(matmul(design.T, sides)))
    is_sound = _is_factored(gram, factor)
    _substitute(factor, False, first)
    copy_into(out, first)
    (step,) = padded_rows(as_columns(matmul(design.T, sides - matmul(design, out))))
    _substitute(factor.T, True, step)
    _substitute(factor, False, step)
    solutions, is_small = as_columns(out), Variable(is_sound)
    for column in each(step.shape[1]):
        size, change = Variable(0.0), Variable(0.0)
        for row in each(step.shape[0]):
            solutions[row, column] += step[row, column]
            size.value += abs(solutions[row, column])
            change.value += abs(step[row, column])
        is_small.value &= change.value <= 1e-9 * size.value
    return is_small.value


@replaces("numpy.linalg.lstsq")
def lstsq(a: Operand, b: Operand, rcond: Operand = None, *, read: Items = None) -> tuple[Operand, ...]:
    design = as_matrix(a)
    (rows, columns), (given, sides) = design.shape, _right_sides(b, design.shape[0])
    count, longer, shorter = sides.shape[1], larger(rows, columns), smaller(rows, columns)
    cutoff = sys.float_info.epsilon * longer if rcond is None else real(of_dimensions(rcond, 0))
    out, rank = full([columns, *given.shape[1:]], 0.0), full([], shorter, types.int32)
    is_solved = Variable((shorter == 0) | (count == 0))
    with when(~is_solved.value & (rows >= columns) & (cutoff < 1e-9)):
        is_solved.value = _by_normal_equations(design, given, out)
    with when(~is_solved.value):
        factored, solutions = for_lapack(require_finite(design, LinAlgError)), full([count, longer], 0.0).T
        factors.copy_block(sides.data, *sides.steps[::-1], count, rows, solutions.data, longer)
        room = 1000 + 64 * (longer + count) + shorter * (shorter + count + 400)
        values, work, indices = empty([shorter]), empty([room]), empty([128 * shorter], types.int32)
        problem = (rows, columns, count, factored.data, rows, solutions.data, longer)
        status = lapack("dgelsd", *problem, values.data, cutoff, rank.data, work.data, room, indices.data)
        require(status == 0, "SVD did not converge in Linear Least Squares", LinAlgError)
        copy_into(out, solutions.along(0, 0, columns))
    residuals = values = empty([0])
    if read is None or read & {1, -3}:
        errors = as_columns(given - matmul(design, out))
        residuals = total(errors * errors, 0).along(0, 0, select((rank[()] == columns) & (rows > columns), count, 0))
    if read is None or read & {3, -1}:
        values = singular_values(design)
    return out, residuals, cast(rank[()], types.intp), values


@supplies("numpy.polyfit")
def polyfit(x: Operand, y: Operand, deg: Operand) -> Operand:
    points = as_reals(of_dimensions(x, 1))
    require((whole(deg) >= 0) & (points.size > 0), "it takes some points, and a degree that is not negative")
    powers = vander(points, deg + 1)
    scales = elementwise(sqrt, total(powers * powers, 0))
    cutoff = points.size * sys.float_info.epsilon
    return lstsq(powers / scales, of_dimensions(y, 1), cutoff, read=frozenset())[0] / scales
