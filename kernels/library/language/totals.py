"""Sums, means and their like over a whole formula, which then needs no array of its own."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence

from numba import types

from mcverify.kernels.library.emitting.arrays import product
from mcverify.kernels.library.emitting.stubs import Stub
from mcverify.kernels.library.emitting.values import (
    Operand,
    Value,
    Variable,
    as_value,
    call,
    cast,
    larger,
    require,
    select,
    site,
    sqrt,
    when,
)
from mcverify.kernels.library.language import loops
from mcverify.kernels.library.language.pending import Pending, as_it_is, computed, pending

_PRODUCTS = ("numpy.dot", ".dot", "operator.matmul")
_POSITIONS = ("argmax", "argmin")
_FEW = 16
_PLAIN = (types.float64, types.int64, types.boolean)


def _sum(values: Pending) -> Operand:
    dtype = types.float64 if values.dtype == types.float64 else types.int64
    return loops.total(list(values.arrays()), values.item, dtype)


def _size(values: Pending) -> Operand:
    return product(loops.shape_of(list(values.arrays())))


def _mean(values: Pending) -> Operand:
    terms = values if values.dtype == types.boolean else Pending(as_it_is, [values], types.float64, values.ndim)
    return _sum(terms) / cast(_size(values), types.float64)


def _variance(values: Pending, ddof: Operand = 0) -> Operand:
    """In two passes, which lose nothing to a large mean."""
    values = values if values.function is as_it_is else pending(computed(values))
    mean = _mean(values)
    squares = Pending(lambda item: (item - mean) * (item - mean), [values], types.float64, values.ndim)
    return _sum(squares) / cast(larger(_size(values) - ddof, 0), types.float64)


def _count(values: Pending) -> Operand:
    return _sum(Pending(lambda item: item != 0, [values], types.boolean, values.ndim))


def _any(values: Pending) -> Operand:
    return _count(values) > 0


def _all(values: Pending) -> Operand:
    return _count(values) == _size(values)


def _position_of_extreme(stub: Stub, values: Pending) -> Operand:
    """A bandit asks this of a few numbers at each step, and waits for the answer. The library's suits long arrays."""
    arrays, is_better = list(values.arrays()), operator.gt if stub.__name__ == "argmax" else operator.lt
    size, position = _size(values), Variable(0)
    is_settled = Variable(functools.reduce(operator.and_, [array.size == size for array in arrays], size > 0))
    is_settled.value = is_settled.value & (size <= _FEW)
    best = Variable(-math.inf if stub.__name__ == "argmax" else math.inf)
    for index in loops.each_in_turn(select(is_settled.value, size, 0)):
        item = values.item(array[index] for array in arrays)
        chosen = select(is_better(item, best.value), index, position.value)
        chosen.llvm.set_metadata("unpredictable", site().builder.module.add_metadata([]))
        position.value, best.value = chosen, select(is_better(item, best.value), item, best.value)
        is_settled.value = is_settled.value & (item == item)
    with when(~is_settled.value):
        position.value = call(stub, values.operands[0] if values.function is as_it_is else computed(values))
    return position.value


# By the names of the library's versions, which also take axes and other options.
_TOTALS: dict[str, Callable[..., Operand]] = {
    "sum": _sum,
    "mean": _mean,
    "var": _variance,
    "std": lambda *operands: sqrt(_variance(*operands)),
    "count_nonzero": _count,
    "any": _any,
    "all": _all,
}


def takes(stub: Stub, count: int, keywords: Collection[str]) -> bool:
    """Whether a call with this many positional arguments can be part of a formula. A keyword becomes an operand."""
    if stub.name in _PRODUCTS:
        return count == 2 and not keywords
    is_total = stub.__name__ in (*_TOTALS, *_POSITIONS) and stub.name in (f"numpy.{stub.__name__}", f".{stub.__name__}")
    return is_total and count == 1 and set(keywords) <= ({"ddof"} if stub.__name__ in ("var", "std") else set())


def reduced(stub: Stub, operands: Sequence[Pending | Value]) -> Value:
    first, *rest = operands
    if stub.name not in _PRODUCTS:
        if stub.__name__ in _POSITIONS and first.ndim == 1 and first.dtype == types.float64:
            return as_value(_position_of_extreme(stub, pending(first)))
        if stub.__name__ in _TOTALS and first.ndim and first.dtype in _PLAIN:
            return as_value(_TOTALS[stub.__name__](pending(first), *map(computed, rest)))
        return as_value(call(stub, computed(first), **({"ddof": computed(rest[0])} if rest else {})))
    kinds = {operand.dtype for operand in operands}
    if any(operand.ndim != 1 for operand in operands) or types.float64 not in kinds or not kinds <= set(_PLAIN):
        return as_value(call(stub, *map(computed, operands)))
    require(_size(pending(first)) == _size(pending(rest[0])), "the lengths of the two vectors differ")
    return as_value(_sum(Pending(operator.mul, operands, types.float64, 1)))
