"""Arrays among the values: views, allocation, broadcasting, and conversion from lists and tuples."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np import numpy_support

from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    OnlyInPython,
    Operand,
    Pointer,
    Value,
    as_operand,
    as_value,
    attribute,
    call,
    cast,
    common_type,
    each,
    owned,
    reinterpreted,
    require,
    result_type,
    select,
    site,
    stack_slots,
    when,
)

Shape = Sequence[Operand]
# Python's integer takes the array's type, and NumPy's does not.
SMALL_WITH_NUMBER = "it combines integers of under 64 bits with a number: convert them with `.astype(int)`"
_ALIGNMENT = 32  # bytes, as for the arrays that Numba makes


class Array(Value):
    """Nothing checks an index here: one that comes from the user goes through `checked_index` first."""

    def __init__(self, kind: NumbaType, llvm: Any) -> None:
        super().__init__(kind, llvm)
        self.ndim = kind.ndim

    def _field(self, name: str) -> Any:
        return site().context.data_model_manager[self.type].get(site().builder, self.llvm, name)

    def _wholes(self, name: str) -> tuple[Value, ...]:
        place = site().context.data_model_manager[self.type].get_field_position(name)
        extract = site().builder.extract_value
        return tuple(Value(types.intp, extract(self.llvm, [place, axis])) for axis in range(self.ndim))

    @property
    def dtype(self) -> NumbaType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[Value, ...]:
        return self._wholes("shape")

    @property
    def size(self) -> Operand:
        return product(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return bool(self.type.layout == "C" or (self.type.layout == "F" and self.ndim == 1))

    @property
    def steps(self) -> tuple[Operand, ...]:
        """Strides, in items."""
        if self.is_contiguous:
            return _contiguous_steps(self.shape)
        return tuple(stride >> int(math.log2(_item_size(self.dtype))) for stride in self._wholes("strides"))

    @property
    def data(self) -> Pointer:
        return Pointer(types.CPointer(self.dtype), self._field("data"))

    def view(self, shape: Shape, steps: Shape | None = None, offset: Operand = 0) -> "Array":
        """Without steps, the items must be contiguous."""
        kind = self.type.copy(ndim=len(shape), layout="C" if steps is None else "A")
        return _assembled(kind, self.data + offset, shape, steps, self._field("meminfo"))

    def transposed(self, order: Sequence[int]) -> "Array":
        if list(order) == list(range(self.ndim)):
            return self
        shape, steps = self.shape, self.steps
        return self.view([shape[axis] for axis in order], [steps[axis] for axis in order])

    @property
    def T(self) -> "Array":
        return self.transposed(range(self.ndim)[::-1])

    def along(self, axis: int, start: Operand, count: Operand, step: Operand = 1) -> "Array":
        """A slice of one axis."""
        shape, steps = list(self.shape), list(self.steps)
        offset, shape[axis], steps[axis] = start * steps[axis], count, step * steps[axis]
        stays_contiguous = self.is_contiguous and axis == 0 and isinstance(step, int) and step == 1
        return self.view(shape, None if stays_contiguous else steps, offset)

    def read_only(self) -> "Array":
        return Array(self.type.copy(readonly=True), self.llvm)

    def _offset(self, index: Shape) -> Operand:
        return sum(position * step for position, step in zip(index, self.steps, strict=False))

    def __getitem__(self, index: Operand) -> Operand:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) == self.ndim:
            return self.data[self._offset(index)]
        steps = None if self.is_contiguous else self.steps[len(index) :]
        return self.view(self.shape[len(index) :], steps, self._offset(index))

    def __setitem__(self, index: Operand, item: Operand) -> None:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) == self.ndim:
            self.data[self._offset(index)] = item
        else:
            _fill(self[index], lambda value: value, [as_value(item)])

    def operate(self, operation: Callable[..., Any], *operands: Operand) -> Value:
        result: Value = elementwise(operation, *operands)
        return result


Value.classes[types.Array] = Array


def product(lengths: Shape) -> Operand:
    return functools.reduce(operator.mul, [cast(length, types.intp) for length in lengths] or [as_value(1)])


def _item_size(dtype: NumbaType) -> int:
    return int(numpy_support.as_dtype(dtype).itemsize)


def _contiguous_steps(shape: Shape) -> tuple[Operand, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def _assembled(kind: NumbaType, data: Pointer, shape: Shape, steps: Shape | None, owner: Any) -> Array:
    builder, model, item_size = site().builder, site().context.data_model_manager[kind], _item_size(kind.dtype)
    strides = [step * item_size for step in (_contiguous_steps(shape) if steps is None else steps)]
    fields = {
        "meminfo": owner,
        "nitems": product(shape).llvm,
        "itemsize": cgutils.intp_t(item_size),
        "data": data.llvm,
        "shape": cgutils.pack_array(builder, _lengths(shape), cgutils.intp_t),
        "strides": cgutils.pack_array(builder, _lengths(strides), cgutils.intp_t),
    }
    array = model.get_value_type()(None)
    for name, field in fields.items():
        if field is not None:
            array = model.set(builder, array, field, name)
    return Array(kind, array)


def _lengths(shape: Shape) -> list[Any]:
    return [cast(length, types.intp).llvm for length in shape]


def empty(shape: Shape, dtype: NumbaType = types.float64) -> Array:
    """A new array. One of no dimensions is on the stack, and must leave through `unwrapped`."""
    kind = types.Array(dtype, len(shape), "C")
    if not shape:
        return _assembled(kind, stack_slots(dtype), (), None, None)
    builder, runtime = site().builder, site().context.nrt
    size, overflows = cgutils.intp_t(_item_size(dtype)), cgutils.false_bit
    for length in _lengths(shape):
        pair = builder.smul_with_overflow(size, length)
        size, overflows = builder.extract_value(pair, 0), builder.or_(overflows, builder.extract_value(pair, 1))
    require(Value(types.boolean, builder.not_(overflows)), "array is too big")
    owner = runtime.meminfo_alloc_aligned(builder, size, _ALIGNMENT)
    data = builder.bitcast(runtime.meminfo_data(builder, owner), site().context.get_data_type(dtype).as_pointer())
    result: Array = owned(_assembled(kind, Pointer(types.CPointer(dtype), data), shape, None, owner))
    return result


def full(shape: Shape, item: Operand, dtype: NumbaType = types.float64) -> Array:
    array = empty(shape, dtype)
    array[()] = item
    return array


def workspace(count: Operand, dtype: NumbaType = types.float64) -> Pointer:
    """Room for `count` items of 8 bytes, from the start of a cache line."""
    data = empty([count + 8], dtype).data
    return data + ((-data.address & 63) >> 3)


def as_wholes(data: Pointer) -> Pointer:
    result: Pointer = reinterpreted(data, types.CPointer(types.int64))
    return result


def unwrapped(array: Operand) -> Operand:
    """An array of no dimensions becomes its number."""
    return array[()] if isinstance(array, Array) and array.ndim == 0 else array


def present(operand: Operand) -> Operand:
    """A variable that may hold None has a type of its own. This is what else it holds, and raises if it is None."""
    kind = getattr(operand, "type", None)
    return cast(operand, kind.type) if isinstance(kind, types.Optional) else operand


def is_small(kind: NumbaType) -> bool:
    return isinstance(kind, types.Integer) and kind.bitwidth < 64


def refuse_narrow_floats(*operands: Operand) -> None:
    """NumPy rounds these by whether a number is its own or Python's, which compiled code cannot tell."""
    for operand in operands:
        if operand.dtype in (types.float32, types.complex64):
            raise OnlyInPython("it computes with 32-bit floats: convert them with `.astype(float)`")


