"""Sums, moments, extremes and running totals along axes."""

import functools
import math
import operator
from collections.abc import Callable

from numba import types

from mcverify.kernels.library.emitting.arguments import refuse
from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    as_reals,
    converted,
    dtype_named,
    elementwise,
    empty,
    unwrapped,
)
from mcverify.kernels.library.emitting.items import add, maximum, minimum, multiply
from mcverify.kernels.library.emitting.lanes import Lanes, constant_axis
from mcverify.kernels.library.emitting.stubs import replaces
from mcverify.kernels.library.emitting.symbols import Native
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    Variable,
    cast,
    each,
    larger,
    require,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.native import sums

Combine = Callable[[Operand, Operand], Operand]
_LONG = 32  # items, from which vectors find an extreme sooner than a plain loop
_EMPTY = "zero-size array to a reduction that has no identity"


def is_real(array: Operand) -> bool:
    return bool(array.dtype == types.float64)


def total_type(array: Operand, dtype: Operand = None) -> NumbaType:
    """The type in which NumPy adds or multiplies these items."""
    if dtype is not None or is_real(array):
        return dtype_named(dtype) or types.float64
    return types.int64 if getattr(array.dtype, "signed", True) else types.uint64


def _natively(loop: Native, lanes: Lanes, keepdims: Operand, option: Operand) -> Operand:
    out = lanes.reduced(keepdims)
    loop(lanes.values.data, lanes.outer, lanes.length, lanes.inner, out.data, option)
    return unwrapped(out)


def _real_total(lanes: Lanes, keepdims: Operand, divisor: Operand) -> Operand:
    if lanes.reduced_shape(keepdims):
        return _natively(sums.totals, lanes, keepdims, divisor)
    return sums.total_of_run(lanes.values.data, lanes.length) / cast(divisor, types.float64)


def fold(lanes: Lanes, keepdims: Operand, combine: Combine, dtype: NumbaType, identity: Operand = None) -> Operand:
    """Combine each lane's items in turn, starting from the identity or else from the first."""
    out, blocks, first = lanes.reduced(keepdims, dtype), lanes.blocks, int(identity is None)
    if identity is None:
        require(lanes.length > 0, _EMPTY)
    results = out.view([lanes.outer, lanes.inner])
    for block in each(lanes.outer):
        with when(lanes.inner == 1):
            result = Variable(cast(blocks[block, 0, 0] if identity is None else identity, dtype))
            for index in each(first, lanes.length):
                result.value = combine(result.value, cast(lanes.values[block * lanes.length + index], dtype))
            results[block, 0] = result.value
        if not lanes.is_last:
            with when(lanes.inner != 1):
                results[block] = blocks[block, 0] if identity is None else identity
                for index in each(first, lanes.length):
                    for lane in each(lanes.inner):
                        results[block, lane] = combine(results[block, lane], cast(blocks[block, index, lane], dtype))
    return unwrapped(out)


def accumulate(lanes: Lanes, combine: Combine, dtype: NumbaType) -> Array:
    out = empty(lanes.shape_with(lanes.length), dtype)
    blocks, results = lanes.blocks, out.view([lanes.outer, lanes.length, lanes.inner])
    for block in each(select(lanes.length > 0, lanes.outer, 0)):
        if lanes.is_last:
            start = block * lanes.length
            running = Variable(cast(lanes.values[start], dtype))
            out.data[start] = running.value
            for index in each(start + 1, start + lanes.length):
                running.value = combine(running.value, cast(lanes.values[index], dtype))
                out.data[index] = running.value
        else:
            results[block, 0] = blocks[block, 0]
            for index in each(1, lanes.length):
                for lane in each(lanes.inner):
                    item = cast(blocks[block, index, lane], dtype)
                    results[block, index, lane] = combine(results[block, index - 1, lane], item)
    return out


