"""Expressions of operators and ufuncs. On arrays, a whole expression is one loop with no temporary array."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.np import numpy_support

from mcverify.kernels.library.emitting import items
from mcverify.kernels.library.emitting.arrays import (
    SMALL_WITH_NUMBER,
    Array,
    as_array,
    is_small,
    present,
    refuse_narrow_floats,
    unwrapped,
)
from mcverify.kernels.library.emitting.stubs import Stub
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    OnlyInPython,
    Operand,
    Value,
    as_value,
    call,
    cast,
    select,
)
from mcverify.kernels.library.language import indexing, numbers, totals
from mcverify.kernels.library.language.pending import Pending, assign, computed

UFUNCS = items.UFUNCS
FUSED = items.WRITTEN_HERE | {np.where, abs}


class Formula(NamedTuple):
    """An operator, a ufunc, np.where or a reduction, applied to other formulas or to arguments, known by position."""

    operation: Any
    operands: tuple["Formula | int", ...]

    def __repr__(self) -> str:
        return f"{self.operation!r}{self.operands}"


def _weak_type(operand: Pending | Value) -> Any:
    """A single number as Python's, which yields to an array's smaller type."""
    weak = {types.int64: int, types.float64: float}.get(operand.dtype) if operand.ndim == 0 else None
    return weak or operand.dtype


def _in_types(operation: Any, given: Sequence[Any]) -> tuple[Callable[..., Operand], list[NumbaType]]:
    """The function of items, with the types of its operands and of its result."""
    if operation is np.where:
        choices = [kind() if kind in (int, float) else numpy_support.as_dtype(kind) for kind in given[1:]]
        return select, [types.boolean, *[numpy_support.from_dtype(np.result_type(*choices))] * 3]
    ufunc = UFUNCS.get(operation, operation)
    kinds = items.loop_types(ufunc, given)
    return functools.partial(items.in_types, ufunc, kinds), kinds


def _as_numpy_does(operation: Any, operands: Sequence[Pending | Value]) -> Pending:
    ndim = max(operand.ndim for operand in operands)
    # A part with fewer dimensions would be computed again for each row.
    operands = [operand if operand.ndim == ndim else computed(operand) for operand in operands]
    function, (*kinds, result) = _in_types(operation, list(map(_weak_type, operands)))
    for operand, kind in zip(operands, kinds, strict=True):
        if operand.ndim == 0 and (is_small(kind) or kind == types.uint64):
            numbers.leave_to_python_unless(cast(operand, kind) == operand)
    if is_small(result) and any(isinstance(operand, Value) and operand.type == types.int64 for operand in operands):
        raise OnlyInPython(SMALL_WITH_NUMBER)
    return Pending(function, operands, result, ndim)


def _is_numeric(operand: Pending | Value) -> bool:
    return isinstance(operand, Pending) or isinstance(operand.dtype, types.Number | types.Boolean)


def _applied(formula: Formula, operands: list[Pending | Value]) -> Pending | Value:
    operation = formula.operation
    refuse_narrow_floats(*operands)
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
    return as_value(unwrapped(present(arguments[formula])))


def in_place(formula: Formula, arguments: Sequence[Value]) -> Operand:
    """As `first += rest`, or its like. The first argument is the formula's first operand."""
    target = present(arguments[0])
    if isinstance(target.type, types.List | types.Set):
        inplace = getattr(operator, f"i{formula.operation.__name__.rstrip('_')}")
        added = computed(evaluate(formula.operands[1], arguments))
        indexing.require_room_for(target, added)
        return call(inplace, target, added)
    result = evaluate(formula, arguments)
    if not isinstance(target, Array) or target.ndim == 0:
        return numbers.settled(computed(result))
    assert isinstance(result, Pending)
    needed = _in_types(formula.operation, list(map(_weak_type, result.operands)))[1][-1]
    if not np.can_cast(numpy_support.as_dtype(needed), numpy_support.as_dtype(target.dtype), "same_kind"):
        raise NotCovered(f"an array of {target.dtype} cannot hold {result.dtype}")
    assign(target, result)
    return target
