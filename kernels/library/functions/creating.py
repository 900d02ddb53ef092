"""New arrays. Numba has most of these, but takes a tenth of a second or more to compile each."""

import functools

from numba import types

from mcverify.kernels.library.emitting.arguments import as_shape, chosen, of_dimensions, whole, writable
from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    converted,
    copied,
    dtype_named,
    each_index,
    empty,
    flattened,
    full,
    present,
)
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    Operand,
    Variable,
    cast,
    ceil,
    common_type,
    each,
    larger,
    real,
    require,
    select,
    smaller,
    when,
)
from mcverify.kernels.library.functions.joining import nonzero
from mcverify.kernels.library.functions.views import diagonal


def _number(operand: Operand) -> Operand:
    return of_dimensions(operand, 0)


def _filled(item: int | None, shape: Operand, dtype: Operand = None) -> Array:
    lengths, kind = as_shape(shape), dtype_named(dtype) or types.float64
    return empty(lengths, kind) if item is None else full(lengths, item, kind)


def _filled_like(item: int | None, a: Operand, dtype: Operand = None) -> Array:
    array = as_array(a)
    return _filled(item, array.shape, array.dtype if dtype is None else dtype)


for _name, _item in (("empty", None), ("zeros", 0), ("ones", 1)):
    replaces(f"numpy.{_name}")(functools.partial(_filled, _item))
    replaces(f"numpy.{_name}_like")(functools.partial(_filled_like, _item))


@replaces("numpy.full")
def filled(shape: Operand, fill_value: Operand, dtype: Operand = None) -> Array:
    item = _number(fill_value)
    return full(as_shape(shape), item, dtype_named(dtype) or item.dtype)


@replaces("numpy.full_like")
def full_like(a: Operand, fill_value: Operand, dtype: Operand = None) -> Array:
    array = as_array(a)
    return filled(array.shape, fill_value, array.dtype if dtype is None else dtype)


@replaces(".fill")
def fill(a: Operand, value: Operand, /) -> None:
    writable(a)[()] = _number(value)


@replaces("numpy.array")
def array(values: Operand, /, dtype: Operand = None) -> Operand:
    """A number stays a number, where NumPy makes an array of no dimensions."""
    items = as_array(values)
    kind = dtype_named(dtype) or items.dtype
    return copied(items, kind) if isinstance(present(values), Array) else converted(items, kind)


@replaces("numpy.copy", ".copy")
def copy(a: Operand, /) -> Operand:
    return array(a)


@replaces("numpy.asarray")
def asarray(a: Operand, dtype: Operand = None) -> Operand:
    items = as_array(a)
    return converted(items, dtype_named(dtype) or items.dtype)


@replaces("numpy.arange")
def arange(start: Operand, /, stop: Operand = None, step: Operand = 1, dtype: Operand = None) -> Array:
    start, stop, step = map(_number, (0, start, step) if stop is None else (start, stop, step))
    kind = common_type(start, stop, step, 0)
    require(step != 0, "the step is zero", ZeroDivisionError)
    count = ceil((stop - start) / step)
    require(count < 2.0**62, "arange: cannot compute the length")
    out = empty([cast(larger(count, 0.0), types.intp)], dtype_named(dtype) or kind)
    first = cast(start, out.dtype)
    spacing = cast(start + step, out.dtype) - first  # as NumPy rounds it
    for index in each(out.size):
        out[index] = first + index * spacing
    return out


@replaces("numpy.linspace")
def linspace(start: Operand, stop: Operand, num: Operand = 50, endpoint: Operand = True) -> Array:
    start, stop, out = real(_number(start)), real(_number(stop)), empty(as_shape(whole(num)))
    spacing = (stop - start) / larger(out.size - select(endpoint, 1, 0), 1)
    for index in each(out.size):
        out[index] = index * spacing + start
    with when((out.size > 1) & endpoint):
        out[out.size - 1] = stop
    return out


def _set_diagonal(matrix: Array, offset: Operand, values: Operand) -> Array:
    diagonal(matrix, offset)[()] = values
    return matrix


@replaces("numpy.eye")
def eye(N: Operand, M: Operand = None, k: Operand = 0, dtype: Operand = None) -> Array:
    return _set_diagonal(_filled(0, (N, N if M is None else M), dtype), k, 1)


@replaces("numpy.identity")
def identity(n: Operand, dtype: Operand = None) -> Array:
    return eye(n, dtype=dtype)


@replaces("numpy.diag")
def diag(v: Operand, k: Operand = 0) -> Array:
    values = of_dimensions(v, 1, 2)
    if values.ndim == 2:
        return diagonal(values, k)
    size = values.size + abs(whole(k))
    return _set_diagonal(full([size, size], 0, values.dtype), k, values)


@replaces("numpy.fill_diagonal")
def fill_diagonal(a: Operand, val: Operand) -> None:
    target, values = diagonal(writable(a)), flattened(copied(val))
    for index in each(select(values.size > 0, target.size, 0)):
        target[index] = values[index % values.size]


def _triangle(is_upper: bool, m: Operand, k: Operand = 0) -> Array:
    matrix, k = of_dimensions(m, 2), whole(k)
    out = empty(matrix.shape, matrix.dtype)
    for row, column in each_index(out.shape):
        out[row, column] = select(column - row >= k if is_upper else column - row <= k, matrix[row, column], False)
    return out


def _triangle_indices(is_upper: bool, n: Operand, k: Operand = 0, m: Operand = None) -> tuple[Array, ...]:
    return nonzero(_triangle(is_upper, _filled(1, (n, n if m is None else m), types.boolean), k))


triu = replaces("numpy.triu")(functools.partial(_triangle, True))
tril = replaces("numpy.tril")(functools.partial(_triangle, False))
replaces("numpy.triu_indices")(functools.partial(_triangle_indices, True))
replaces("numpy.tril_indices")(functools.partial(_triangle_indices, False))


@supplies("numpy.meshgrid")
def meshgrid(x: Operand, y: Operand, /, *, indexing: Operand = "xy") -> tuple[Array, ...]:
    x, y = flattened(x), flattened(y)
    grids = x.view([x.size, y.size], [1, 0]), y.view([x.size, y.size], [0, 1])
    is_cartesian = chosen(indexing, "indexing", ("xy", "ij")) == "xy"
    return tuple(copied(grid.T if is_cartesian else grid) for grid in grids)


@supplies("scipy.linalg.toeplitz")
def toeplitz(c: Operand, r: Operand = None) -> Array:
    first_column, first_row = of_dimensions(c, 1), of_dimensions(c if r is None else r, 1)
    out = empty([first_column.size, first_row.size], common_type(first_column, first_row))
    for row in each(first_column.size):
        split = smaller(row + 1, first_row.size)
        out[row].along(0, 0, split)[()] = first_column.along(0, row, split, -1)
        out[row].along(0, split, first_row.size - split)[()] = first_row.along(0, 1, first_row.size - split)
    return out


@replaces("numpy.vander")
def vander(x: Operand, N: Operand = None, increasing: Operand = False) -> Array:
    points = of_dimensions(x, 1)
    out = empty(as_shape((points.size, points.size if N is None else N)), common_type(points, 0))
    for row in each(points.size):
        power = Variable(cast(1, out.dtype))
        for degree in each(out.shape[1]):
            out[row, select(increasing, degree, out.shape[1] - 1 - degree)] = power.value
            power.value *= points[row]
    return out
