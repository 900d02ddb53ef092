"""Arithmetic on single numbers, as Python does it.

Where a machine's numbers cannot give Python's answer, or where Python's and NumPy's numbers differ, the code raises.
The replicate is then computed by Python itself.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from mcverify.kernels.library.emitting.items import real_power, whole_power
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Value,
    Variable,
    as_value,
    call,
    cast,
    each,
    floor,
    instruction,
    require,
    select,
    site,
    smaller,
    when,
)

_LEAST = -(2**63)
_WITH_OVERFLOW = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_LOGICAL = (operator.and_, operator.or_, operator.xor)
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


class _ZeroOrOne(Value):
    """A sum or a product of truths, which is an integer if they are Python's and again a truth if they are NumPy's."""


def leave_to_python_unless(condition: Operand) -> None:
    require(condition, "compiled code cannot give Python's result here")


def settled(result: Operand) -> Operand:
    """For a value that leaves its formula. Later ones would not know that it may be a truth."""
    if isinstance(result, _ZeroOrOne):
        leave_to_python_unless(False)
    return result


def is_number(value: Value) -> bool:
    return isinstance(value.type, types.Number | types.Boolean)


def _is_boolean(value: Value) -> bool:
    return isinstance(value.type, types.Boolean)


def _is_whole(value: Value) -> bool:
    return isinstance(value.type, types.Integer | types.Boolean)


def _is_finite(value: Value) -> Operand:
    return abs(value) < math.inf


def _exactly(operation: Callable[..., Any], first: Value, second: Value) -> Value:
    builder = site().builder
    pair = getattr(builder, f"{_WITH_OVERFLOW[operation]}_with_overflow")(first.llvm, second.llvm)
    leave_to_python_unless(~Value(types.boolean, builder.extract_value(pair, 1)))
    return Value(types.int64, builder.extract_value(pair, 0))


def power(base: Value, exponent: Value, is_negated: bool = False) -> Operand:
    """`is_negated` says that the exponent was written with a minus sign, so that the result is a fraction."""
    is_negative = is_negated or (isinstance(exponent.type, types.IntegerLiteral) and exponent.type.literal_value < 0)
    if _is_whole(base) and _is_whole(exponent) and not is_negative:
        return whole_power(base, exponent, functools.partial(_exactly, operator.mul))
    result = real_power(base, exponent)
    leave_to_python_unless(_is_finite(result))
    return result


def _on_wholes(operation: Callable[..., Any], first: Value, second: Value) -> Operand:
    if operation in _WITH_OVERFLOW:
        return _exactly(operation, first, second)
    if operation in _DIVISIONS:
        leave_to_python_unless((second != 0) & (first != _LEAST))
    if operation in (operator.lshift, operator.rshift):
        leave_to_python_unless((second >= 0) & (second < 64))
    if operation is operator.lshift:
        leave_to_python_unless((first << second) >> second == first)
    return first.operate(operation, first, second)


def _narrowed(result: Operand, *operands: Value) -> Operand:
    """NumPy's small integers wrap around, where Numba's widen."""
    for operand in operands:
        if isinstance(operand.dtype, types.Integer) and operand.dtype != types.int64 and _is_whole(result):
            leave_to_python_unless((result >= operand.dtype.minval) & (result <= operand.dtype.maxval))
            return cast(result, operand.dtype)
    return result


def operate(operation: Callable[..., Any], *operands: Value) -> Operand:
    """One of Python's operators."""
    kinds = {operand.dtype for operand in operands}
    if types.uint64 in kinds and kinds != {types.uint64}:
        raise NotCovered("it mixes an unsigned 64-bit integer with another type")
    is_plain = types.uint64 not in kinds and not any(isinstance(kind, types.Complex) for kind in kinds)
    are_boolean = all(map(_is_boolean, operands))
    if operation is operator.invert and (are_boolean or isinstance(operands[0], _ZeroOrOne)):
        leave_to_python_unless(False)  # ~True is −2 in Python, and False in NumPy
    if not is_plain or operation in COMPARISONS or (are_boolean and operation in (*_LOGICAL, operator.invert)):
        return operands[0].operate(operation, *operands)
    if len(operands) == 1:
        (value,) = operands
        if not _is_whole(value):
            return value.operate(operation, value)
        whole = cast(value, types.int64)
        leave_to_python_unless(whole != _LEAST)
        return _narrowed(whole.operate(operation, whole), value)
    first, second = operands
    if operation is operator.pow:
        return _narrowed(power(first, second), *operands)
    are_truths = all(_is_boolean(item) or isinstance(item, _ZeroOrOne) for item in operands)
    if are_truths and operation in (operator.add, operator.mul, *_LOGICAL):
        result = operation(cast(first, types.int64), cast(second, types.int64))
        leave_to_python_unless(result < 2)  # True + True is 2 in Python, and True in NumPy
        return _ZeroOrOne(types.int64, result.llvm)
    if _is_whole(first) and _is_whole(second):
        return _narrowed(_on_wholes(operation, cast(first, types.int64), cast(second, types.int64)), *operands)
    if operation in _DIVISIONS:  # by zero, Python's numbers raise and NumPy's do not
        leave_to_python_unless(second != 0)
    first, second = (cast(item, types.float64) if _is_whole(item) else item for item in operands)
    return first.operate(operation, first, second)


def to_whole(rounding: str, operand: Operand) -> Operand:
    """`rounding` is one of LLVM's: trunc, floor, ceil or rint."""
    value = as_value(operand)
    if not isinstance(value.type, types.Float):
        if not _is_whole(value) or value.dtype == types.uint64:
            raise NotCovered(f"it takes a number, not {value.type}")
        return cast(value, types.int64)
    leave_to_python_unless(abs(value) < 2.0**63)
    return cast(instruction(rounding, value), types.int64)


def to_decimals(value: Value, decimals: Value) -> Operand:
    """round(value, decimals). NumPy's floats are scaled first, which can make a tie where Python's see none."""
    factor = instruction("pow", 10.0, abs(decimals))
    scaled = select(decimals >= 0, value * factor, value / factor)
    leave_to_python_unless((abs(decimals) <= 22) & ~(abs(scaled) >= 2.0**52))  # or the factor or the halves are inexact
    with when(scaled - floor(scaled) == 0.5):
        small, large = select(decimals >= 0, value, scaled), select(decimals >= 0, scaled, value)
        leave_to_python_unless(instruction("fma", small, factor, -large) == 0)
    whole = instruction("rint", scaled)
    return select(decimals >= 0, whole / factor, whole * factor)


def arrangements(n: Operand, k: Operand = None, *, is_ordered: bool = True) -> Operand:
    """math.perm, math.factorial, and math.comb if they are not ordered."""
    n, k = as_value(n), as_value(n if k is None else k)
    if not _is_whole(n) or not _is_whole(k):
        raise NotCovered("it takes whole numbers")
    n, k = cast(n, types.int64), cast(k, types.int64)
    leave_to_python_unless((n >= 0) & (k >= 0))
    result = Variable(select(k > n, 0, 1))
    for taken in each(select(k > n, 0, k if is_ordered else smaller(k, n - k))):
        more = _exactly(operator.mul, result.value, n - taken)
        result.value = more if is_ordered else more // (taken + 1)
    return result.value


def from_math(function: Callable[..., Any], *operands: Operand) -> Operand:
    """A function of `math`, which raises where Numba's returns NaN or an infinity."""
    result = call(function, *operands)
    if isinstance(result.type, types.Float):
        leave_to_python_unless(_is_finite(result))
    return result
