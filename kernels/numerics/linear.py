"""Vector operations too short to be worth a call to BLAS."""

import numpy as np

from mcverify.kernels.compiler.jit import Array, inline, reduction, routine
from mcverify.kernels.numerics.elementary import MAGNITUDE, as_bits, as_float, fma

EPSILON = float(np.finfo(np.float64).eps)


@reduction
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@reduction
def sum_of_magnitudes(values: Array) -> float:
    total = 0.0
    for i in range(values.size):
        total += abs(values[i])
    return total


@inline
def largest_magnitude(values: Array) -> float:
    """NaN if any value is. Magnitudes sort as their bits do, and integer maxima vectorise."""
    largest = np.uint64(0)
    for i in range(values.size):
        largest = max(largest, as_bits(values[i]) & MAGNITUDE)
    return as_float(largest)


@inline
def count_beyond(values: Array, cutoff: float) -> int:
    """How many values are at least this large in size."""
    count = 0
    for i in range(values.size):
        count += abs(values[i]) >= cutoff
    return count


@inline
def copy(source: Array, target: Array) -> None:
    """As long as `target`. A slice assignment would check for overlap, and take far longer to compile."""
    for i in range(target.size):
        target[i] = source[i]


@inline
def add_multiple(target: Array, weight: float, source: Array) -> None:
    for i in range(target.size):
        target[i] = fma(weight, source[i], target[i])


@routine
def add_rows(target: Array, matrix: Array, rows: Array, weights: Array, scale: float) -> None:
    """target += scale · Σ weights[k] · matrix[rows[k]], four rows to a pass over it."""
    last = rows.size - 1
    for k in range(0, last, 4):  # a group of two or three is made up with rows of no weight
        third, fourth = min(k + 2, last), min(k + 3, last)
        a, b, c, d = matrix[rows[k]], matrix[rows[k + 1]], matrix[rows[third]], matrix[rows[fourth]]
        wa, wb = scale * weights[k], scale * weights[k + 1]
        wc, wd = scale * weights[third] if k + 2 <= last else 0.0, scale * weights[fourth] if k + 3 <= last else 0.0
        for i in range(target.size):
            target[i] = fma(wa, a[i], fma(wb, b[i], fma(wc, c[i], fma(wd, d[i], target[i]))))
    if rows.size % 4 == 1:
        add_multiple(target, scale * weights[last], matrix[rows[last]])
