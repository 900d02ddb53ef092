"""Summaries of a sample from scipy.stats, and adjusted p-values."""

import functools
import math

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, as_reals, elementwise, empty
from mcverify.kernels.library.emitting.lanes import Lanes, constant_axis
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.symbols import special
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Variable,
    cast,
    each,
    real,
    require,
    select,
    smaller,
    sqrt,
)
from mcverify.kernels.library.functions.elementary import exp, log
from mcverify.kernels.library.functions.ordering import ordered_rows, sort
from mcverify.kernels.library.functions.quantiles import median, percentile
from mcverify.kernels.library.functions.reductions import all_true, amax, mean, std, total

_EPSILON = 2.0**-52


def sample_size(values: Array, axis: Operand) -> Operand:
    return real(values.size if axis is None else values.shape[constant_axis(axis, values.ndim)])


@supplies("scipy.stats.sem")
def sem(a: Operand, axis: Operand = 0, ddof: Operand = 1) -> Operand:
    values = as_reals(a)
    return std(values, axis, ddof=ddof) / sqrt(sample_size(values, axis))


@supplies("scipy.stats.zscore")
def zscore(a: Operand, axis: Operand = 0, ddof: Operand = 0) -> Operand:
    def score(item: Operand, center: Operand, spread: Operand) -> Operand:
        return select(spread <= abs(_EPSILON * center), math.nan, (item - center) / spread)

    values = as_reals(a)
    return elementwise(score, values, mean(values, axis, keepdims=True), std(values, axis, ddof=ddof, keepdims=True))


def _standard_moment(values: Array, axis: Operand, power: int) -> Operand:
    def ratio(moment: Operand, variance: Operand, center: Operand) -> Operand:
        spread = sqrt(variance)
        return select(
            spread <= abs(_EPSILON * center), math.nan, moment / (variance * (spread if power == 3 else variance))
        )

    deviations = values - mean(values, axis, keepdims=True)
    squares = deviations * deviations
    moment = mean(squares * (deviations if power == 3 else squares), axis)
    return elementwise(ratio, moment, mean(squares, axis), mean(values, axis))


@supplies("scipy.stats.skew")
def skew(a: Operand, axis: Operand = 0, bias: Operand = True) -> Operand:
    values = as_reals(a)
    n, plain = sample_size(values, axis), _standard_moment(values, axis, 3)
    return plain if bias else plain * select(n > 2, sqrt(n * (n - 1)) / (n - 2), 1.0)


@supplies("scipy.stats.kurtosis")
def kurtosis(a: Operand, axis: Operand = 0, fisher: Operand = True, bias: Operand = True) -> Operand:
    values = as_reals(a)
    n, excess = sample_size(values, axis), _standard_moment(values, axis, 4) - 3
    if not bias:
        excess = elementwise(
            lambda item: select(n > 3, (n - 1) * ((n + 1) * item + 6) / ((n - 2) * (n - 3)), item), excess
        )
    return excess if fisher else excess + 3


@supplies("scipy.stats.gmean")
def gmean(a: Operand, axis: Operand = 0) -> Operand:
    return exp(mean(log(a), axis))


@supplies("scipy.stats.trim_mean")
def trim_mean(a: Operand, proportiontocut: Operand, axis: Operand = 0) -> Operand:
    values = sort(as_reals(a), axis)
    axis = constant_axis(axis or 0, values.ndim)
    count, share = values.shape[axis], of_dimensions(proportiontocut, 0)
    require((share >= 0) & (share <= 1), "the proportion to cut must be between 0 and 1")
    cut = cast(share * count, types.intp)
    require(2 * cut <= count, "Proportion too big.")
    maxima = amax(values, axis, initial=0.0)
    trimmed = mean(values.along(axis, cut, count - 2 * cut), axis)
    return elementwise(lambda item, largest: select(largest == largest, item, math.nan), trimmed, maxima)


def _divisor(scale: Operand, for_normal: float) -> Operand:
    if not isinstance(scale, str):
        return as_reals(scale)
    chosen(scale, "scale", ("normal",))
    return for_normal


_NORMAL_QUARTILE = 0.6744897501960817


@supplies("scipy.stats.iqr")
def iqr(x: Operand, axis: Operand = None, *, scale: Operand = 1.0) -> Operand:
    quartiles = percentile(x, (25, 75), axis)
    require(all_true(quartiles == quartiles), "beside an infinity, SciPy's quantiles are not NumPy's")
    return (quartiles[1] - quartiles[0]) / _divisor(scale, 2 * _NORMAL_QUARTILE)


@supplies("scipy.stats.median_abs_deviation")
def median_abs_deviation(x: Operand, axis: Operand = 0, *, scale: Operand = 1.0) -> Operand:
    values = as_reals(x)
    return median(abs(values - median(values, axis, keepdims=True)), axis) / _divisor(scale, _NORMAL_QUARTILE)


@supplies("scipy.stats.false_discovery_control")
def false_discovery_control(ps: Operand, *, axis: Operand = 0, method: Operand = "bh") -> Array:
    lanes = Lanes(of_dimensions(ps, 1, 2, 3), axis, types.float64)
    rows, count, penalty = lanes.rows(), lanes.length, Variable(1.0)
    require(
        all_true(elementwise(lambda p: (p >= 0) & (p <= 1), rows)), "`ps` must include only numbers between 0 and 1."
    )
    if chosen(method, "method", ("bh", "by")) == "by":
        for rank in each(2, count + 1):
            penalty.value += 1.0 / rank
    orders, out = ordered_rows(rows), empty(rows.shape)
    for row in each(lanes.count):
        least = Variable(1.0)
        for done in each(count):
            place = orders[row, count - 1 - done]
            least.value = smaller(least.value, rows[row, place] * (real(count) / real(count - done)) * penalty.value)
            out[row, place] = least.value
    return lanes.from_rows(out)


@supplies("scipy.stats.entropy")
def entropy(pk: Operand, qk: Operand = None, base: Operand = None, axis: Operand = 0) -> Operand:
    given = [as_reals(weights) for weights in (pk, qk) if weights is not None]
    if given[0].ndim != given[-1].ndim:
        raise NotCovered("the two laws must have the same number of dimensions")
    require(given[0].size == given[-1].size, "the two laws must have one shape")
    shares = [weights / total(weights, axis, keepdims=True) for weights in given]
    nats = total(elementwise(functools.partial(special, "entr" if qk is None else "rel_entr"), *shares), axis)
    return nats if base is None else nats / log(base)
