"""Convolutions, filters, polynomials and integrals of sequences."""

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, as_array, as_reals, contiguous, elementwise, full, is_small
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    OnlyInPython,
    Operand,
    Variable,
    cast,
    common_type,
    each,
    larger,
    require,
    select,
    smaller,
    when,
)
from mcverify.kernels.library.functions.joining import concatenate, diff
from mcverify.kernels.library.functions.reductions import total
from mcverify.kernels.library.functions.views import flip
from mcverify.kernels.library.linear.matrices import require_finite
from mcverify.kernels.library.linear.products import matmul


def _slid(values: Array, weights: Array, start: Operand, count: Operand) -> Array:
    """A part of the full correlation."""
    kind = common_type(values, weights)
    if isinstance(weights.dtype, types.Float):  # an infinity times the padding would be NaN
        require_finite(weights)
    padding = full([weights.size - 1], 0, kind)
    padded = concatenate((padding, values, padding))
    result: Array = matmul(padded.view([count, weights.size], [1, 1], start), weights)
    return result


def _correlation(a: Operand, v: Operand, mode: Operand, is_convolution: bool) -> Array:
    values, weights = of_dimensions(a, 1), of_dimensions(v, 1)
    shorter, longer = smaller(values.size, weights.size), larger(values.size, weights.size)
    require(shorter > 0, "the sequences must not be empty")
    centered = select((values.size < weights.size) & (not is_convolution), shorter >> 1, (shorter - 1) >> 1)
    parts = {
        "full": (0, longer + shorter - 1),
        "same": (centered, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }
    return _slid(values, flip(weights) if is_convolution else weights, *parts[chosen(mode, "mode", parts)])


@replaces("numpy.convolve")
def convolve(a: Operand, v: Operand, mode: Operand = "full") -> Array:
    return _correlation(a, v, mode, is_convolution=True)


@replaces("numpy.correlate")
def correlate(a: Operand, v: Operand, mode: Operand = "valid") -> Array:
    return _correlation(a, v, mode, is_convolution=False)


@supplies("scipy.signal.lfilter")
def lfilter(b: Operand, a: Operand, x: Operand) -> Array:
    inputs = as_reals(of_dimensions(x, 1))
    forward, backward = (contiguous(of_dimensions(part, 0, 1), types.float64) for part in (b, a))
    require((forward.size > 0) & (backward.size > 0), "the coefficients must not be empty")
    require(backward[0] != 0, "the first coefficient of `a` must not be zero")
    forward, backward, out = forward / backward[0], backward / backward[0], full(inputs.shape, 0.0)
    for lag in each(forward.size):
        weight = forward[lag]
        for time in each(lag, out.size):
            out[time] += weight * inputs[time - lag]
    with when(backward.size > 1):
        latest, weight = Variable(0.0), backward[1]  # the latest value stays in a register
        for time in each(out.size):
            value = Variable(out[time])
            for lag in each(2, smaller(backward.size, time + 1)):
                value.value -= backward[lag] * out[time - lag]
            out[time] = latest.value = value.value - weight * latest.value
        require(latest.value * 0.0 == 0, "SciPy pads the coefficients with zeros, which turn an infinity to NaN")
    return out


@supplies("numpy.polyval")
def polyval(p: Operand, x: Operand) -> Operand:
    coefficients, points = of_dimensions(p, 1), as_array(x)
    kind = common_type(coefficients, points)

    def at(point: Operand) -> Operand:
        value = Variable(cast(0, kind))
        for index in each(coefficients.size):
            value.value = value.value * point + coefficients[index]
        return value.value

    return elementwise(at, points, dtype=kind)


@replaces("numpy.trapezoid")
def trapezoid(y: Operand, x: Operand = None, dx: Operand = 1.0) -> Operand:
    heights = of_dimensions(y, 1)
    count, widths = larger(heights.size - 1, 0), dx if x is None else diff(of_dimensions(x, 1))
    ends = heights.along(0, 1, count), heights.along(0, 0, count)
    if is_small(heights.dtype):
        raise OnlyInPython("its sums of small integers would wrap around: convert them with `.astype(float)`")
    is_logical = heights.dtype == types.boolean  # NumPy adds truth values as `or`
    return total(widths * (ends[0] | ends[1] if is_logical else as_reals(ends[0]) + as_reals(ends[1]))) / 2
