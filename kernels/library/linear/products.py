"""Products of vectors and matrices of any types and layouts, and covariances."""

from numba import types

from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    as_reals,
    broadcast_shape,
    broadcast_to,
    contiguous,
    converted,
    each_index,
    elementwise,
    empty,
    flattened,
    unwrapped,
)
from mcverify.kernels.library.emitting.stubs import replaces
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Pointer,
    Variable,
    common_type,
    each,
    larger,
    require,
    sqrt,
    when,
)
from mcverify.kernels.library.functions.joining import concatenate
from mcverify.kernels.library.functions.reductions import maximum, mean, minimum
from mcverify.kernels.library.native import products


def _times_vector(matrix: Array, vector: Array, out: Pointer) -> None:
    (rows, length), (row_step, column_step), weights = matrix.shape, matrix.steps, contiguous(vector).data
    if matrix.is_contiguous:
        products.dot_rows(matrix.data, rows, length, row_step, weights, out)
        return
    with when(row_step == 1):
        products.combine_rows(matrix.data, length, rows, column_step, weights, out)
    with when((row_step != 1) & (column_step == 1)):
        products.dot_rows(matrix.data, rows, length, row_step, weights, out)
    with when((row_step != 1) & (column_step != 1)):
        products.multiply(matrix.data, row_step, column_step, weights, 1, 1, rows, length, 1, out)


def multiply_into(left: Array, right: Array, out: Array) -> None:
    """For vectors and matrices of one type, whose lengths fit, and a contiguous result."""
    if out.dtype != types.float64:
        for index in each_index(out.shape):
            total, row, column = Variable(0), index[: left.ndim - 1], index[left.ndim - 1 :]
            for inner in each(right.shape[0]):
                total.value += left[(*row, inner)] * right[(inner, *column)]
            out[index] = total.value
    elif left.ndim == 1 and right.ndim == 1:
        out.data[0] = products.dot(contiguous(left).data, contiguous(right).data, left.size)
    elif right.ndim == 1:
        _times_vector(left, right, out.data)
    elif left.ndim == 1:
        _times_vector(right.T, left, out.data)
    else:
        products.multiply(left.data, *left.steps, right.data, *right.steps, *left.shape, right.shape[1], out.data)


@replaces("operator.matmul", "numpy.matmul")
def matmul(left: Operand, right: Operand, /) -> Operand:
    left, right = as_array(left), as_array(right)
    if not (left.ndim and right.ndim):
        raise NotCovered("it multiplies arrays, not numbers")
    kind = common_type(left, right)
    left, right = converted(left, kind), converted(right, kind)
    left_shape, right_shape = left.shape[-2:], right.shape[-2:]
    require(left_shape[-1] == right_shape[0], "matmul: the lengths of the shared axis differ")
    stack = broadcast_shape(left.shape[:-2], right.shape[:-2])
    out = empty([*stack, *left_shape[:-1], *right_shape[1:]], kind)
    if not stack:
        multiply_into(left, right, out)
        return unwrapped(out)
    left, right = broadcast_to(left, [*stack, *left_shape]), broadcast_to(right, [*stack, *right_shape])
    for index in each_index(stack):
        multiply_into(left[index], right[index], out[index])
    return out


@replaces("numpy.dot", ".dot")
def dot(a: Operand, b: Operand) -> Operand:
    a, b = as_array(a), as_array(b)
    if b.ndim > 2:
        raise NotCovered("its second factor must be a vector or a matrix")
    return matmul(a, b) if a.ndim and b.ndim else a * b


@replaces("numpy.inner")
def inner(a: Operand, b: Operand, /) -> Operand:
    b = as_array(b)
    return dot(a, b.T if b.ndim else b)


@replaces("numpy.vdot")
def vdot(a: Operand, b: Operand, /) -> Operand:
    return matmul(flattened(a), flattened(b))


@replaces("numpy.kron")
def kron(a: Operand, b: Operand) -> Array:
    a, b = contiguous(a), contiguous(b)
    if a.ndim != b.ndim:
        raise NotCovered("the factors must have the same number of dimensions")
    spread = a.view([item for length in a.shape for item in (length, 1)])
    product: Array = spread * b.view([item for length in b.shape for item in (1, length)])
    return product.view([first * second for first, second in zip(a.shape, b.shape, strict=True)])


def _variables_in_columns(values: Operand, rowvar: Operand) -> Array:
    array: Array = as_reals(values)
    if array.ndim not in (1, 2):
        raise NotCovered("it takes a vector or a matrix")
    if array.ndim == 1:
        return array.view([array.size, 1], array.steps * 2)
    return array.T if rowvar else array


@replaces("numpy.cov")
def cov(m: Operand, y: Operand = None, rowvar: Operand = True, bias: Operand = False, ddof: Operand = None) -> Operand:
    m = as_array(m)
    data = _variables_in_columns(m, rowvar)
    if y is not None:
        data = concatenate((data, _variables_in_columns(y, rowvar)), 1)
    if m.ndim == 2:
        require(data.shape[1] != 1, "the covariance of one variable is a number, not a matrix")
    deviations = data - mean(data, 0)
    scale = 1.0 / larger(data.shape[0] - (1 - bias if ddof is None else ddof), 0)
    result = matmul(deviations.T, deviations) * scale
    return result[0, 0] if m.ndim == 1 and y is None else result


@replaces("numpy.corrcoef")
def corrcoef(x: Operand, y: Operand = None, rowvar: Operand = True) -> Operand:
    matrix = cov(x, y, rowvar)
    if matrix.ndim == 0:
        return matrix / matrix
    size = matrix.shape[0]
    deviations = elementwise(sqrt, matrix.view([size], [size + 1]))
    for row, column in each_index(matrix.shape):
        matrix[row, column] = minimum(maximum(matrix[row, column] / deviations[row] / deviations[column], -1.0), 1.0)
    return matrix
