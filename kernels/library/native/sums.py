"""Sums and extremes along the middle axis of a contiguous (outer, length, inner) array."""

import functools
import math
import operator
from collections.abc import Callable

from numba import types

from mcverify.kernels.library.emitting.pairwise import BLOCK, pairwise_sum
from mcverify.kernels.library.emitting.symbols import Native, Real, Reals, Whole
from mcverify.kernels.library.emitting.values import (
    Operand,
    Pointer,
    Variable,
    as_long_as,
    each,
    either,
    stack_slots,
    when,
)
from mcverify.kernels.library.native.vectors import WIDTH, Register, Vector, load, repeated, store

Combine = Callable[[Vector, Vector], Vector]
Reader = Callable[..., Vector]  # takes the filler for positions past the end
Fold = Callable[[Callable[[Reader], Vector], Combine, float], Vector]
_CHAINS = 4  # sums that run side by side, so that none waits for its last addition


def fold_along(length: Operand, term: Callable[[Operand, Operand], Vector], combine: Combine, start: float) -> Vector:
    """Combine term(position, count) over a run. The count is None where a whole vector is left."""
    chains, whole = [Register(start) for _ in range(_CHAINS)], length & -(_CHAINS * WIDTH)
    with when(whole > 0):
        for block in each(0, whole, _CHAINS * WIDTH):
            for number, chain in enumerate(chains):
                chain.value = combine(chain.value, term(block + number * WIDTH, None))
        chains[0].value = functools.reduce(combine, (chain.value for chain in chains))
    for position in each(whole, length, WIDTH):
        chains[0].value = combine(chains[0].value, term(position, length - position))
    return chains[0].value.folded(combine)


def _sum_of_block(row: Pointer, length: Operand, term: Callable[[Reader], Vector]) -> Operand:
    total, whole = Variable(0.0), length & -WIDTH
    with when(whole > 0):
        sums = Register(0.0)
        for start in each(0, whole, WIDTH):
            sums.value += term(lambda filler: load(row + start))  # noqa: B023 - called at once
        total.value = sums.value.folded(order=(1, 2, 4)).first
    for index in each(whole, length):
        total.value += term(lambda filler: repeated(row[index], width=1)).first  # noqa: B023
    return total.value


def _sum_of_run(row: Pointer, length: Operand, term: Callable[[Reader], Vector]) -> Vector:
    def of_long_run() -> Operand:
        return pairwise_sum(length, lambda start, count: _sum_of_block(row + start, count, term))

    return repeated(either(length <= BLOCK, lambda: _sum_of_block(row, length, term), of_long_run), width=1)


def _reduce(
    values: Pointer, outer: Operand, length: Operand, inner: Operand, out: Pointer, statistic: Callable[[Fold], Vector]
) -> None:
    """The statistic is given a fold: over one lane if lanes are contiguous, and else over eight side by side."""
    with when(inner == 1):
        for lane in each(outer):

            def along(term: Callable[[Reader], Vector], combine: Combine, start: float) -> Vector:
                row = values + lane * length  # noqa: B023 - called at once
                if combine is operator.add:
                    return _sum_of_run(row, length, term)
                return fold_along(
                    length, lambda at, count: term(functools.partial(load, row + at, count)), combine, start
                )

            out[lane] = statistic(along).first
    with when(inner != 1):
        for block in each(outer):
            for column in each(0, inner, WIDTH):
                top, count = values + (block * length * inner + column), inner - column

                def down(term: Callable[[Reader], Vector], combine: Combine, start: float) -> Vector:
                    result = Register(start)
                    for row in each(length):
                        result.value = combine(result.value, term(functools.partial(load, top + row * inner, count)))  # noqa: B023
                    return result.value

                store(out + (block * inner + column), statistic(down), count)


def _total(fold: Fold) -> Vector:
    return fold(lambda read: read(0.0), operator.add, 0.0)


@Native
def totals(values: Reals, outer: Whole, length: Whole, inner: Whole, out: Reals, divisor: Real) -> None:
    _reduce(values, outer, length, inner, out, lambda fold: _total(fold) / divisor)


def total_of_run(values: Pointer, length: Operand) -> Operand:
    """A short sum is written in place, since a call would take longer than its additions."""

    def of_long_run() -> Operand:
        out = stack_slots(types.float64)
        totals(values, 1, length, 1, out, 1.0)
        return out[0]

    return either(length <= BLOCK, lambda: _sum_of_block(values, length, lambda read: read(0.0)), of_long_run)


@Native
def squared_deviations(values: Reals, outer: Whole, length: Whole, inner: Whole, out: Reals, divisor: Real) -> None:
    """In two passes, which lose nothing to a large mean."""

    def statistic(fold: Fold) -> Vector:
        mean = _total(fold) / length

        def square(read: Reader) -> Vector:
            deviation = read(mean) - mean
            return deviation * deviation

        return fold(square, operator.add, 0.0) / divisor

    _reduce(values, outer, length, inner, out, statistic)


@Native
def extremes(values: Reals, outer: Whole, length: Whole, inner: Whole, out: Reals, sign: Real) -> None:
    """Maxima if the sign is 1, and minima if it is −1. NaN if any value is."""

    def maximum(first: Vector, second: Vector) -> Vector:
        return ((second > first) | second.is_nan()).choose(second, first)

    def statistic(fold: Fold) -> Vector:
        return fold(lambda read: read(-math.inf * sign) * sign, maximum, -math.inf) * sign

    _reduce(values, outer, length, inner, out, statistic)


@Native
def position_of_extreme(values: Reals, length: Whole, sign: Real) -> Whole:
    """The first, in a run that is not empty. A NaN counts as the extreme."""
    extreme, start = stack_slots(types.float64), Variable(0)
    extremes(values, 1, length, 1, extreme, sign)

    def is_passed_over() -> Operand:
        items = load(values + start.value, length - start.value)
        return (~(items.equals(extreme[0]) | items.is_nan())).all()

    for _ in as_long_as(is_passed_over):
        start.value += WIDTH
    for _ in as_long_as(lambda: (values[start.value] != extreme[0]) & (values[start.value] == values[start.value])):
        start.value += 1
    return start.value
