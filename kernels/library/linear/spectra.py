"""Eigenvalues, singular values, orthogonal factors and norms. Vectors come from the routines that NumPy calls."""

import math
from typing import NamedTuple

from numba import types
from numpy.linalg import LinAlgError

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions, refuse
from mcverify.kernels.library.emitting.arrays import Array, as_reals, contiguous, elementwise, empty, unwrapped
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.symbols import lapack
from mcverify.kernels.library.emitting.usage import Items
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Variable,
    each,
    larger,
    real,
    require,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.functions.creating import eye, triu
from mcverify.kernels.library.functions.reductions import amax, amin, count_nonzero, total
from mcverify.kernels.library.linear.matrices import (
    as_matrix,
    as_square,
    for_lapack,
    over_stacks,
    padded_rows,
    require_finite,
)
from mcverify.kernels.library.linear.products import matmul, vdot
from mcverify.kernels.library.native import eigenvalues

_LARGEST_OF_OURS = 300  # rows
_SMALLEST_SHARE = 1e-6  # of the largest eigenvalue. Ours are right to about ten digits above it
_EPSILON = 2.0**-52


class EighResult(NamedTuple):
    eigenvalues: Operand
    eigenvectors: Operand


class SVDResult(NamedTuple):
    U: Operand
    S: Operand
    Vh: Operand


class QRResult(NamedTuple):
    Q: Operand
    R: Operand


def _by_bisection(matrix: Array, first: Operand, out: Array) -> Operand:
    """Whether the eigenvalues from `first` on were found, and none is too small to be accurate."""
    size, is_found = matrix.shape[0], Variable(False)
    with when((size > 2) & (size <= _LARGEST_OF_OURS)):
        (work,) = padded_rows(matrix, spare_rows=eigenvalues.SPARE_ROWS)
        is_found.value = eigenvalues.symmetric(work.data, size, first, out.data)
        least = _SMALLEST_SHARE * larger(abs(out[first]), abs(out[size - 1]))
        for index in each(first, size):
            is_found.value &= abs(out[index]) > least
    return is_found.value


def _dsyevd(matrix: Array, triangle: str, out: Array, with_vectors: bool) -> Array:
    size, vectors = matrix.shape[0], for_lapack(matrix)
    room, index_room = 1 + 70 * size + (2 * size * size if with_vectors else 0), 3 + 5 * size
    work = (empty([room]).data, room, empty([index_room], types.int32).data, index_room)
    status = lapack(
        "dsyevd", "V" if with_vectors else "N", triangle, size, vectors.data, larger(size, 1), out.data, *work
    )
    require(status == 0, "Eigenvalues did not converge", LinAlgError)
    return vectors


@replaces("numpy.linalg.eigvalsh")
@over_stacks(lambda rows, columns: [rows])
def eigvalsh(a: Operand, UPLO: Operand = "L") -> Array:
    matrix, triangle = as_square(a), chosen(UPLO, "UPLO", ("L", "U"))
    out = empty(matrix.shape[:1])
    with when(~_by_bisection(matrix if triangle == "L" else matrix.T, 0, out)):
        _dsyevd(matrix, triangle, out, with_vectors=False)
    return out


@supplies("scipy.linalg.eigvalsh")
def checked_eigvalsh(a: Operand) -> Array:
    return eigvalsh(require_finite(a))


@replaces("numpy.linalg.eigh")
def eigh(a: Operand, UPLO: Operand = "L", *, read: Items = None) -> EighResult:
    if read is not None and read <= {0, "eigenvalues"}:
        return EighResult(eigvalsh(a, UPLO), empty([0, 0]))
    matrix = as_square(a)
    values = empty(matrix.shape[:1])
    return EighResult(values, contiguous(_dsyevd(matrix, chosen(UPLO, "UPLO", ("L", "U")), values, with_vectors=True)))


def _dgesdd(matrix: Array, job: str, values: Array, left: Array, right: Array) -> None:
    """The vectors have contiguous columns."""
    (rows, columns), shorter = matrix.shape, values.size
    with when(shorter > 0):
        room = 70 * (rows + 2 * columns) + (1 if job == "N" else 4) * shorter * shorter
        problem = (rows, columns, for_lapack(require_finite(matrix, LinAlgError)).data, rows, values.data)
        vectors = (left.data, rows, right.data, larger(right.shape[0], 1))
        work = (empty([room]).data, room, empty([8 * shorter], types.int32).data)
        require(lapack("dgesdd", job, *problem, *vectors, *work) == 0, "SVD did not converge", LinAlgError)


def singular_values(matrix: Array, only_largest: bool = False) -> Array:
    """From the eigenvalues of the smaller Gram matrix, unless squaring would cost the smallest their accuracy."""
    (rows, columns), (across, down) = matrix.shape, matrix.steps
    size, is_tall = smaller(rows, columns), rows >= columns
    tall = matrix.view([larger(rows, columns), size], [select(is_tall, across, down), select(is_tall, down, across)])
    out, squares, first = empty([size]), empty([size]), size - 1 if only_largest else 0
    is_found = Variable(False)
    with when(size <= _LARGEST_OF_OURS):
        is_found.value = _by_bisection(matmul(tall.T, tall), first, squares)
    for index in each(select(is_found.value, size - first, 0)):
        out[index] = sqrt(squares[size - 1 - index])
    with when(~is_found.value):
        unused = out.view([0, 0])
        _dgesdd(matrix, "N", out, unused, unused)
    return out


