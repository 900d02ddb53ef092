"""An upper-triangular R with R'R = H, which can gain and lose variables.

R fills the leading rows and columns of a larger array. Its diagonal is stored inverted, which keeps
divisions out of the solves.
"""

import math

import numpy as np

from mcverify.kernels.compiler.jit import Array, inline, reduction, routine, subkernel
from mcverify.kernels.numerics.elementary import fma
from mcverify.kernels.numerics.linear import add_multiple, dot

_LAPACK_SIZE = 48  # up to here, calling LAPACK costs more than it saves


@routine
def forward(factor: Array, x: Array) -> None:
    """x ← R'⁻¹x. Rows go four at a time, so that each waits for fewer stores of the one before."""
    size = x.size
    whole = size // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = factor[i, i:], factor[i + 1, i:], factor[i + 2, i:], factor[i + 3, i:]
        xa = x[i] * a[0]
        xb = (x[i + 1] - xa * a[1]) * b[1]
        xc = (x[i + 2] - xa * a[2] - xb * b[2]) * c[2]
        xd = (x[i + 3] - xa * a[3] - xb * b[3] - xc * c[3]) * d[3]
        x[i], x[i + 1], x[i + 2], x[i + 3] = xa, xb, xc, xd
        rest = x[i + 4 :]
        for j in range(rest.size):
            rest[j] = fma(-xa, a[j + 4], fma(-xb, b[j + 4], fma(-xc, c[j + 4], fma(-xd, d[j + 4], rest[j]))))
    for i in range(whole, size):
        x[i] *= factor[i, i]
        add_multiple(x[i + 1 :], -x[i], factor[i, i + 1 :])


@reduction
def _four_dots(x: Array, a: Array, b: Array, c: Array, d: Array) -> tuple[float, float, float, float]:
    sa = sb = sc = sd = 0.0
    for j in range(x.size):
        sa, sb, sc, sd = sa + x[j] * a[j], sb + x[j] * b[j], sc + x[j] * c[j], sd + x[j] * d[j]
    return sa, sb, sc, sd


@routine
def backward(factor: Array, x: Array) -> None:
    """x ← R⁻¹x."""
    rest = x.size % 4
    for i in range(x.size - 4, rest - 1, -4):
        a, b, c, d = factor[i, i:], factor[i + 1, i:], factor[i + 2, i:], factor[i + 3, i:]
        sa, sb, sc, sd = _four_dots(x[i + 4 :], a[4:], b[4:], c[4:], d[4:])
        xd = (x[i + 3] - sd) * d[3]
        xc = (x[i + 2] - sc - xd * c[3]) * c[2]
        xb = (x[i + 1] - sb - xd * b[3] - xc * b[2]) * b[1]
        x[i], x[i + 1], x[i + 2], x[i + 3] = ((x[i] - sa - xd * a[3] - xc * a[2] - xb * a[1]) * a[0], xb, xc, xd)
    for i in range(rest - 1, -1, -1):
        x[i] = (x[i] - dot(x[i + 1 :], factor[i, i + 1 :])) * factor[i, i]


@inline
def solve(factor: Array, x: Array) -> None:
    """x ← H⁻¹x."""
    forward(factor, x)
    backward(factor, x)


@routine
def append(factor: Array, column: Array, diagonal: float, floor: float) -> bool:
    """Add a variable, given its products with the others, which are overwritten.

    Returns whether more than the share `floor` of it lies outside their span. If not, it enters as if
    that much did, and the caller may keep it or ignore the new row and column.
    """
    size = column.size
    forward(factor, column)
    pivot = diagonal - dot(column, column)
    for i in range(size):
        factor[i, size] = column[i]
    factor[size, size] = 1.0 / math.sqrt(max(pivot, floor * diagonal))
    return pivot > floor * diagonal


@routine
def remove(factor: Array, size: int, position: int) -> None:
    """Drop a variable. The later columns move left, and Givens rotations restore the triangle."""
    for i in range(position + 1):
        row = factor[i, position:size]
        for j in range(row.size - 1):
            row[j] = row[j + 1]
    for i in range(position, size - 1):
        upper, lower = factor[i, i : size - 1], factor[i + 1, i + 1 : size]
        top, bottom = upper[0], 1.0 / lower[0]
        inverse = 1.0 / math.sqrt(top * top + bottom * bottom)
        cosine, sine = top * inverse, bottom * inverse
        upper[0] = inverse
        for j in range(upper.size - 1):
            above, below = upper[j + 1], lower[j + 1]
            upper[j + 1], lower[j] = fma(cosine, above, sine * below), fma(cosine, below, -sine * above)


@subkernel
def factorise(matrix: Array) -> Array:
    """The factor of a whole matrix, which may be overwritten; NaN if it is not positive definite."""
    if len(matrix) <= _LAPACK_SIZE:
        for j in range(len(matrix)):  # the lower triangle feeds the upper
            if not append(matrix, matrix[j, :j], matrix[j, j], 0.0):
                matrix[j, j] = np.nan
        return matrix
    try:
        factor = np.ascontiguousarray(np.linalg.cholesky(matrix).T)
    except Exception:
        factor = np.full(matrix.shape, np.nan)
    for i in range(len(factor)):
        factor[i, i] = 1.0 / factor[i, i]
    return factor


@routine
def inverse_column(factor: Array, position: int, out: Array) -> None:
    """One column of H⁻¹."""
    for i in range(out.size):
        out[i] = i == position
    solve(factor, out)
