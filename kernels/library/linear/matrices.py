"""Matrices as arguments, and their copies in the layouts that our loops and LAPACK work in."""

import functools
from collections.abc import Callable

from numpy.linalg import LinAlgError

from mcverify.kernels.library.emitting.arguments import of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, Shape, as_array, as_reals, each_index, empty
from mcverify.kernels.library.emitting.values import Operand, require
from mcverify.kernels.library.functions.reductions import total
from mcverify.kernels.library.functions.views import expand_dims
from mcverify.kernels.library.native import factors
from mcverify.kernels.library.native.vectors import WIDTH, whole_vectors

LARGEST_OF_OURS = 72  # rows, beyond which LAPACK's blocked elimination is quicker


def as_matrix(a: Operand) -> Array:
    matrix: Array = as_reals(of_dimensions(a, 2))
    return matrix


def as_square(a: Operand) -> Array:
    matrix = as_matrix(a)
    require(matrix.shape[0] == matrix.shape[1], "the matrix must be square", LinAlgError)
    return matrix


def as_columns(array: Array) -> Array:
    return expand_dims(array, 1) if array.ndim == 1 else array


def require_finite(a: Operand, error: type[Exception] = ValueError) -> Array:
    array: Array = as_reals(a)
    require(total(array * 0.0) == 0, "array must not contain infs or NaNs", error)
    return array


def copy_into(out: Array, matrix: Array) -> None:
    """Into a contiguous array with the same number of items."""
    factors.copy_block(matrix.data, *matrix.steps, *matrix.shape, out.data, matrix.shape[1])


def for_lapack(matrix: Array) -> Array:
    """A copy whose columns are contiguous."""
    out = empty(matrix.shape[::-1])
    copy_into(out, matrix.T)
    return out.T


def padded_rows(*blocks: Array, spare_rows: int = 0) -> list[Array]:
    """Copies of these matrices side by side, each padded with zeros to whole vectors, and on cache lines."""
    rows, stride = blocks[0].shape[0], sum(whole_vectors(block.shape[1]) for block in blocks)
    memory, copies = empty([(rows + spare_rows) * stride + WIDTH]), []
    offset = (-memory.data.address & 63) >> 3
    for block in blocks:
        copies.append(memory.view(block.shape, [stride, 1], offset))
        factors.copy_padded(block.data, *block.steps, *block.shape, copies[-1].data, stride)
        offset = offset + whole_vectors(block.shape[1])
    return copies


def over_stacks(shape_of: Callable[..., Shape]) -> Callable[[Callable[..., Operand]], Callable[..., Operand]]:
    """Let a function of one matrix take a stack of them. `shape_of(rows, columns)` is the shape of one result."""

    def decorate(function: Callable[..., Operand]) -> Callable[..., Operand]:
        @functools.wraps(function)
        def version(a: Operand, *positional: Operand, **keywords: Operand) -> Operand:
            stack = as_array(a)
            if stack.ndim <= 2:
                return function(stack, *positional, **keywords)
            out = empty([*stack.shape[:-2], *shape_of(*stack.shape[-2:])])
            for index in each_index(stack.shape[:-2]):
                out[index] = function(stack[index], *positional, **keywords)
            return out

        return version

    return decorate
