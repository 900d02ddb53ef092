"""The code around a compiled function, which reads its arguments from a frame and writes its outcomes to a block."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np import numpy_support

from mcverify.kernels.library.emitting.arrays import Array, as_array, contiguous, empty
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    Pointer,
    Value,
    as_operand,
    as_value,
    call,
    cast,
    each,
    reinterpreted,
    site,
)
from mcverify.kernels.library.language.numbers import leave_to_python_unless
from mcverify.kernels.library.language.operations import Operation
from mcverify.model.compiling.estimates import as_stated
from mcverify.model.compiling.frames import Returns, Slot

_serial = itertools.count()


def pointer_at(address: Operand, dtype: NumbaType) -> Pointer:
    kind = types.CPointer(dtype)
    return Pointer(kind, site().builder.inttoptr(address.llvm, site().context.get_value_type(kind)))


def array_at(data: Pointer, shape: list[Value]) -> Array:
    """A read-only array in C's order, over memory that Python keeps alive."""
    kind = types.Array(data.type.dtype, len(shape), "C", readonly=True)
    fields = cgutils.create_struct_proxy(kind)(site().context, site().builder)
    fields.data = data.llvm
    return Array(kind, fields._getvalue()).view(shape)


def _words(frame: Value) -> Iterator[Value]:
    for position in itertools.count():
        word = pointer_at(frame, types.int64)[position]
        word.llvm.set_metadata("invariant.load", site().builder.module.add_metadata([]))  # so it may leave the loop
        yield word


def _argument(slot: Any, words: Iterator[Value], helper_for: Callable[[Any], Any]) -> Operand:
    if type(slot) is tuple:
        return tuple(_argument(item, words, helper_for) for item in slot)
    if not isinstance(slot, Slot):
        return helper_for(slot) or slot
    dtype = numpy_support.from_dtype(np.dtype(slot.dtype))
    if slot.ndim == 0:
        return reinterpreted(next(words), dtype) if dtype == types.float64 else cast(next(words), dtype)
    return array_at(pointer_at(next(words), dtype), [next(words) for _ in range(slot.ndim)])


def _widened(item: Operand) -> Operand:
    return cast(item, types.float64) if getattr(item, "type", None) == types.float32 else item


def _as_outcomes(returns: Returns, returned: Value) -> Operand:
    """One type for whatever is returned. If it is not the outcomes, Python will say what is wrong."""
    if isinstance(returned.type, types.Optional):
        returned = cast(returned, returned.type.type)
    items = as_operand(returned) if isinstance(returned.type, types.BaseTuple) else (returned,)
    try:
        values = [as_array(_widened(item)) for item in items]
    except NotCovered:
        values = []
    is_named_so = getattr(returned.type, "fields", returns.names) == returns.names
    if not is_named_so or [value.ndim for value in values] != list(returns.are_arrays):
        leave_to_python_unless(False)
        values = [empty([0]) if is_array else as_value(0.0) for is_array in returns.are_arrays]
    shared = types.Array(types.float64, 1, "C", readonly=True)
    return tuple(
        Array(shared, contiguous(value, types.float64).llvm) if value.ndim else cast(value, types.float64)
        for value in values
    )


@functools.cache
def conversion(returns: Returns) -> Operation:
    if returns.kind == "outcomes":
        return Operation(f"<{returns}>", functools.partial(_as_outcomes, returns))
    return Operation(f"<{returns}>", as_stated if returns.kind == "estimate" else as_value)


def evaluation(function: Any, slots: tuple[Any, ...], returns: Returns, helper_for: Callable[[Any], Any]) -> Operation:
    """evaluate(frame, generators, address, stride), for a loop to call."""

    def evaluate(frame: Value, generators: Value, address: Operand, stride: Value) -> Operand:
        words = _words(frame)
        lengths = [next(words) if is_array else None for is_array in returns.are_arrays]
        arguments = [_argument(slot, words, helper_for) for slot in slots]
        returned = call(function, *as_operand(generators), *arguments)
        if returns.kind == "data":
            return returned
        for value, length in zip(as_operand(returned), lengths, strict=True):
            if length is None:
                pointer_at(address, types.float64)[0] = value
                address = address + stride
                continue
            leave_to_python_unless(value.size == length)
            for position in each(length):
                pointer_at(address + position * stride, types.float64)[0] = value[position]
            address = address + length * stride
        return None

    return Operation(f"<evaluate {next(_serial)}>", evaluate)
