"""Parts of quick tests that almost always know what a sampler's full test would say.

They avoid branches, and long chains before a branch: a misprediction costs more than all their arithmetic.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, inline, wide
from mcverify.kernels.numerics.elementary import MANTISSA, ONE_BITS, as_bits, as_float, fma

TABULATED = 2048
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(TABULATED)])
_ROUGH_LOG = (0.1058438, -0.7117269, 2.0871786, -1.4807232)  # a Chebyshev fit on [1, 2], highest power first
ROUGH_LOG_ERROR = 1e-3

_LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)
RECIPROCALS = 1.0 / np.arange(1, 129)
_ROUNDING = 1e-11  # beyond that of any order of adding the probabilities


@inline
def log_factorial(k: float) -> float:
    """For k from 0 to TABULATED − 1."""
    return _LOG_FACTORIALS[np.uint64(np.int64(k))]


@inline
def rough_log(x: float) -> float:
    exponent, mantissa = np.int64(as_bits(x) >> np.uint64(52)) - 1023, as_float(as_bits(x) & MANTISSA | ONE_BITS)
    linear = fma(_ROUGH_LOG[2], mantissa, fma(float(exponent), math.log(2.0), _ROUGH_LOG[3]))
    return fma(fma(_ROUGH_LOG[0], mantissa, _ROUGH_LOG[1]), mantissa * mantissa, linear)


@inline
def deviance(k: float, mean: float) -> tuple[float, float]:
    """k log(k/mean) − (k − mean) by its series in (k − mean)/(k + mean), and a bound on the error."""
    w = (k - mean) / (k + mean)
    square = w * w
    return w * fma(k * square, 2 / 3, k - mean), (k + mean) * (square * square)


def _shifted(builder: Any, vector: Any, step: int, filler: float) -> Any:
    places = [lane - step if lane >= step else _LANES for lane in range(_LANES)]
    return builder.shuffle_vector(vector, _VECTOR([filler] * _LANES), ir.VectorType(ir.IntType(32), _LANES)(places))


def _spread(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), _LANES)(None))


def _running(builder: Any, operation: Callable[..., Any], neutral: float, vector: Any) -> Any:
    for step in (1, 2, 4):
        vector = operation(vector, _shifted(builder, vector, step, neutral))
    return vector


@intrinsic
def _next_eight(
    typing_context: Any, address: Any, numerator: Any, decline: Any, mass: Any, total: Any, low: Any, high: Any
) -> Any:
    """From mass = P(k) and total = P(< k), with 1/(k + 1), 1/(k + 2), ... at `address`.

    Returns both at k + 8, then how many of the eight new totals are below `low`, and below `high`.
    """
    kind = types.Tuple([types.float64, types.float64, types.int64, types.int64])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        reciprocals = builder.load(builder.inttoptr(arguments[0], _VECTOR.as_pointer()), align=8, typ=_VECTOR)
        numerator, decline, mass, total, *limits = (_spread(builder, value) for value in arguments[1:])
        growth = _running(builder, builder.fmul, 1.0, builder.fsub(builder.fmul(numerator, reciprocals), decline))
        sums = _running(builder, builder.fadd, -0.0, _shifted(builder, growth, 1, 1.0))
        masses, totals = builder.fmul(mass, growth), builder.fadd(total, builder.fmul(mass, sums))
        last = [builder.extract_element(vector, ir.IntType(32)(_LANES - 1)) for vector in (masses, totals)]
        flags = [builder.bitcast(builder.fcmp_ordered("<", totals, limit), ir.IntType(_LANES)) for limit in limits]
        counts = [builder.ctpop(builder.zext(flag, ir.IntType(64))) for flag in flags]
        return context.make_tuple(builder, kind, [*last, *counts])

    return kind(types.int64, *[types.float64] * 6), generate


@inline
def invert_by_eights(u: float, mass: float, numerator: float, decline: float) -> float:
    """The quantile at u of a law where P(k)/P(k − 1) = numerator/k − decline; NaN if rounding could decide it."""
    low, high, table, k = u - _ROUNDING, u + _ROUNDING, np.int64(RECIPROCALS.ctypes.data), _LANES
    # The first eight stand apart, so that they leave the caller's loop when its parameters are constant.
    mass, total, least, most = _next_eight(table, numerator, decline, mass, -0.0, low, high)
    while total < max(high, 0.98):  # most calls then take the same number of turns
        if k == RECIPROCALS.size:
            return np.nan
        mass, total, below_low, below_high = _next_eight(table + 8 * k, numerator, decline, mass, total, low, high)
        least, most, k = least + below_low, most + below_high, k + _LANES
    return float(least) if least == most else np.nan


@wide
def invert_across(us: Array, mass: float, numerator: float, decline: float, out: Array) -> None:
    """The same for many uniforms, and NaN in the law's last thousandth. The uniforms are used up."""
    for i in range(us.size):
        out[i] = 0.0
    total, k = 0.0, 0
    while total < 0.999:
        for i in range(us.size):
            us[i] -= mass
            out[i] += 1.0 if us[i] > 0.0 else 0.0
        total, mass, k = total + mass, mass * max(numerator * RECIPROCALS[k] - decline, 0.0), k + 1
    for i in range(us.size):
        out[i] = out[i] if us[i] <= 0.0 else np.nan
