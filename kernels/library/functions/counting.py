"""Histograms, sets and comparisons of arrays."""

import math

from numba import types

from mcverify.kernels.library.emitting.arguments import of_dimensions, whole
from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    as_reals,
    converted,
    copied,
    elementwise,
    flattened,
    full,
)
from mcverify.kernels.library.emitting.stubs import replaces
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Variable,
    common_type,
    each,
    larger,
    require,
    select,
    smaller,
    when,
)
from mcverify.kernels.library.functions.creating import linspace
from mcverify.kernels.library.functions.joining import concatenate, diff, flatnonzero, take
from mcverify.kernels.library.functions.ordering import insertion_point, isin, unique
from mcverify.kernels.library.functions.reductions import all_true, amax, amin, any_true, is_real, total


@replaces("numpy.bincount")
def bincount(x: Operand, /, weights: Operand = None, minlength: Operand = 0) -> Array:
    labels = of_dimensions(x, 1)
    if is_real(labels):
        raise NotCovered("it counts whole numbers")
    labels = converted(labels, types.intp)
    require((amin(labels, initial=0) >= 0) & (whole(minlength) >= 0), "the values and minlength must not be negative")
    largest = amax(labels, initial=-1)
    require(largest < 2**62, "the largest value is too large")
    out = full([larger(largest + 1, whole(minlength))], 0, types.intp if weights is None else types.float64)
    if weights is not None:
        weights = of_dimensions(weights, 1)
        require(weights.size == labels.size, "The weights and list don't have the same length.")
    for index in each(labels.size):
        out[labels[index]] += 1 if weights is None else weights[index]
    return out


def _even_edges(values: Array, count: Operand, span: Operand) -> Array:
    if span is None:
        low = select(values.size > 0, amin(values, initial=math.inf), 0.0)
        high = select(values.size > 0, amax(values, initial=-math.inf), 1.0)
    else:
        ends = as_reals(of_dimensions(span, 1))
        require(ends.size == 2, "the range must have two ends")
        low, high = ends[0], ends[1]
    require((count > 0) & (low <= high) & (high - low < math.inf), "there must be some bins, over a finite range")
    margin = select(low == high, 0.5, 0.0)
    return linspace(low - margin, high + margin, count + 1)


@replaces("numpy.histogram")
def histogram(a: Operand, bins: Operand = 10, range: Operand = None, density: Operand = None) -> tuple[Array, Array]:
    values, bins = flattened(a, types.float64), of_dimensions(bins, 0, 1)
    edges = copied(bins) if bins.ndim else _even_edges(values, whole(bins), range)
    require(all_true(diff(edges) >= 0) & (edges.size > 0), "`bins` must increase monotonically")
    last = edges.size - 1
    counts = full([last], 0, types.intp)
    for index in each(select(last > 0, values.size, 0)):
        with when((values[index] >= edges[0]) & (values[index] <= edges[last])):
            counts[smaller(insertion_point(edges, values[index], "right"), last) - 1] += 1
    return counts / diff(edges) / total(counts) if density else counts, edges


@replaces("numpy.digitize")
def digitize(x: Operand, bins: Operand, right: Operand = False) -> Operand:
    edges, side = as_reals(of_dimensions(bins, 1)), "left" if right else "right"
    steps = diff(edges)
    rises = ~any_true(steps < 0)
    require(rises | ~any_true(steps > 0), "bins must be monotonically increasing or decreasing")
    rising = edges.along(0, select(rises, 0, edges.size - 1), edges.size, select(rises, 1, -1))

    def place(item: Operand) -> Operand:
        below = insertion_point(rising, item, side)
        return select(rises, below, edges.size - below)

    return elementwise(place, x, dtype=types.intp)


@replaces("numpy.setdiff1d")
def setdiff1d(ar1: Operand, ar2: Operand) -> Operand:
    values = unique(ar1)
    return take(values, flatnonzero(isin(values, ar2, invert=True)))


@replaces("numpy.intersect1d")
def intersect1d(ar1: Operand, ar2: Operand) -> Operand:
    values = converted(unique(ar1), common_type(as_array(ar1), as_array(ar2)))
    return take(values, flatnonzero(isin(values, ar2)))


@replaces("numpy.union1d")
def union1d(ar1: Operand, ar2: Operand) -> Operand:
    return unique(concatenate((ar1, ar2), None))


@replaces("numpy.isclose")
def isclose(a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: Operand = False) -> Operand:
    def is_close(first: Operand, second: Operand, relative: Operand, absolute: Operand) -> Operand:
        is_near = (abs(first - second) <= absolute + relative * abs(second)) & (abs(second) < math.inf)
        return is_near | (first == second) | ((first != first) & (second != second) & equal_nan)

    return elementwise(is_close, as_reals(a), as_reals(b), rtol, atol, dtype=types.boolean)


@replaces("numpy.allclose")
def allclose(a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: Operand = False) -> Operand:
    return all_true(isclose(a, b, rtol, atol, equal_nan))


@replaces("numpy.array_equal")
def array_equal(a1: Operand, a2: Operand) -> Operand:
    first, second = as_array(a1), as_array(a2)
    are_equal = Variable(first.ndim == second.ndim)
    for length, other in zip(first.shape, second.shape, strict=False):
        are_equal.value &= length == other
    with when(are_equal.value):
        are_equal.value = all_true(first == second)
    return are_equal.value