@replaces("numpy.sum", ".sum")
def total(a: Operand, axis: Operand = None, dtype: Operand = None, *, keepdims: Operand = False) -> Operand:
    a = as_array(a)
    kind = total_type(a, dtype)
    if kind == types.float64:
        return _real_total(Lanes(a, axis, kind), keepdims, 1.0)
    return fold(Lanes(a, axis), keepdims, add, kind, 0)


@replaces("numpy.prod", ".prod")
def prod(a: Operand, axis: Operand = None, dtype: Operand = None, *, keepdims: Operand = False) -> Operand:
    a = as_array(a)
    return fold(Lanes(a, axis), keepdims, multiply, total_type(a, dtype), 1)


@replaces("numpy.mean", ".mean")
def mean(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    a = as_array(a)
    if a.dtype == types.boolean:
        lanes = Lanes(a, axis)
        return fold(lanes, keepdims, add, types.int64, 0) / cast(lanes.length, types.float64)
    lanes = Lanes(a, axis, types.float64)
    return _real_total(lanes, keepdims, lanes.length)


@replaces("numpy.var", ".var")
def var(
    a: Operand,
    axis: Operand = None,
    dtype: Operand = None,
    out: Operand = None,
    ddof: Operand = 0,
    keepdims: Operand = False,
) -> Operand:
    refuse(dtype=dtype, out=out)
    lanes = Lanes(a, axis, types.float64)
    return _natively(sums.squared_deviations, lanes, keepdims, larger(lanes.length - ddof, 0))


def _root_of(variance: Callable[..., Operand]) -> Callable[..., Operand]:
    @functools.wraps(variance)
    def deviation(*positional: Operand, **keywords: Operand) -> Operand:
        return elementwise(sqrt, variance(*positional, **keywords))

    return deviation


std = replaces("numpy.std", ".std")(_root_of(var))


def _extreme(a: Operand, axis: Operand, keepdims: Operand, initial: Operand, sign: int) -> Operand:
    lanes, combine = Lanes(a, axis), maximum if sign > 0 else minimum
    if not is_real(lanes.values):
        return fold(lanes, keepdims, combine, lanes.values.dtype, initial)
    if initial is not None:
        return elementwise(combine, _natively(sums.extremes, lanes, keepdims, sign), initial)
    require(lanes.length > 0, _EMPTY)
    return _natively(sums.extremes, lanes, keepdims, sign)


@replaces("numpy.max", "numpy.amax", ".max")
def amax(a: Operand, axis: Operand = None, *, keepdims: Operand = False, initial: Operand = None) -> Operand:
    return _extreme(a, axis, keepdims, initial, 1)


@replaces("numpy.min", "numpy.amin", ".min")
def amin(a: Operand, axis: Operand = None, *, keepdims: Operand = False, initial: Operand = None) -> Operand:
    return _extreme(a, axis, keepdims, initial, -1)


@replaces("numpy.ptp")
def ptp(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    a = as_array(a)
    return converted(amax(a, axis, keepdims=keepdims) - amin(a, axis, keepdims=keepdims), a.dtype)


def _position_of_extreme(a: Operand, axis: Operand, keepdims: Operand, sign: int) -> Operand:
    lanes = Lanes(a, axis)
    require(lanes.length > 0, "attempt to get argmax or argmin of an empty sequence")
    out, rows = lanes.reduced(keepdims, types.intp), lanes.rows()
    for row in each(lanes.count):
        best, position = Variable(rows[row, 0]), Variable(0)
        is_long = (lanes.length >= _LONG) & is_real(rows)
        if is_real(rows):
            with when(is_long):
                position.value = sums.position_of_extreme(rows[row].data, lanes.length, sign)
        for index in each(1, select(is_long, 0, lanes.length)):
            item = rows[row, index]
            is_no_better = item <= best.value if sign > 0 else item >= best.value
            stays = is_no_better | (best.value != best.value)  # the first NaN wins
            best.value, position.value = select(stays, best.value, item), select(stays, position.value, index)
        out.data[row] = position.value
    return unwrapped(out)


@replaces("numpy.argmax", ".argmax")
def argmax(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    return _position_of_extreme(a, axis, keepdims, 1)


@replaces("numpy.argmin", ".argmin")
def argmin(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    return _position_of_extreme(a, axis, keepdims, -1)


@replaces("numpy.any", ".any")
def any_true(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    return fold(Lanes(a, axis), keepdims, operator.or_, types.boolean, False)


@replaces("numpy.all", ".all")
def all_true(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    return fold(Lanes(a, axis), keepdims, operator.and_, types.boolean, True)


@replaces("numpy.count_nonzero")
def count_nonzero(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    return total(converted(a, types.boolean), axis, keepdims=keepdims)


@replaces("numpy.cumsum", ".cumsum")
def cumsum(a: Operand, axis: Operand = None, dtype: Operand = None) -> Operand:
    a = as_array(a)
    return accumulate(Lanes(a, axis), add, total_type(a, dtype))


@replaces("numpy.cumprod", ".cumprod")
def cumprod(a: Operand, axis: Operand = None, dtype: Operand = None) -> Operand:
    a = as_array(a)
    return accumulate(Lanes(a, axis), multiply, total_type(a, dtype))


@replaces("numpy.average")
def average(a: Operand, axis: Operand = None, weights: Operand = None, *, keepdims: Operand = False) -> Operand:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = as_reals(a), as_reals(weights)
    mismatch = "the weights must have the shape of the values, or the length of their axis"
    if weights.ndim == a.ndim:
        for length, wanted in zip(weights.shape, a.shape, strict=True):
            require(length == wanted, mismatch)
    elif weights.ndim == 1 and axis is not None:
        axis = constant_axis(axis, a.ndim)
        require(weights.size == a.shape[axis], mismatch)
        shape = [weights.size if item == axis else 1 for item in range(a.ndim)]
        weights = weights.view(shape, weights.steps * a.ndim)
    else:
        raise NotCovered(mismatch)
    scale = total(weights, axis, keepdims=keepdims)
    require(all_true(scale != 0), "Weights sum to zero, can't be normalized", ZeroDivisionError)
    return total(a * weights, axis, keepdims=keepdims) / scale


def _without_nan(a: Operand, filler: Operand) -> Operand:
    a = as_array(a)
    return elementwise(lambda item: select(item == item, item, filler), a) if is_real(a) else a


def _count_known(a: Operand, axis: Operand, keepdims: Operand) -> Operand:
    return total(elementwise(lambda item: item == item, a), axis, keepdims=keepdims)


@replaces("numpy.nansum")
def nansum(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    return total(_without_nan(a, 0.0), axis, keepdims=keepdims)


@replaces("numpy.nanmean")
def nanmean(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    a = as_reals(a)
    return nansum(a, axis, keepdims=keepdims) / _count_known(a, axis, keepdims)


@replaces("numpy.nanvar")
def nanvar(a: Operand, axis: Operand = None, *, ddof: Operand = 0, keepdims: Operand = False) -> Operand:
    a = as_reals(a)
    center = nanmean(a, axis, keepdims=True)
    squares = elementwise(lambda item, middle: select(item == item, (item - middle) * (item - middle), 0.0), a, center)
    return elementwise(
        lambda spread, freedom: select(freedom > 0, spread / freedom, math.nan),
        total(squares, axis, keepdims=keepdims),
        _count_known(a, axis, keepdims) - ddof,
    )


replaces("numpy.nanstd")(_root_of(nanvar))


@replaces("numpy.nanmax")
def nanmax(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    lanes = Lanes(a, axis)
    return fold(lanes, keepdims, lambda best, item: select(best != best, item, larger(best, item)), lanes.values.dtype)


@replaces("numpy.nanmin")
def nanmin(a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    lanes = Lanes(a, axis)
    return fold(lanes, keepdims, lambda best, item: select(best != best, item, smaller(best, item)), lanes.values.dtype)