def each_index(shape: Shape) -> Iterator[tuple[Operand, ...]]:
    """Nested loops over all the positions of a shape."""
    if not shape:
        yield ()
        return
    for first in each(shape[0]):
        for rest in each_index(shape[1:]):
            yield (first, *rest)


def checked_index(index: Operand, length: Operand) -> Operand:
    """A user's index, counted from the end if it is negative."""
    if not isinstance(as_value(index).dtype, types.Integer):
        raise NotCovered("an index or an axis must be a whole number")
    index = cast(index, types.intp)
    require((index >= -length) & (index < length), "index or axis is out of bounds", IndexError)
    return select(index < 0, index + length, index)


def broadcast_shape(*shapes: Shape) -> list[Operand]:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        length, *others = (shape[axis] for shape in shapes if len(shape) >= -axis)
        for other in others:
            require((length == other) | (length == 1) | (other == 1), "operands could not be broadcast together")
            length = select(length == 1, other, length)
        result.append(length)
    return result


def broadcast_to(array: Array, shape: Shape) -> Array:
    """For a shape that the array is known to fit."""
    steps = [select(length == 1, 0, step) for length, step in zip(array.shape, array.steps, strict=True)]
    return array.view(shape, [0] * (len(shape) - array.ndim) + steps)


def _fill(out: Array, function: Callable[..., Operand], values: Sequence[Operand]) -> None:
    arrays = [value for value in values if value.ndim]

    def in_one_loop() -> None:
        for index in each(out.size):
            out.data[index] = function(*(value.data[index] if value.ndim else value for value in values))

    def in_nested_loops() -> None:
        views = [broadcast_to(value, out.shape) if value.ndim else value for value in values]
        for index in each_index(out.shape):
            out[index] = function(*(view[index] if view.ndim else view for view in views))

    if not all(array.is_contiguous and array.ndim == out.ndim for array in (out, *arrays)):
        in_nested_loops()
    elif len(arrays) <= 1:
        in_one_loop()
    else:
        are_alike = sum(array.size != out.size for array in arrays) == 0
        with when(are_alike):
            in_one_loop()
        with when(~are_alike):
            in_nested_loops()


