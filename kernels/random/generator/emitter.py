"""The methods' operations as instructions in the function that is being compiled.

Only glue is written there: checks, allocation, and one loop for a formula. The draws are made by cached kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.np import numpy_support

from mcverify.kernels.library.emitting import arrays
from mcverify.kernels.library.emitting.arrays import Array
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    Value,
    Variable,
    as_value,
    call,
    cast,
    each,
    require,
    select,
    when,
)
from mcverify.kernels.library.linear.products import matmul
from mcverify.kernels.random import buffered, filling
from mcverify.kernels.random.filling import Law
from mcverify.kernels.random.generator.methods import Methods
from mcverify.kernels.random.generator.operations import DType, Shape, Size, Values, shape_of


class Formula(Value):
    """An array whose items are computed only where they are read, so that arithmetic on it makes no loop of its own."""

    def __init__(self, shape: Shape, item: Callable[[Operand], Operand], array: Array | None = None) -> None:
        self._shape, self.ndim, self.item, self.array = shape, len(shape), item, array

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> NumbaType:
        with when(False):
            return self.item(0).dtype

    def operate(self, operation: Callable[..., Any], *operands: Operand) -> Operand:
        return _mapped(operation, *operands)


def _mapped(function: Callable[..., Operand], *operands: Operand) -> Operand:
    """A function of numbers, applied to numbers or to formulas of one shape."""
    formulas = [operand for operand in operands if isinstance(operand, Formula)]
    if not formulas:
        return function(*operands)

    def item(position: Operand) -> Operand:
        return function(*(operand.item(position) if isinstance(operand, Formula) else operand for operand in operands))

    return Formula(formulas[0].shape, item)


def _formula_of(array: Array) -> Formula:
    array = arrays.contiguous(array)
    return Formula(array.shape, lambda position: array.data[position], array)


def _flat(array: Array) -> Array:
    return array.view([array.size])


def realised(values: Values) -> Operand:
    """A formula as an array, and anything else as it is."""
    if not isinstance(values, Formula):
        return values
    if values.array is not None:
        return values.array
    out = arrays.empty(values.shape, values.dtype)
    for position in each(out.size):
        out.data[position] = values.item(position)
    return out


class Emitter(Methods):
    def __init__(self, address: Value) -> None:
        self.address = address

    def _array(self, values: Values, kind: type | None = None) -> Values:
        if isinstance(values, int | float):
            if abs(values) > 2**63:
                raise NotCovered("this number does not fit in an int64")
            return kind(values) if kind else values
        array = arrays.as_array(values)
        values = _formula_of(array) if array.ndim else array
        if kind is int and array.dtype in (types.float32, types.float64, types.uint64):
            self._refuse((abs(values) < 2.0**63) == 0, "a whole number is not finite, or is too large")
        return values if kind is None else self._as(values, kind)

    def _shape(self, size: Size) -> Shape:
        lengths = () if size is None else size if isinstance(size, tuple) else (size,)
        if not all(map(self._is_whole, lengths)):
            raise NotCovered("size must be a whole number, or a tuple of them")
        return tuple(cast(length, types.intp) for length in lengths)

    def _align(self, size: Size, *parameters: tuple[Values, int]) -> tuple[Any, ...]:
        shapes = [shape_of(values)[: len(shape_of(values)) - ndim] for values, ndim in parameters]
        shape = tuple(arrays.broadcast_shape((), *shapes)) if size is None else self._shape(size)
        for own in [] if size is None else shapes:
            if len(own) > len(shape):
                raise NotCovered("a parameter has more dimensions than size")
            for length, wanted in zip(own[::-1], shape[::-1], strict=False):
                require((length == wanted) | (length == 1), "a parameter cannot be broadcast to size")
        return shape, *(values for values, _ in parameters)

    def _spread(self, size: Size, *parameters: Values, kind: type = float) -> tuple[Any, ...]:
        shape, *aligned = super()._spread(size, *parameters, kind=kind)
        if size is not None or sum(isinstance(values, Formula) for values in aligned) > 1:
            aligned = [_formula_of(self._copy(item, shape, kind)) if shape_of(item) else item for item in aligned]
        return shape, *aligned

    def _refuse(self, is_wrong: Values, message: str, error: type[Exception] = ValueError) -> None:
        if isinstance(is_wrong, Formula):
            found = Variable(False)
            for position in each(math.prod(is_wrong.shape)):
                found.value = found.value | is_wrong.item(position)
            is_wrong = found.value
        if is_wrong is not False:
            require(~cast(is_wrong, types.boolean), message, error)

    def _either(self, condition: Values, shape: Shape, *choices: Callable[[], Values]) -> Values:
        if isinstance(condition, bool):
            return choices[not condition]()
        out = arrays.empty(shape, types.int64)
        for is_chosen, choice in zip((condition, ~condition), choices, strict=True):
            with when(is_chosen):
                out[()] = realised(choice())
        return out

    def _standard(self, law: int, shape: Shape, loc: Values = 0.0, scale: Values = 1.0) -> Values:
        if not shape:
            draw = call(buffered.next_variate, self.address, law)
            is_standard = isinstance(loc, float) and isinstance(scale, float) and (loc, scale) == (0.0, 1.0)
            return draw if is_standard else loc + scale * draw
        if isinstance(loc, Formula) or isinstance(scale, Formula):
            draws = self._standard(law, shape)
            shifted = loc + scale * draws
            for position in each(draws.array.size):
                draws.array.data[position] = shifted.item(position)
            return draws
        out = arrays.empty(shape)
        call(buffered.next_variates, self.address, law, loc, scale, _flat(out))
        return _formula_of(out)

    def _sample(self, law: Law, shape: Shape, *parameters: Values) -> Values:
        if not shape:
            return call(law.one, self.address, *(self._as(item, law.takes) for item in parameters))
        out = self._empty(shape, law.gives)
        call(law.many, self.address, *(self._rows(item, shape, 0, law.takes) for item in parameters), _flat(out))
        return _formula_of(out)

    def _apply(self, function: Callable[..., Any], *arguments: Values) -> Values:
        if function in filling.VECTORISED and isinstance(arguments[0], Formula):
            out = arrays.empty(arguments[0].shape)
            values = self._copy(arguments[0], arguments[0].shape, float)
            call(filling.evaluate, filling.VECTORISED.index(function), _flat(values), _flat(out))
            return _formula_of(out)
        return _mapped(select if function is np.where else lambda *numbers: call(function, *numbers), *arguments)

    def _dtype(self, dtype: DType) -> Any:
        if isinstance(dtype, Value):
            named = getattr(dtype.type, "dtype", None)
            dtype = getattr(dtype.type, "typing_key", "?") if named is None else numpy_support.as_dtype(named)
        if np.dtype(dtype) == np.uint64:
            raise NotCovered("it does not make uint64s")
        return np.dtype(dtype)

    def _type(self, dtype: DType) -> NumbaType:
        return numpy_support.from_dtype(self._dtype(dtype))

    def _as(self, values: Values, dtype: DType) -> Values:
        if not isinstance(values, Value) and isinstance(dtype, type):
            return dtype(values)
        kind = self._type(dtype)
        return values if values.dtype == kind else _mapped(lambda item: cast(item, kind), values)

    def _into(self, out: Values, values: Values) -> Values:
        values = realised(values)
        if isinstance(as_value(out).type, types.List) and values.ndim == 1:
            for position in each(values.size):
                call(operator.setitem, out, position, values[position])
            return out
        if not isinstance(out, Array) or not out.type.mutable or (out.ndim, out.dtype) != (values.ndim, values.dtype):
            raise NotCovered("it must overwrite an array that can be written, and has the draws' type")
        for length, wanted in zip(out.shape, values.shape, strict=True):
            require(length == wanted, "out must have the shape of the draws")
        out[()] = values
        return out

    def _empty(self, shape: Shape, kind: type) -> Values:
        return arrays.empty(shape, self._type(kind))

    def _copy(self, values: Values, shape: Shape, kind: type | None) -> Values:
        out = arrays.empty(shape, self._type(kind) if kind else values.dtype)
        own = shape_of(values)
        if len(own) == len(shape) and all(map(operator.is_, own, shape)):
            for position in each(out.size):
                out.data[position] = values.item(position)
        else:
            out[()] = arrays.broadcast_to(realised(values), shape) if own else values
        return out

    def _reshaped(self, array: Values, shape: Shape) -> Values:
        return arrays.unwrapped(realised(array).view(shape))

    def _run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        return call(kernel, *arguments)

    def _mixed(self, normals: Values, factor: Values, mean: Values) -> Values:
        rows, (d,) = math.prod(normals.shape[:-1]), mean.shape
        vectors = realised(normals) if normals.ndim == 1 else self._reshaped(normals, (rows, d))
        out = matmul(vectors, realised(factor)).view(normals.shape)
        for row in each(rows):
            for column in each(d):
                out.data[row * d + column] += mean.item(column)
        return out

    def _take(self, array: Values, positions: Values, axis: int) -> Values:
        array, positions = realised(array), realised(positions)
        end = axis + positions.ndim
        out = arrays.empty((*array.shape[:axis], *positions.shape, *array.shape[axis + 1 :]), array.dtype)
        for index in arrays.each_index(out.shape):
            position = positions[index[axis:end]] if positions.ndim else positions
            out[index] = array[(*index[:axis], position, *index[end:])]
        return arrays.unwrapped(out)

    def _reordered(self, array: Values, orders: Values, axis: int) -> Values:
        out, last = arrays.empty(array.shape, array.dtype), [*range(axis), *range(axis + 1, array.ndim), axis]
        source, target = array.transposed(last), out.transposed(last)
        orders = orders.view(source.shape)
        for index in arrays.each_index(source.shape):
            target[index] = source[(*index[:-1], orders[index])]
        return out

    def _is_whole(self, value: Values) -> bool:
        return isinstance(value.type, types.Integer) if isinstance(value, Value) else isinstance(value, int)
