"""Sorting, ranking and searching. NaN sorts last, and ties keep their order."""

import math

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen, writable
from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    as_reals,
    as_wholes,
    checked_index,
    contiguous,
    each_index,
    elementwise,
    empty,
    flattened,
    workspace,
)
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Variable,
    as_long_as,
    each,
    larger,
    require,
    select,
    smaller,
    when,
)
from mcverify.kernels.library.functions.reductions import is_real
from mcverify.kernels.library.native import selection, sorting


def _widened(rows: Array) -> Array:
    if rows.dtype == types.uint64:
        raise NotCovered("it does not sort 64-bit unsigned integers")
    return contiguous(rows, types.float64 if is_real(rows) else types.int64)


def sorted_rows(rows: Array) -> Array:
    out = empty(rows.shape, rows.dtype)
    if is_real(rows):
        sorting.sort_rows(rows.data, *rows.shape, out.data, workspace(sorting.padded_length(rows.shape[1])))
        return out
    orders = ordered_rows(rows)
    for row, index in each_index(rows.shape):
        out[row, index] = rows[row, orders[row, index]]
    return out


def ordered_rows(rows: Array) -> Array:
    wide = _widened(rows)
    out, work = empty(wide.shape, types.intp), workspace(3 * sorting.padded_length(wide.shape[1]) + 1, types.int64)
    sorting.order_rows(as_wholes(wide.data), *wide.shape, is_real(wide), out.data, work)
    return out


@replaces("numpy.sort")
def sort(a: Operand, axis: Operand = -1, kind: Operand = None, *, stable: Operand = None) -> Array:
    lanes = Lanes(a, axis)
    return lanes.from_rows(sorted_rows(lanes.rows()))


@replaces(".sort")
def sort_in_place(a: Operand, axis: Operand = -1, kind: Operand = None, *, stable: Operand = None) -> None:
    if axis is None:
        raise NotCovered("it sorts along one axis")
    writable(a)[()] = sort(a, axis)


@replaces("numpy.argsort", ".argsort")
def argsort(a: Operand, axis: Operand = -1, kind: Operand = None, *, stable: Operand = None) -> Array:
    lanes = Lanes(a, axis)
    return lanes.from_rows(ordered_rows(lanes.rows()))


def _places(kth: Operand, length: Operand) -> Array:
    places: Array = elementwise(lambda place: checked_index(place, length), flattened(kth))
    return places


@replaces("numpy.partition")
def partition(a: Operand, kth: Operand, axis: Operand = -1) -> Array:
    lanes = Lanes(a, axis)
    rows, places = lanes.rows(), _places(kth, lanes.length)
    if as_array(kth).ndim or not is_real(rows):
        return lanes.from_rows(sorted_rows(rows))  # which is partitioned at every place
    out, work = empty(rows.shape), workspace(selection.room(lanes.length))
    for row in each(lanes.count):
        selection.partition(rows[row].data, lanes.length, places[0], out[row].data, work)
    return lanes.from_rows(out)


@replaces("numpy.argpartition", ".argpartition")
def argpartition(a: Operand, kth: Operand, axis: Operand = -1) -> Array:
    lanes = Lanes(a, axis)
    _places(kth, lanes.length)
    return lanes.from_rows(ordered_rows(lanes.rows()))


def _precedes(first: Operand, second: Operand) -> Operand:
    return (first < second) | ((second != second) & (first == first))


def insertion_point(values: Array, item: Operand, side: str) -> Operand:
    """By bisection, with no branch that depends on the data."""

    def goes_after(index: Operand) -> Operand:
        return _precedes(values[index], item) if side == "left" else ~_precedes(item, values[index])

    low, count = Variable(0), Variable(values.size)
    for _ in as_long_as(lambda: count.value > 1):
        half = count.value >> 1
        low.value += select(goes_after(low.value + half - 1), half, 0)
        count.value -= half
    with when(count.value == 1):
        low.value += goes_after(low.value)
    return low.value


@replaces("numpy.searchsorted", ".searchsorted")
def searchsorted(a: Operand, v: Operand, side: Operand = "left") -> Operand:
    values, side = as_array(a), chosen(side, "side", ("left", "right"))
    if values.ndim != 1:
        raise NotCovered("it searches an array of one dimension")
    return elementwise(lambda item: insertion_point(values, item, side), v, dtype=types.intp)


