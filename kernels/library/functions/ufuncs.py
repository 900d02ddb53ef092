"""The methods of ufuncs, and other functions that work item by item."""

import builtins
import functools
import math
import sys

import numpy as np
from numba import types

from mcverify.kernels.library.emitting.arguments import of_dimensions, wholes, writable
from mcverify.kernels.library.emitting.arrays import (
    as_array,
    broadcast_to,
    checked_index,
    contiguous,
    copied,
    dtype_named,
    elementwise,
    empty,
    flattened,
)
from mcverify.kernels.library.emitting.items import loop_types, maximum, minimum, of_items
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    common_type,
    each,
    instruction,
    larger,
    require,
    select,
    smaller,
)
from mcverify.kernels.library.functions.reductions import accumulate, all_true, fold, total, total_type
from mcverify.kernels.library.language.pending import Pending, assign

_COMBINING = (
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "fmax", "fmin", "logaddexp", "hypot",
    "logical_and", "logical_or", "logical_xor",
)  # fmt: skip
_PAIRING = ("power", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _running_type(ufunc: np.ufunc, array: Operand) -> NumbaType:
    if ufunc in (np.add, np.multiply):
        return total_type(array)
    return loop_types(ufunc, [array.dtype] * 2)[-1]


def _reduce(ufunc: np.ufunc, array: Operand, axis: Operand = 0, *, keepdims: Operand = False) -> Operand:
    if ufunc is np.add:
        return total(array, axis, keepdims=keepdims)
    lanes, combine = Lanes(array, axis), functools.partial(of_items, ufunc)
    return fold(lanes, keepdims, combine, _running_type(ufunc, lanes.values), ufunc.identity)


def _accumulate(ufunc: np.ufunc, array: Operand, axis: Operand = 0) -> Operand:
    lanes = Lanes(array, axis)
    return accumulate(lanes, functools.partial(of_items, ufunc), _running_type(ufunc, lanes.values))


def _outer(ufunc: np.ufunc, first: Operand, second: Operand, /) -> Operand:
    first, second = as_array(first), as_array(second)
    if first.ndim:
        first = contiguous(first).view([*first.shape] + [1] * second.ndim)
    return elementwise(functools.partial(of_items, ufunc), first, second)


def _at(ufunc: np.ufunc, a: Operand, indices: Operand, b: Operand, /) -> None:
    parts = [copied(part) for part in (indices if isinstance(indices, tuple) else (indices,))]
    target, values = writable(a), copied(b)
    if len(parts) != target.ndim or values.ndim > 1 or any(part.ndim != 1 for part in parts):
        raise NotCovered("it takes a vector of indices for each axis")
    count, values = parts[0].size, contiguous(values)
    for other in (*parts[1:], values):
        require((other.size == count) | (other.size == 1), "the indices and the values differ in length")
    *parts, values = (broadcast_to(part, [count]) for part in (*parts, values))
    for index in each(count):
        place = tuple(checked_index(part[index], length) for part, length in zip(parts, target.shape, strict=True))
        target[place] = of_items(ufunc, target[place], values[index])


@supplies("numpy.add.reduceat")
def sums_from(array: Operand, indices: Operand) -> Operand:
    values, starts = of_dimensions(array, 1), wholes(of_dimensions(indices, 1))
    require(all_true((starts >= 0) & (starts < values.size)), "an index is out of bounds", IndexError)
    out = empty(starts.shape, total_type(values))
    for index in each(starts.size):
        stop = select(index + 1 < starts.size, starts[smaller(index + 1, starts.size - 1)], values.size)
        out[index] = total(values.along(0, starts[index], larger(stop - starts[index], 1)))
    return out


for _name in ("add", "subtract", "maximum", "minimum"):
    supplies(f"numpy.{_name}.at")(functools.partial(_at, getattr(np, _name)))
for _name in _COMBINING:
    supplies(f"numpy.{_name}.reduce")(functools.partial(_reduce, getattr(np, _name)))
    supplies(f"numpy.{_name}.accumulate")(functools.partial(_accumulate, getattr(np, _name)))
for _name in _COMBINING + _PAIRING:
    supplies(f"numpy.{_name}.outer")(functools.partial(_outer, getattr(np, _name)))


@replaces("numpy.outer")
def outer(a: Operand, b: Operand) -> Operand:
    return _outer(np.multiply, flattened(a), flattened(b))


@replaces("numpy.divmod")
def quotient_and_remainder(x1: Operand, x2: Operand, /) -> tuple[Operand, ...]:
    return tuple(elementwise(functools.partial(of_items, ufunc), x1, x2) for ufunc in (np.floor_divide, np.remainder))


@replaces("numpy.clip", ".clip")
def clip(
    a: Operand,
    a_min: Operand = None,
    a_max: Operand = None,
    out: Operand = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Operand:
    limits = (maximum, a_min if min is None else min), (minimum, a_max if max is None else max)
    given = {combine: end for combine, end in limits if end is not None}

    def clipped(item: Operand, *ends: Operand) -> Operand:
        for combine, end in zip(given, ends, strict=True):
            item = combine(item, end)
        return item

    a, *ends = operands = [as_array(operand) for operand in (a, *given.values())]
    are_within_type = isinstance(a.dtype, types.Integer) and all(
        isinstance(end, int) and a.dtype.minval <= end <= a.dtype.maxval for end in given.values()
    )
    dtype = a.dtype if are_within_type else common_type(a, *ends)  # Python's integers yield to a smaller type
    if out is None:
        return elementwise(clipped, *operands, dtype=dtype)
    if writable(out).dtype not in (dtype, types.float64):
        raise NotCovered("`out` must have the type of the result")
    assign(out, Pending(clipped, operands, dtype, builtins.max(item.ndim for item in operands)))
    return out


@replaces(".astype")
def astype(a: Operand, dtype: Operand) -> Operand:
    return copied(a, dtype_named(dtype))


@replaces("numpy.round", "numpy.around", ".round")
def rounded(a: Operand, decimals: Operand = 0) -> Operand:
    a = as_array(a)
    if a.dtype != types.float64:
        raise NotCovered("it rounds floats")
    scale = instruction("pow", 10.0, abs(decimals))
    return elementwise(
        lambda item, digits, factor: select(
            digits >= 0, instruction("rint", item * factor) / factor, instruction("rint", item / factor) * factor
        ),
        a,
        decimals,
        scale,
    )


@replaces("numpy.nan_to_num")
def nan_to_num(x: Operand, *, nan: Operand = 0.0, posinf: Operand = None, neginf: Operand = None) -> Operand:
    def finite(item: Operand) -> Operand:
        end = select(
            item > 0,
            sys.float_info.max if posinf is None else posinf,
            -sys.float_info.max if neginf is None else neginf,
        )
        return select(item != item, nan, select(abs(item) == math.inf, end, item))

    values = as_array(x)
    return elementwise(finite, values) if values.dtype == types.float64 else copied(values)
