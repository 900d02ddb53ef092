"""Quantiles of a normal, or of its size, from a table of short polynomials: a third of the cost of a formula.

The argument is a depth: the quantile is the x that the variable is below with probability exp(−depth). The leading
bits of the depth choose a row, so rows are evenly spread in its logarithm, and both tails are exact to 1e-12.
"""

import functools

import numpy as np
from scipy import special

from mcverify.kernels.compiler.jit import Array, inline
from mcverify.kernels.numerics.elementary import MANTISSA, ONE_BITS, as_bits, as_float, polynomial

_LEAST, _GREATEST = -90, 7  # powers of two that span the depths
_ROW_BITS = 4  # of the mantissa
_FIRST_ROW = np.uint64((1023 + _LEAST) << _ROW_BITS)
_LAST_ROW = np.uint64(((_GREATEST - _LEAST) << _ROW_BITS) - 1)


@functools.cache
def quantile_table(of_size: bool) -> Array:
    """Each row has the coefficients, highest first, that interpolate at seven Chebyshev points of its span."""
    nodes, rows = np.polynomial.chebyshev.chebpts1(7) / 2, 1 << _ROW_BITS
    depths = np.multiply.outer(2.0 ** np.arange(_LEAST, _GREATEST), 1 + (np.arange(rows)[:, None] + 0.5 + nodes) / rows)
    values = -special.ndtri(-np.expm1(-depths) / 2) if of_size else special.ndtri_exp(-depths)
    middles = values[..., 3:4]
    table = np.einsum("prn,cn->prc", values - middles, np.linalg.inv(np.vander(nodes)))
    table[..., -1:] += middles
    return np.ascontiguousarray(table.reshape(-1, 7))


@inline
def quantile(table: Array, depth: float) -> float:
    bits = as_bits(depth)
    row = min((bits >> np.uint64(52 - _ROW_BITS)) - _FIRST_ROW, _LAST_ROW)
    offset = as_float((bits << np.uint64(_ROW_BITS)) & MANTISSA | ONE_BITS) - 1.5
    c = table[row]
    return polynomial(offset, (c[0], c[1], c[2], c[3], c[4], c[5], c[6]))
