"""The methods of ufuncs, and other functions that work item by item."""

import functools
import math
import sys

import numpy as np
from numba import types

from mcverify.kernels.library.emitting.arrays import as_array, contiguous, copied, dtype_named, elementwise, flattened
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    call,
    instruction,
    result_type,
    select,
)
from mcverify.kernels.library.functions.reductions import accumulate, fold, maximum, minimum, total, total_type

_COMBINING = (
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "fmax", "fmin", "logaddexp", "hypot",
    "logical_and", "logical_or", "logical_xor",
)  # fmt: skip
_PAIRING = ("power", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _of_numbers(ufunc: np.ufunc, first: Operand, second: Operand) -> Operand:
    quick = {"maximum": maximum, "minimum": minimum}.get(ufunc.__name__)
    return quick(first, second) if quick else call(ufunc, first, second)


def _running_type(ufunc: np.ufunc, array: Operand) -> NumbaType:
    if ufunc in (np.add, np.multiply):
        return total_type(array)
    if ufunc in (np.divide, np.logaddexp, np.hypot):
        return types.float64
    return result_type(functools.partial(_of_numbers, ufunc), [array.dtype] * 2)


def _reduce(ufunc: np.ufunc, array: Operand, axis: Operand = 0, *, keepdims: Operand = False) -> Operand:
    if ufunc is np.add:
        return total(array, axis, keepdims=keepdims)
    lanes, combine = Lanes(array, axis), functools.partial(_of_numbers, ufunc)
    return fold(lanes, keepdims, combine, _running_type(ufunc, lanes.values), ufunc.identity)


def _accumulate(ufunc: np.ufunc, array: Operand, axis: Operand = 0) -> Operand:
    lanes = Lanes(array, axis)
    return accumulate(lanes, functools.partial(_of_numbers, ufunc), _running_type(ufunc, lanes.values))


def _outer(ufunc: np.ufunc, first: Operand, second: Operand, /) -> Operand:
    first, second = as_array(first), as_array(second)
    if first.ndim:
        first = contiguous(first).view([*first.shape] + [1] * second.ndim)
    return elementwise(functools.partial(_of_numbers, ufunc), first, second)


for _name in _COMBINING:
    supplies(f"numpy.{_name}.reduce")(functools.partial(_reduce, getattr(np, _name)))
    supplies(f"numpy.{_name}.accumulate")(functools.partial(_accumulate, getattr(np, _name)))
for _name in _COMBINING + _PAIRING:
    supplies(f"numpy.{_name}.outer")(functools.partial(_outer, getattr(np, _name)))


@replaces("numpy.outer")
def outer(a: Operand, b: Operand) -> Operand:
    return _outer(np.multiply, flattened(a), flattened(b))


@replaces("numpy.clip", ".clip")
def clip(
    a: Operand, a_min: Operand = None, a_max: Operand = None, *, min: Operand = None, max: Operand = None
) -> Operand:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if low is None and high is None:
        return copied(a)
    if low is None or high is None:
        return elementwise(minimum, a, high) if low is None else elementwise(maximum, a, low)
    return elementwise(lambda item, floor, ceiling: minimum(maximum(item, floor), ceiling), a, low, high)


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
