"""Products of vectors and matrices. BLAS costs more to call than a small product takes, and cannot take any strides."""

import operator
from typing import NamedTuple

from numba import types

from mcverify.kernels.library.emitting.symbols import Native, Real, Reals, Whole
from mcverify.kernels.library.emitting.values import (
    Operand,
    Pointer,
    Variable,
    as_long_as,
    each,
    larger,
    select,
    site,
    smaller,
    stack_slots,
    when,
)
from mcverify.kernels.library.native.sums import fold_along
from mcverify.kernels.library.native.vectors import WIDTH, Register, fma, load, repeated, store

_DEPTH = 128  # rows of the right factor in a panel, which then stays in the first cache
_BAND = 240  # rows of the left factor that stay in the second cache: a multiple of the width and of every height
_SIDE_BY_SIDE = 4
_SHORT = 4  # items in a row, up to which a vector would be mostly empty
_STRIP = 16  # rows that are read side by side, which a processor can still prefetch


@Native
def dot(first: Reals, second: Reals, length: Whole) -> Real:
    def term(position: Operand, count: Operand) -> Operand:
        return load(first + position, count) * load(second + position, count)

    return fold_along(length, term, operator.add, 0.0).first


@Native
def dot_rows(matrix: Reals, rows: Whole, length: Whole, row_step: Whole, vector: Reals, out: Reals) -> None:
    """matrix @ vector, for a matrix whose rows are contiguous."""
    for short in range(1, _SHORT + 1):
        with when(length == short):
            factors = [vector[column] for column in range(short)]
            for row in each(rows):
                out[row] = sum((matrix[row * row_step + column] * factors[column] for column in range(short)), 0.0)
    for top in each(0, select((length > 0) & (length <= _SHORT), 0, rows), _SIDE_BY_SIDE):
        group = [smaller(top + number, rows - 1) for number in range(_SIDE_BY_SIDE)]  # the last row may be repeated
        sums = [Register(0.0) for _ in group]
        for first, stop, is_partial in ((0, length & -WIDTH, False), (length & -WIDTH, length, True)):
            for start in each(first, stop, WIDTH):
                count = length - start if is_partial else None
                weights = load(vector + start, count)
                for row, total in zip(group, sums, strict=True):
                    total.value = fma(load(matrix + (row * row_step + start), count), weights, total.value)
        for row, total in zip(group, sums, strict=True):
            out[row] = total.value.folded().first


@Native
def combine_rows(matrix: Reals, rows: Whole, length: Whole, row_step: Whole, vector: Reals, out: Reals) -> None:
    """vector @ matrix, for a matrix whose rows are contiguous."""
    height = select(length > 128, _STRIP, rows + 1)
    for top in each(0, larger(rows, 1), height):
        for left in each(0, length, _SIDE_BY_SIDE * WIDTH):
            for vectors in range(1, _SIDE_BY_SIDE + 1):
                with when(smaller((length - left + (WIDTH - 1)) >> 3, _SIDE_BY_SIDE) == vectors):
                    starts = [left + number * WIDTH for number in range(vectors)]
                    sums = [Register(load(out + start, select(top > 0, length - start, 0))) for start in starts]
                    counts = [None] * (vectors - 1) + [length - starts[-1]]
                    for row in each(top, smaller(top + height, rows)):
                        for start, count, total in zip(starts, counts, sums, strict=True):
                            total.value = fma(load(matrix + (row * row_step + start), count), vector[row], total.value)
                    for start, count, total in zip(starts, counts, sums, strict=True):
                        store(out + start, total.value, count)


def _tile_heights() -> dict[int, int]:
    """For each width in vectors, the rows whose sums fit in the registers. No value depends on this."""
    has_wide_registers = "+avx512f" in site().context.codegen().magic_tuple()[2]
    return {1: 8, 2: 6, 3: 4} if has_wide_registers else {1: 6}


