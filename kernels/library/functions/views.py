"""Other shapes for the same items, which are views wherever NumPy's are."""

import functools
import math

from mcverify.kernels.library.emitting.arguments import as_shape, of_dimensions, whole, wholes
from mcverify.kernels.library.emitting.arrays import Array, as_array, contiguous, copied, empty, flattened, product
from mcverify.kernels.library.emitting.lanes import constant_axis
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import NotCovered, Operand, larger, require, select, site, smaller, when
from mcverify.kernels.library.functions.reductions import total


@replaces("numpy.expand_dims")
def expand_dims(a: Operand, axis: Operand) -> Array:
    array: Array = as_array(a)
    axis = constant_axis(axis, array.ndim + 1)
    if not array.ndim:
        return contiguous(array)
    steps = None if array.is_contiguous else [*array.steps[:axis], 0, *array.steps[axis:]]
    return array.view([*array.shape[:axis], 1, *array.shape[axis:]], steps)


def at_least(ndim: int, operand: Operand) -> Array:
    array: Array = as_array(operand)
    while array.ndim < ndim:
        array = expand_dims(array, 0)
    return array


replaces("numpy.atleast_1d")(functools.partial(at_least, 1))
replaces("numpy.atleast_2d")(functools.partial(at_least, 2))


@replaces("numpy.squeeze", ".squeeze")
def squeeze(a: Operand, axis: Operand) -> Operand:
    array = as_array(a)
    axis = constant_axis(axis, array.ndim)
    require(array.shape[axis] == 1, "cannot squeeze out an axis whose length is not 1")
    return array.transposed([axis, *(other for other in range(array.ndim) if other != axis)])[0]


def _in_order(array: Array) -> Array:
    """A contiguous array that shares the items if they prove to be in C's order, as those of `X[1:, :]` are."""
    if array.is_contiguous:
        return array
    shared = array.view(array.shape)
    axes = zip(array.shape, array.steps, shared.steps, strict=True)
    is_scattered: Operand = sum((length != 1) & (step != wanted) for length, step, wanted in axes) > 0
    spare = empty([select(is_scattered, array.size, 0)], array.dtype).view(array.shape)
    with when(is_scattered):
        spare[()] = array
    return Array(spare.type, site().builder.select(is_scattered.llvm, spare.llvm, shared.llvm))


@replaces("numpy.reshape", ".reshape")
def reshape(a: Operand, /, *shape: Operand) -> Array:
    array, lengths = at_least(1, a), as_shape(shape[0] if len(shape) == 1 else shape, least=-1)
    known = abs(product(lengths))
    missing = sum((length < 0) * 1 for length in lengths)
    lengths = [select(length < 0, array.size // larger(known, 1), length) for length in lengths]
    fits = (product(lengths) == array.size) & (missing <= select(known > 0, 1, 0))
    fits &= math.prod(1.0 * length for length in lengths) < 2.0**62
    require(fits, "cannot reshape the array into this shape")
    if array.is_contiguous:
        return array.view(lengths)
    if array.ndim == 1:
        return array.view(lengths, [array.steps[0] * product(lengths[axis + 1 :]) for axis in range(len(lengths))])
    return _in_order(array).view(lengths).read_only()  # NumPy's may be a view, so a write to this copy would be lost


@replaces("numpy.ravel", ".ravel")
def ravel(a: Operand) -> Array:
    array = at_least(1, a)
    if array.type.layout != "A":
        return flattened(array)
    return flattened(_in_order(array)).read_only()


@replaces(".flatten")
def flatten(a: Operand) -> Array:
    return flattened(copied(a))


@replaces(".item")
def only_item(a: Operand) -> Operand:
    values = flattened(a)
    require(values.size == 1, "can only convert an array of size 1 to a Python scalar")
    return values[0]


@replaces("numpy.swapaxes", ".swapaxes")
def swapaxes(a: Operand, axis1: Operand, axis2: Operand) -> Array:
    array: Array = as_array(a)
    first, second = constant_axis(axis1, array.ndim), constant_axis(axis2, array.ndim)
    return array.transposed([{first: second, second: first}.get(axis, axis) for axis in range(array.ndim)])


@replaces("numpy.transpose", ".transpose")
def transpose(a: Operand, /, *axes: Operand) -> Array:
    array: Array = as_array(a)
    order = [constant_axis(axis, array.ndim) for axis in (axes[0] if axes and isinstance(axes[0], tuple) else axes)]
    if sorted(order) != list(range(array.ndim)):
        raise NotCovered("it takes each axis once")
    return array.transposed(order)


@supplies("numpy.ix_")
def open_mesh(*sequences: Operand) -> tuple[Array, ...]:
    vectors = [contiguous(wholes(of_dimensions(sequence, 1))) for sequence in sequences]
    axes = range(len(vectors))
    return tuple(vectors[place].view([vectors[axis].size if axis == place else 1 for axis in axes]) for place in axes)


@replaces("numpy.flip")
def flip(m: Operand, axis: Operand = None) -> Array:
    array = of_dimensions(m, 1, 2, 3, 4)
    for item in range(array.ndim) if axis is None else [constant_axis(axis, array.ndim)]:
        array = array.along(item, larger(array.shape[item] - 1, 0), array.shape[item], -1)
    return array


@replaces("numpy.diagonal", ".diagonal")
def diagonal(a: Operand, offset: Operand = 0) -> Array:
    matrix, offset = of_dimensions(a, 2), whole(offset)
    (rows, columns), (row_step, column_step) = matrix.shape, matrix.steps
    top, left = smaller(larger(-offset, 0), rows), smaller(larger(offset, 0), columns)
    count = smaller(rows - top, columns - left)
    return matrix.view([count], [row_step + column_step], top * row_step + left * column_step).read_only()


@replaces("numpy.trace", ".trace")
def trace(a: Operand, offset: Operand = 0) -> Operand:
    return total(diagonal(a, offset))


@replaces("numpy.lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Operand, window_shape: Operand) -> Array:
    vector, width = of_dimensions(x, 1), whole(window_shape)
    require((width >= 0) & (width <= vector.size), "the window must fit in the array")
    return vector.view([vector.size - width + 1, width], vector.steps * 2).read_only()