@supplies("numpy.linalg.svdvals", "scipy.linalg.svdvals")
@over_stacks(lambda rows, columns: [smaller(rows, columns)])
def svdvals(x: Operand, /) -> Array:
    return singular_values(as_matrix(x))


@replaces("numpy.linalg.svd")
def svd(a: Operand, full_matrices: Operand = True, compute_uv: Operand = True, *, read: Items = None) -> Operand:
    if not compute_uv:
        return svdvals(a)
    matrix = as_matrix(a)
    if read is not None and read <= {1, "S"}:
        return SVDResult(empty([0, 0]), singular_values(matrix), empty([0, 0]))
    rows, columns = matrix.shape
    values = empty([smaller(rows, columns)])
    left = eye(rows if full_matrices else values.size, rows).T
    right = eye(columns, columns if full_matrices else values.size).T
    _dgesdd(matrix, "A" if full_matrices else "S", values, left, right)
    return SVDResult(contiguous(left), values, contiguous(right))


@replaces("numpy.linalg.pinv")
def pinv(a: Operand, rcond: Operand = 1e-15) -> Operand:
    left, values, right = svd(a, full_matrices=False)
    cutoff = of_dimensions(rcond, 0) * amax(values, initial=0.0)
    return matmul(right.T * elementwise(lambda value: select(value > cutoff, 1.0 / value, 0.0), values), left.T)


@replaces("numpy.linalg.matrix_rank")
def matrix_rank(A: Operand) -> Operand:
    matrix = as_matrix(A)
    values = singular_values(matrix)
    return count_nonzero(values > amax(values, initial=0.0) * larger(*matrix.shape) * _EPSILON)


@replaces("numpy.linalg.cond")
def cond(x: Operand) -> Operand:
    values = singular_values(as_matrix(x))
    require(values.size > 0, "cond is not defined on empty arrays", LinAlgError)
    return select(values[0] == 0, math.inf, values[0] / values[values.size - 1])


@replaces("numpy.linalg.qr")
def qr(a: Operand, mode: Operand = "reduced") -> Operand:
    factored, mode = for_lapack(as_matrix(a)), chosen(mode, "mode", ("reduced", "r"))
    rows, columns = factored.shape
    size, room = smaller(rows, columns), 1 + 64 * columns
    scales, work = empty([size]), empty([room])
    lapack("dgeqrf", rows, columns, factored.data, larger(rows, 1), scales.data, work.data, room)
    triangle = triu(factored.along(0, 0, size))
    if mode == "r":
        return triangle
    lapack("dorgqr", rows, size, size, factored.data, larger(rows, 1), scales.data, work.data, room)
    return QRResult(contiguous(factored.along(1, 0, size)), triangle)


def _vector_norm(x: Array, order: Operand, axis: Operand, keepdims: Operand) -> Operand:
    if order is None or (isinstance(order, int) and order == 2):
        if axis is None and not keepdims:
            return sqrt(vdot(x, x))
        return elementwise(sqrt, total(x * x, axis, keepdims=keepdims))
    sizes = abs(x)
    if isinstance(order, int) and order == 1:
        return total(sizes, axis, keepdims=keepdims)
    order, out = real(of_dimensions(order, 0)), Lanes(sizes, axis).reduced(keepdims)
    with when(order == math.inf):
        out[()] = amax(sizes, axis, keepdims=keepdims, initial=0.0)
    with when(order == -math.inf):
        out[()] = amin(sizes, axis, keepdims=keepdims)
    with when(order == 0):
        out[()] = count_nonzero(sizes, axis, keepdims=keepdims)
    with when((order != 0) & (abs(order) != math.inf)):
        out[()] = total(sizes**order, axis, keepdims=keepdims) ** (1.0 / order)
    return unwrapped(out)


def _matrix_norm(matrix: Array, order: Operand) -> Operand:
    if isinstance(order, str):
        is_nuclear = chosen(order, "ord", ("fro", "nuc")) == "nuc"
        return total(singular_values(matrix)) if is_nuclear else sqrt(vdot(matrix, matrix))
    if isinstance(order, int) and order == 2:
        values = singular_values(matrix, only_largest=True)
        return amax(values.along(0, 0, smaller(values.size, 1)), initial=0.0)
    if isinstance(order, int) and order == -2:
        return amin(singular_values(matrix))
    if isinstance(order, int) and abs(order) == 1:
        return amax(total(abs(matrix), 0), initial=0.0) if order > 0 else amin(total(abs(matrix), 0))
    order = of_dimensions(order, 0)
    if order.dtype != types.float64:
        raise NotCovered("the order of a matrix norm must be written in the call")
    require(order == math.inf, "the order of a matrix norm must be 1, -1, 2, -2, np.inf, 'fro' or 'nuc'")
    return amax(total(abs(matrix), 1), initial=0.0)


@replaces("numpy.linalg.norm")
def norm(x: Operand, ord: Operand = None, axis: Operand = None, keepdims: Operand = False) -> Operand:
    array = as_reals(x)
    if ord is None or (array.ndim == 1 if axis is None else not isinstance(axis, tuple)):
        return _vector_norm(contiguous(array), ord, axis, keepdims)
    refuse(axis=axis, keepdims=keepdims)
    return _matrix_norm(as_matrix(array), ord)