@replaces("numpy.isin")
def isin(element: Operand, test_elements: Operand, assume_unique: Operand = False, invert: Operand = False) -> Operand:
    values = sort(test_elements, None)

    def is_found(item: Operand) -> Operand:
        place, found = insertion_point(values, item, "left"), Variable(False)
        with when(place < values.size):
            found.value = values[place] == item
        return found.value != invert

    return elementwise(is_found, element, dtype=types.boolean)


@replaces("numpy.interp")
def interp(x: Operand, xp: Operand, fp: Operand, left: Operand = None, right: Operand = None) -> Operand:
    knots, heights = as_reals(xp), as_reals(fp)
    if knots.ndim != 1 or heights.ndim != 1:
        raise NotCovered("xp and fp must have one dimension")
    require((knots.size == heights.size) & (knots.size > 0), "fp and xp must have one length, which is not 0")
    last = knots.size - 1

    def at(point: Operand) -> Operand:
        below = larger(insertion_point(knots, point, "right") - 1, 0)
        above = smaller(below + 1, last)
        slope = (heights[above] - heights[below]) / (knots[above] - knots[below])
        inside = slope * (point - knots[below]) + heights[below]
        inside = select(inside == inside, inside, slope * (point - knots[above]) + heights[above])  # infinite heights
        is_flat = (point == knots[below]) | ((heights[below] == heights[above]) & ((point == point) | (last == 0)))
        inside = select(is_flat, heights[below], inside)
        inside = select(point > knots[last], heights[last] if right is None else right, inside)
        return select(point < knots[0], heights[0] if left is None else left, inside)

    return elementwise(at, x, dtype=types.float64)


@replaces("numpy.unique")
def unique(
    ar: Operand, return_index: Operand = False, return_inverse: Operand = False, return_counts: Operand = False
) -> Operand:
    array = contiguous(ar)
    values, size = flattened(array), array.size
    order = argsort(values) if return_index or return_inverse else None
    ranked = sort(values) if order is None else elementwise(lambda index: values[index], order, dtype=values.dtype)
    starts, inverse, found = empty([size + 1], types.intp), empty(array.shape, types.intp), Variable(0)
    for index in each(size):
        starts[found.value] = index
        found.value += (index == 0) | _precedes(ranked[larger(index - 1, 0)], ranked[index])
        if order is not None:
            inverse.data[order[index]] = found.value - 1
    starts[found.value] = size
    firsts = starts.view([found.value])
    results = [elementwise(lambda index: ranked[index], firsts, dtype=values.dtype)]
    if order is not None and return_index:
        results.append(elementwise(lambda index: order[index], firsts, dtype=types.intp))
    if return_inverse:
        results.append(inverse)
    if return_counts:
        results.append(starts.view([found.value], offset=1) - firsts)
    return tuple(results) if len(results) > 1 else results[0]


def _type_of_ranks(method: str) -> types.Type:
    """SciPy gave whole ranks as integers until version 1.18."""
    import scipy.stats

    return types.int64 if scipy.stats.rankdata([0.0], method).dtype.kind == "i" else types.float64


@supplies("scipy.stats.rankdata")
def rankdata(a: Operand, method: Operand = "average", *, axis: Operand = None) -> Array:
    method = chosen(method, "method", ("average", "min", "max", "dense", "ordinal"))
    lanes = Lanes(a, axis)
    rows = lanes.rows()
    orders, out = ordered_rows(rows), empty(rows.shape, _type_of_ranks(method))
    for row in each(select(lanes.length > 0, lanes.count, 0)):
        values, order, ranks = rows[row], orders[row], out[row]
        first, groups = Variable(0), Variable(0)
        for stop in each(1, lanes.length + 1):
            with when(
                (stop == lanes.length) | (values[order[smaller(stop, lanes.length - 1)]] != values[order[stop - 1]])
            ):
                groups.value += 1
                for index in each(first.value, stop):
                    ranks[order[index]] = {
                        "average": 0.5 * (first.value + 1 + stop),
                        "min": first.value + 1,
                        "max": stop,
                        "dense": groups.value,
                        "ordinal": index + 1,
                    }[method]
                first.value = stop
        largest = values[order[lanes.length - 1]]
        if method == "average":
            with when(largest != largest):
                ranks[()] = math.nan
        else:
            require(largest == largest, "whole ranks cannot be given to NaN")
    return lanes.from_rows(out)
