"""Expressions of operators and ufuncs. On arrays, a whole expression is one loop with no temporary array."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.np import numpy_support

from mcverify.kernels.library.emitting.arrays import Array, as_array, unwrapped
from mcverify.kernels.library.emitting.stubs import Stub
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    Value,
    as_value,
    call,
    cast,
    instruction,
    select,
)
from mcverify.kernels.library.functions.reductions import maximum, minimum
from mcverify.kernels.library.language import numbers, totals
from mcverify.kernels.library.language.pending import Pending, assign, computed

UFUNCS: dict[Any, Any] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide,
    operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.pow: np.power,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift, operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor, operator.neg: np.negative, operator.pos: np.positive,
    operator.invert: np.invert, abs: np.absolute, operator.lt: np.less, operator.le: np.less_equal,
    operator.gt: np.greater, operator.ge: np.greater_equal, operator.eq: np.equal, operator.ne: np.not_equal,
}  # fmt: skip
_NOT_AS_NUMBAS_OPERATOR = (np.floor_divide, np.remainder, np.power, np.left_shift, np.right_shift)
# These are single instructions, which vectorise, and are far quicker to compile than Numba's ufuncs.
_ON_ITEMS: dict[Any, Callable[..., Operand]] = {
    **{ufunc: operation for operation, ufunc in UFUNCS.items() if ufunc not in _NOT_AS_NUMBAS_OPERATOR},
    np.maximum: maximum,
    np.minimum: minimum,
    np.square: lambda item: item * item,
    np.positive: lambda item: item,
    np.logical_and: lambda first, second: (first != 0) & (second != 0),
    np.logical_or: lambda first, second: (first != 0) | (second != 0),
    np.logical_not: lambda item: item == 0,
}
_ON_REALS: dict[Any, Callable[..., Operand]] = {
    **{ufunc: functools.partial(instruction, ufunc.__name__) for ufunc in (np.sqrt, np.floor, np.ceil, np.fabs)},
    np.sign: lambda item: select(item > 0, 1.0, select(item < 0, -1.0, item)),
    np.isnan: lambda item: item != item,
}
FUSED = frozenset({*_ON_ITEMS, *_ON_REALS, *UFUNCS.values(), np.where, abs})


class Formula(NamedTuple):
    """An operator, a ufunc, np.where or a reduction, applied to other formulas or to arguments, known by position."""

    operation: Any
    operands: tuple["Formula | int", ...]

    def __repr__(self) -> str:
        return f"{self.operation!r}{self.operands}"


def _numpy_type(operand: Pending | Value) -> Any:
    """A single number counts as Python's, which yields to an array's smaller type."""
    weak = {types.int64: int, types.float64: float}.get(operand.dtype) if operand.ndim == 0 else None
    return weak or numpy_support.as_dtype(operand.dtype)


def _of_items(ufunc: np.ufunc, kinds: Sequence[NumbaType], *items: Value) -> Operand:
    if ufunc is np.power and kinds[0] == types.float64:
        return numbers.real_power(*items)
    converted = [cast(item, kind) for item, kind in zip(items, kinds, strict=True)]
    if ufunc is np.power and isinstance(kinds[1], types.Integer):
        numbers.leave_to_python_unless(converted[1] >= 0)
    if kinds[0] == types.float64 and ufunc in _ON_REALS:
        return _ON_REALS[ufunc](*converted)
    if ufunc in _ON_ITEMS and not isinstance(kinds[0], types.Complex):
        return _ON_ITEMS[ufunc](*converted)
    return call(ufunc, *converted)


def _as_numpy_does(operation: Any, operands: Sequence[Pending | Value]) -> Pending:
    ndim = max(operand.ndim for operand in operands)
    # A part with fewer dimensions would be computed again for each row.
    operands = [operand if operand.ndim == ndim else computed(operand) for operand in operands]
    given = tuple(map(_numpy_type, operands))
    if operation is np.where:
        choices = [kind() if isinstance(kind, type) else kind for kind in given[1:]]
        return Pending(select, operands, numpy_support.from_dtype(np.result_type(*choices)), ndim)
    ufunc = UFUNCS.get(operation, operation)
    try:
        *kinds, result = map(numpy_support.from_dtype, ufunc.resolve_dtypes((*given, None)))
    except TypeError as error:
        raise NotCovered(str(error)) from None
    if result == types.float16:
        raise NotCovered("NumPy would give a 16-bit float")
    for operand, kind in zip(operands, kinds, strict=True):
        if operand.ndim == 0 and isinstance(kind, types.Integer) and kind.bitwidth < 64:
            numbers.leave_to_python_unless(cast(operand, kind) == operand)
    return Pending(functools.partial(_of_items, ufunc, kinds), operands, result, ndim)


def _is_numeric(operand: Pending | Value) -> bool:
    return isinstance(operand, Pending) or isinstance(operand.dtype, types.Number | types.Boolean)


def _applied(formula: Formula, operands: list[Pending | Value]) -> Pending | Value:
    operation = formula.operation
    if isinstance(operation, Stub):
        return totals.reduced(operation, operands)
    if operation in UFUNCS and not any(operand.ndim for operand in operands):
        values = list(map(computed, operands))
        if not all(map(numbers.is_number, values)):  # text, tuples or lists
            return as_value(call(operation, *values))
        exponent = formula.operands[-1]
        if operation is operator.pow and isinstance(exponent, Formula) and exponent.operation is operator.neg:
            return as_value(numbers.power(values[0], values[1], is_negated=True))
        return as_value(numbers.operate(operation, *values))
    result = _as_numpy_does(operation, [item if _is_numeric(item) else as_array(item) for item in operands])
    return result if result.ndim else as_value(computed(result))


def evaluate(formula: Formula | int, arguments: Sequence[Value]) -> Pending | Value:
    if isinstance(formula, Formula):
        return _applied(formula, [evaluate(operand, arguments) for operand in formula.operands])
    value = arguments[formula]
    if isinstance(value.type, types.Optional):
        value = cast(value, value.type.type)
    return as_value(unwrapped(value))


def in_place(formula: Formula, arguments: Sequence[Value]) -> Operand:
    """As `first += rest`, or its like. The first argument is the formula's first operand."""
    target = arguments[0]
    if isinstance(target.type, types.List):
        inplace = getattr(operator, f"i{formula.operation.__name__.rstrip('_')}")
        return call(inplace, target, computed(evaluate(formula.operands[1], arguments)))
    result = evaluate(formula, arguments)
    if not isinstance(target, Array) or target.ndim == 0:
        return computed(result)
    if not np.can_cast(numpy_support.as_dtype(result.dtype), numpy_support.as_dtype(target.dtype), "same_kind"):
        raise NotCovered(f"an array of {target.dtype} cannot hold {result.dtype}")
    assign(target, result)
    return target
