"""Elimination on small, well-conditioned matrices, where LAPACK spends most of its time on overheads.

A matrix is held in rows that are padded with zeros to whole vectors, with its right-hand sides after the padding.
"""

import math

from mcverify.kernels.library.emitting.symbols import Native, Real, Reals, Truth, Whole
from mcverify.kernels.library.emitting.values import (
    Operand,
    Pointer,
    Variable,
    each,
    larger,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.native.vectors import WIDTH, fma, load, repeated, store, whole_vectors

_SMALLEST_PIVOT = 1e-10  # as a share of the largest. Nearer to singular, LAPACK must decide, as it does for NumPy


@Native
def copy_block(
    source: Reals, row_step: Whole, column_step: Whole, rows: Whole, columns: Whole, target: Reals, stride: Whole
) -> None:
    """From a matrix of any layout, to rows that are `stride` apart."""
    whole = select(column_step == 1, columns & -WIDTH, 0)
    for row in each(rows):
        for start in each(0, whole, WIDTH):
            store(target + (row * stride + start), load(source + (row * row_step + start)))
    for top in each(0, rows, WIDTH):  # in strips, so that a transposed source is read a cache line at a time
        for column in each(whole, columns):
            for row in (smaller(top + number, rows - 1) for number in range(WIDTH)):
                target[row * stride + column] = source[row * row_step + column * column_step]


@Native
def copy_padded(
    source: Reals, row_step: Whole, column_step: Whole, rows: Whole, columns: Whole, target: Reals, stride: Whole
) -> None:
    for row in each(select(columns > 0, rows, 0)):
        store(target + (row * stride + whole_vectors(columns) - WIDTH), repeated(0.0))
    copy_block(source, row_step, column_step, rows, columns, target, stride)


def _subtract(target: Pointer, source: Pointer, factor: Operand, start: Operand, stop: Operand) -> None:
    for at in each(start, stop, WIDTH):
        store(target + at, fma(load(source + at), -factor, load(target + at)))


def _scale(row: Pointer, factor: Operand, start: Operand, stop: Operand) -> None:
    for at in each(start, stop, WIDTH):
        store(row + at, load(row + at) * factor)


class _Pivots:
    def __init__(self) -> None:
        self._least, self._greatest = Variable(math.inf), Variable(0.0)

    def add(self, size: Operand) -> None:
        self._least.value = smaller(self._least.value, select(size == size, size, 0.0))
        self._greatest.value = larger(self._greatest.value, size)

    @property
    def are_sound(self) -> Operand:
        return self._least.value > larger(_SMALLEST_PIVOT * self._greatest.value, 1e-290)


@Native
def eliminate(work: Reals, size: Whole, stride: Whole) -> Real:
    """Leave an upper triangle, by partial pivoting. Returns the permutation's sign, or 0 if it is nearly singular."""
    sign, pivots = Variable(1.0), _Pivots()
    for step in each(size):
        top, best, largest = work + step * stride, Variable(step), Variable(-1.0)
        for row in each(step, size):
            entry = abs(work[row * stride + step])
            best.value, largest.value = select(entry > largest.value, row, best.value), larger(largest.value, entry)
        with when(best.value != step):
            other = work + best.value * stride
            for at in each(step & -WIDTH, stride, WIDTH):
                upper, lower = load(top + at), load(other + at)
                store(top + at, lower)
                store(other + at, upper)
            sign.value = -sign.value
        pivots.add(abs(top[step]))
        reciprocal = 1.0 / top[step]
        for row in each(step + 1, size):
            target = work + row * stride
            _subtract(target, top, target[step] * reciprocal, (step + 1) & -WIDTH, stride)
    return select(pivots.are_sound, sign.value, 0.0)


@Native
def cholesky(work: Reals, size: Whole, stride: Whole) -> Truth:
    """Turn the upper triangle of A into U, where A = U′U. Returns whether A is clearly positive definite."""
    pivots = _Pivots()
    for step in each(size):
        top = work + step * stride
        pivots.add(top[step])
        root, reciprocal = sqrt(top[step]), 1.0 / top[step]
        for row in each(step + 1, size):
            _subtract(work + row * stride, top, top[row] * reciprocal, row & -WIDTH, stride)
        _scale(top, 1.0 / root, step & -WIDTH, stride)
        top[step] = root
    return pivots.are_sound


@Native
def substitute(
    triangle: Reals,
    row_step: Whole,
    column_step: Whole,
    size: Whole,
    is_lower: Truth,
    sides: Reals,
    stride: Whole,
    width: Whole,
) -> None:
    """Replace the right-hand sides, of a padded width, by the solutions. The triangle may have any layout."""
    for count in each(size):
        step = select(is_lower, count, size - 1 - count)
        solved, column = sides + step * stride, triangle + step * column_step
        _scale(solved, 1.0 / column[step * row_step], 0, width)
        for at in each(0, width, WIDTH):
            known = load(solved + at)
            for row in each(select(is_lower, step + 1, 0), select(is_lower, size, step)):
                target = sides + (row * stride + at)
                store(target, fma(known, -column[row * row_step], load(target)))
