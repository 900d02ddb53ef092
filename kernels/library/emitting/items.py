"""What NumPy's ufuncs do to single items. Numba's differ in their types, and at the edges of their ranges."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.np import numpy_support

from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    OnlyInPython,
    Operand,
    Value,
    Variable,
    as_long_as,
    call,
    cast,
    either,
    floor,
    instruction,
    require,
    select,
    site,
    when,
)

UFUNCS: dict[Any, Any] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide,
    operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.pow: np.power,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift, operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor, operator.neg: np.negative, operator.pos: np.positive,
    operator.invert: np.invert, abs: np.absolute, operator.lt: np.less, operator.le: np.less_equal,
    operator.gt: np.greater, operator.ge: np.greater_equal, operator.eq: np.equal, operator.ne: np.not_equal,
}  # fmt: skip


def maximum(first: Operand, second: Operand) -> Operand:
    """NaN if either is."""
    return select((second > first) | (second != second), second, first)


def minimum(first: Operand, second: Operand) -> Operand:
    return select((second < first) | (second != second), second, first)


def _wrapping(operation: Callable[..., Any], first: Value, second: Value) -> Operand:
    """The plain operators tell LLVM that nothing overflows, which is true of an index but not of a user's integers."""
    if first.dtype == types.int64 == second.dtype:
        return Value(types.int64, getattr(site().builder, operation.__name__)(first.llvm, second.llvm))
    return operation(first, second)


add, subtract, multiply = (functools.partial(_wrapping, item) for item in (operator.add, operator.sub, operator.mul))


def _is_few(exponent: Value) -> bool:
    return isinstance(exponent.type, types.IntegerLiteral) and 1 <= exponent.type.literal_value <= 4


def real_power(base: Operand, exponent: Value) -> Operand:
    base = cast(base, types.float64)
    if _is_few(exponent):
        return functools.reduce(operator.mul, [base] * exponent.type.literal_value)
    return instruction("pow", base, exponent)


def whole_power(base: Value, exponent: Value, times: Callable[[Value, Value], Operand] = multiply) -> Operand:
    """Numba's goes through floats, which lose all but 53 bits."""
    base = cast(base, types.int64)
    if _is_few(exponent):
        return functools.reduce(times, [base] * exponent.type.literal_value)
    result, square, left = Variable(1), Variable(base), Variable(cast(exponent, types.int64))
    require(left.value >= 0, "Integers to negative integer powers are not allowed.")
    for _ in as_long_as(lambda: left.value > 0):
        with when(left.value & 1):
            result.value = times(result.value, square.value)
        left.value = left.value >> 1
        with when(left.value > 0):
            square.value = times(square.value, square.value)
    return result.value


def _real_floor_divide(first: Value, second: Value) -> Operand:
    """A quotient that is whole may have been rounded up: 1.0 // 0.1 is 9."""
    quotient = first / second
    return either(floor(quotient) != quotient, lambda: floor(quotient), lambda: first // second)


def _whole_division(ufunc: np.ufunc, first: Value, second: Value) -> Operand:
    """The processor stops the program if the least integer is divided by −1."""
    if not second.dtype.signed:
        return call(ufunc, first, second)
    divisor = cast(select(second == -1, 1, second), second.dtype)
    result = call(np.remainder if ufunc is np.fmod else ufunc, first, divisor)
    if ufunc is np.fmod:  # Numba's ignores the signs
        return select((result != 0) & ((first < 0) != (divisor < 0)), result - divisor, result)
    return select(second == -1, -result, result)


def _shift(ufunc: np.ufunc, item: Value, count: Value) -> Operand:
    """By the whole width or more, every bit is shifted out."""
    is_within = cast(count, types.uint64) < cast(item.dtype.bitwidth, types.uint64)
    beyond = select(item < 0, -1, 0) if ufunc is np.right_shift else 0
    return select(is_within, call(ufunc, item, count), cast(beyond, item.dtype))


_NOT_AS_NUMBAS_OPERATOR = (np.floor_divide, np.remainder, np.power, np.left_shift, np.right_shift)
# These are single instructions, which vectorise, and are far quicker to compile than Numba's ufuncs.
_ON_ANY: dict[Any, Callable[..., Operand]] = {
    **{ufunc: operation for operation, ufunc in UFUNCS.items() if ufunc not in _NOT_AS_NUMBAS_OPERATOR},
    np.add: add,
    np.subtract: subtract,
    np.multiply: multiply,
    np.maximum: maximum,
    np.minimum: minimum,
    np.square: lambda item: multiply(item, item),
    np.positive: lambda item: item,
    np.logical_and: lambda first, second: (first != 0) & (second != 0),
    np.logical_or: lambda first, second: (first != 0) | (second != 0),
    np.logical_not: lambda item: item == 0,
}
_ON_REALS: dict[Any, Callable[..., Operand]] = {
    **{ufunc: functools.partial(instruction, ufunc.__name__) for ufunc in (np.sqrt, np.floor, np.ceil, np.fabs)},
    np.floor_divide: _real_floor_divide,
    np.sign: lambda item: select(item > 0, 1.0, select(item < 0, -1.0, abs(item))),
    np.isnan: lambda item: item != item,
}
_ON_WHOLES: dict[Any, Callable[..., Operand]] = {
    **{ufunc: functools.partial(_whole_division, ufunc) for ufunc in (np.floor_divide, np.remainder, np.fmod)},
    **{ufunc: functools.partial(_shift, ufunc) for ufunc in (np.left_shift, np.right_shift)},
    **dict.fromkeys((np.floor, np.ceil, np.trunc), lambda item: item),
    np.sign: lambda item: (item > 0) - (item < 0),
}
WRITTEN_HERE = frozenset({*_ON_ANY, *_ON_REALS, *UFUNCS.values()})


def loop_types(ufunc: np.ufunc, given: Sequence[Any]) -> list[NumbaType]:
    """The types to which NumPy converts each operand, and then that of the result. `int` and `float` are weak."""
    dtypes = [kind if kind in (int, float) else numpy_support.as_dtype(kind) for kind in given]
    try:
        resolved = ufunc.resolve_dtypes((*dtypes, None))
    except TypeError as error:
        raise NotCovered(str(error)) from None
    if resolved[-1] in (np.float16, np.float32):
        raise OnlyInPython(f"NumPy would give a {resolved[-1]}: convert the values with `.astype(float)`")
    return list(map(numpy_support.from_dtype, resolved))


def in_types(ufunc: np.ufunc, kinds: Sequence[NumbaType], *items: Value) -> Operand:
    """For the types that `loop_types` gave."""
    if ufunc is np.power and not isinstance(kinds[0], types.Complex):  # before a constant exponent is converted
        base, exponent = items
        return real_power(base, exponent) if kinds[0] == types.float64 else cast(whole_power(base, exponent), kinds[-1])
    special = _ON_REALS if kinds[0] == types.float64 else _ON_WHOLES if isinstance(kinds[0], types.Integer) else {}
    versions = {} if isinstance(kinds[0], types.Complex) else _ON_ANY | special
    return cast(versions.get(ufunc, functools.partial(call, ufunc))(*map(cast, items, kinds)), kinds[-1])


def of_items(ufunc: np.ufunc, *items: Value) -> Operand:
    return in_types(ufunc, loop_types(ufunc, [item.dtype for item in items]), *items)