class _Panel(NamedTuple):
    """A copy of `depth` rows and `count` columns of the right factor, with its rows padded to `vectors` vectors."""

    data: Pointer
    vectors: int
    depth: Operand
    count: Operand


def _pack(target: _Panel, corner: Pointer, steps: tuple[Operand, Operand]) -> None:
    panel, vectors, depth, count = target
    with when(steps[1] == 1):
        for row in each(depth):
            for start in range(0, vectors * WIDTH, WIDTH):
                store(panel + (row * (vectors * WIDTH) + start), load(corner + (row * steps[0] + start), count - start))
    with when(steps[1] != 1):
        for row in each(depth):
            store(panel + ((row + 1) * (vectors * WIDTH) - WIDTH), repeated(0.0))
        for column in each(count):
            for row in each(depth):
                panel[row * (vectors * WIDTH) + column] = corner[row * steps[0] + column * steps[1]]


def _add_tile(sources: list[Pointer], step: Operand, panel: _Panel, targets: list[Pointer], is_begun: Operand) -> None:
    starts, so_far = range(0, panel.vectors * WIDTH, WIDTH), select(is_begun, panel.count, 0)
    sums = [[Register(load(target + at, so_far - at)) for at in starts] for target in targets]
    for index in each(panel.depth):
        factors = [load(panel.data + (index * (panel.vectors * WIDTH) + at)) for at in starts]
        for source, totals in zip(sources, sums, strict=True):
            weight = repeated(source[index * step])
            for factor, total in zip(factors, totals, strict=True):
                total.value = fma(weight, factor, total.value)
    for target, totals in zip(targets, sums, strict=True):
        for at, total in zip(starts, totals, strict=True):
            store(target + at, total.value, panel.count - at)


@Native
def multiply(
    left: Reals,
    left_row_step: Whole,
    left_column_step: Whole,
    right: Reals,
    right_row_step: Whole,
    right_column_step: Whole,
    rows: Whole,
    length: Whole,
    columns: Whole,
    out: Reals,
) -> None:
    """out = left @ right. Each entry is one chain of fused multiply-adds, in the order of the shared index."""
    are_mirrored = (left_row_step == right_column_step) & (left_column_step == right_row_step)
    is_symmetric = (left.address == right.address) & are_mirrored & (rows == columns)
    heights = _tile_heights()
    widest = max(heights) * WIDTH
    panel = stack_slots(types.float64, _DEPTH * widest)
    panel.llvm.align = 64
    for band, front in ((band, front) for band in each(0, rows, _BAND) for front in each(0, larger(length, 1), _DEPTH)):
        depth, column = smaller(length - front, _DEPTH), Variable(select(is_symmetric, band, 0))
        for _ in as_long_as(lambda: column.value < columns):  # noqa: B023 - called at once
            first, remaining = column.value, columns - column.value
            leaves_a_sliver = (remaining > widest) & (remaining <= widest + WIDTH)
            count = smaller(remaining, select(leaves_a_sliver, max(widest - WIDTH, WIDTH), widest))
            corner = right + (front * right_row_step + first * right_column_step)
            bottom = smaller(band + _BAND, select(is_symmetric, first + count, rows))
            for vectors, height in heights.items():
                with when((count + (WIDTH - 1)) >> 3 == vectors):
                    packed = _Panel(panel, vectors, depth, count)
                    _pack(packed, corner, (right_row_step, right_column_step))
                    for top in each(band, bottom, height):
                        group = [smaller(top + number, rows - 1) for number in range(height)]
                        sources = [left + (row * left_row_step + front * left_column_step) for row in group]
                        targets = [out + (row * columns + first) for row in group]
                        _add_tile(sources, left_column_step, packed, targets, front > 0)
            column.value += count
    for row in each(select(is_symmetric, rows, 0)):
        for other in each(row & -WIDTH):
            out[row * columns + other] = out[other * columns + row]
