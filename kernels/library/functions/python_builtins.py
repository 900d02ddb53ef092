"""Python's own max, min, sum, any and all, on numbers of mixed types, lists and arrays."""

import functools
import operator

from numba import types

from mcverify.kernels.library.emitting.arrays import Array, as_array
from mcverify.kernels.library.emitting.items import add
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    OnlyInPython,
    Operand,
    Variable,
    as_value,
    call,
    each,
    larger,
    require,
    smaller,
)
from mcverify.kernels.library.functions.ordering import sort
from mcverify.kernels.library.functions.reductions import Combine, all_true, any_true, fold, total
from mcverify.kernels.library.functions.views import flip
from mcverify.kernels.library.language import numbers


def _sequence(iterable: Operand) -> Array:
    """What Python's own functions may be given here."""
    array: Array = as_array(iterable)
    if array.ndim == 0:
        raise NotCovered("a number is not iterable")
    return array


def _python_extreme(operands: tuple[Operand, ...], combine: Combine) -> Operand:
    """Python keeps the first of two values that do not compare, so a NaN counts only if it comes first."""
    items = operands[0] if len(operands) == 1 else operands
    if isinstance(items, tuple):
        values = list(map(as_array, items))
        if any(value.ndim for value in values):
            raise NotCovered("it compares numbers; np.maximum and np.minimum compare arrays")
        return functools.reduce(combine, values)
    array = _of_one_dimension(items)
    return fold(Lanes(array, None), False, combine, array.dtype)


@replaces("builtins.max")
def python_max(*operands: Operand) -> Operand:
    return _python_extreme(operands, larger)


@replaces("builtins.min")
def python_min(*operands: Operand) -> Operand:
    return _python_extreme(operands, smaller)


@replaces("builtins.sum")
def python_sum(iterable: Operand, /, start: Operand = 0) -> Operand:
    items = _sequence(iterable)
    if items.dtype == types.float64:  # in order, where NumPy's own sum adds in pairs
        return fold(Lanes(items, 0), False, add, items.dtype, 0.0) + start
    is_int64_array = items.dtype == types.int64 and (isinstance(iterable, Array) or items.ndim > 1)
    if is_int64_array or items.dtype == types.uint64 or not isinstance(items.dtype, types.Integer):
        return total(items, 0) + start
    # Python's integers never wrap around, and NumPy's small ones do so in their own type.
    if items.ndim > 1:
        raise OnlyInPython("it adds rows of small integers, which may wrap around: write np.sum(rows, axis=0)")
    result = Variable(0)
    for index in each(items.size):
        result.value = numbers.operate(operator.add, result.value, items[index])
    if not numbers.is_number(as_value(start)):
        return result.value + start
    return numbers.operate(operator.add, result.value, as_value(start))


def _of_one_dimension(iterable: Operand) -> Array:
    array = _sequence(iterable)
    if array.ndim > 1:
        raise NotCovered("it takes numbers, not rows")
    return array


@supplies("builtins.any")
def python_any(iterable: Operand, /) -> Operand:
    return any_true(_of_one_dimension(iterable))


@supplies("builtins.all")
def python_all(iterable: Operand, /) -> Operand:
    return all_true(_of_one_dimension(iterable))


@replaces("builtins.sorted")
def python_sorted(iterable: Operand, /, *, reverse: Operand = False) -> Operand:
    values = sort(_of_one_dimension(iterable))
    require(all_true(values == values), "the order of a list with NaN depends on how it is sorted")
    return call(list, flip(values) if reverse else values)