def elementwise(function: Callable[..., Operand], *operands: Operand, dtype: NumbaType = None) -> Operand:
    """Apply a function of numbers to numbers, or to arrays that are broadcast together."""
    values = [as_array(operand) for operand in operands]
    if not any(value.ndim for value in values):
        return function(*values) if dtype is None else cast(function(*values), dtype)
    dtype = dtype or result_type(function, [value.dtype for value in values])
    out = empty(broadcast_shape(*(value.shape for value in values)), dtype)
    _fill(out, function, values)
    return out


def copied(operand: Operand, dtype: NumbaType = None) -> Operand:
    array = as_array(operand)
    return elementwise(lambda value: value, array, dtype=dtype or array.dtype)


def converted(operand: Operand, dtype: NumbaType) -> Operand:
    array = as_array(operand)
    return array if array.dtype == dtype else copied(array, dtype)


def contiguous(operand: Operand, dtype: NumbaType = None) -> Array:
    """In C's order, with at least one dimension; a copy only if need be."""
    array = as_array(operand)
    if array.ndim == 0:
        return full([1], array, dtype or array.dtype)
    result: Array = array if array.is_contiguous and dtype in (None, array.dtype) else copied(array, dtype)
    return result


def flattened(operand: Operand, dtype: NumbaType = None) -> Array:
    array = contiguous(operand, dtype)
    return array.view([array.size])


def _stacked(count: Operand, first: Value, dtype: NumbaType, items: Iterator[tuple[Operand, Value]]) -> Array:
    out = empty([count, *first.shape], dtype)
    for index, item in items:
        if item.ndim != first.ndim:
            raise NotCovered("the items of a list must have one shape")
        for length, wanted in zip(item.shape, first.shape, strict=True):
            require(length == wanted, "the items of a list must have one shape")
        out[index] = item
    return out


def as_array(operand: Operand) -> Operand:
    """A number as it is; an array of one or more dimensions from an array, a tuple, a list or a range."""
    if isinstance(operand, tuple) and operand:
        items = [as_array(item) for item in operand]
        return _stacked(len(items), items[0], common_type(*items), enumerate(items))
    value = present(as_value(operand))
    kind = value.type
    if not kind.is_precise():
        raise NotCovered("nothing shows what this empty list will hold")
    if isinstance(kind, types.BaseTuple | types.LiteralList) and kind.types:
        return as_array(as_operand(value))
    if isinstance(kind, types.RangeType):
        start, step, out = attribute(value, "start"), attribute(value, "step"), empty([call(len, value)], types.intp)
        for index in each(out.size):
            out[index] = start + index * step
        return out
    if isinstance(kind, types.List | types.ListType):
        count = call(len, value)
        if isinstance(kind.dtype, types.Number | types.Boolean):
            first = cast(0, types.unliteral(kind.dtype))
        else:
            first = as_array(call(operator.getitem, value, 0))
        pairs = ((index, as_array(call(operator.getitem, value, index))) for index in each(count))
        return _stacked(count, first, first.dtype, pairs)
    if not isinstance(value.dtype, types.Integer | types.Boolean) and value.dtype != types.float64:
        raise NotCovered(f"it takes booleans, integers and 64-bit floats, not {kind}")
    return unwrapped(value) if isinstance(value, Array) else cast(value, value.dtype)


def as_reals(operand: Operand) -> Operand:
    return converted(operand, types.float64)


def dtype_named(operand: Operand) -> NumbaType:
    """The type that a `dtype` argument names, or None."""
    if operand is None:
        return None
    if isinstance(operand, str):
        operand = numpy_support.from_dtype(np.dtype(operand))
    kind = as_value(operand).type
    builtin = {float: types.float64, int: types.int64, bool: types.boolean}.get(getattr(kind, "typing_key", type))
    dtype = builtin or getattr(kind, "dtype", None)
    if not isinstance(dtype, types.Integer | types.Boolean) and dtype != types.float64:
        raise NotCovered(f"it makes booleans, integers and 64-bit floats, not {kind}")
    return dtype
