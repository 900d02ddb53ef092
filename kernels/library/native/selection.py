"""Order statistics without a full sort: a sample brackets the rank, and only the values in the bracket are sorted."""

import math

from numba import types

from mcverify.kernels.library.emitting.symbols import Native, Reals, Truth, Whole, Wholes
from mcverify.kernels.library.emitting.values import (
    Operand,
    Variable,
    cast,
    each,
    larger,
    select,
    smaller,
    sqrt,
    stack_slots,
    when,
)
from mcverify.kernels.library.native.sorting import padded_length, sort_rows
from mcverify.kernels.library.native.vectors import WIDTH, Register, load, positions

_SHORTEST = 400  # values for each rank wanted, below which sorting is quicker
_MARGIN = 2.2  # standard errors on each side of the rank


def room(length: Operand) -> Operand:
    """The size of a workspace."""
    return padded_length(length) + WIDTH


@Native
def count_known(values: Reals, length: Whole) -> Whole:
    missing = Register(0)
    for start in each(0, length, WIDTH):
        missing.value += load(values + start, length - start).is_nan().counted()
    return length - missing.value.folded().first


@Native
def bracketed_pair(values: Reals, length: Whole, ranks: Wholes, out: Reals, work: Reals) -> Truth:
    """Whether the bracket held these two ranks, which are equal or adjacent."""
    size = smaller(larger((length >> 4) & -64, 64), 4096)
    spacing = length // size
    for index in each(size):
        work[index] = values[index * spacing + (spacing >> 1)]
    sort_rows(work, 1, size, work, work)
    share = (ranks[0] + 0.5) / length
    margin = _MARGIN * sqrt(size * share * (1 - share)) + 1
    first, last = cast(size * share - margin + 1, types.intp) - 1, cast(size * share + margin, types.intp)
    low = select(first < 0, -math.inf, work[larger(first, 0)])
    high = select(last >= size, math.inf, work[smaller(last, size - 1)])
    below, kept = Register(0), Variable(0)
    for start in each(0, length, WIDTH):
        items = load(values + start, length - start, math.nan)
        below.value += (items < low).counted()
        kept.value += items.store_chosen((items >= low) & (items <= high), work + kept.value)
    skipped = below.value.folded().first
    holds = (skipped <= ranks[0]) & (ranks[1] < skipped + kept.value) & (low == low)
    with when(holds):
        sort_rows(work, 1, kept.value, work, work)
        out[0], out[1] = work[ranks[0] - skipped], work[ranks[1] - skipped]
    return holds


@Native
def ranked_pairs(values: Reals, length: Whole, ranks: Wholes, pairs: Whole, out: Reals, work: Reals) -> None:
    """out[i] = sort(values)[ranks[i]], for ranks that come in equal or adjacent pairs."""
    is_found = Variable(length >= _SHORTEST * pairs)
    for index in each(0, 2 * pairs, 2):
        with when(is_found.value):
            is_found.value = bracketed_pair(values, length, ranks + index, out + index, work)
    with when(~is_found.value):
        sort_rows(values, 1, length, work, work)
        for index in each(2 * pairs):
            out[index] = work[ranks[index]]


@Native
def partition(values: Reals, length: Whole, rank: Whole, out: Reals, work: Reals) -> None:
    is_found, ranks = Variable(False), stack_slots(types.int64, 2)
    ranks[0] = ranks[1] = rank
    with when(length >= 2 * _SHORTEST):
        is_found.value = bracketed_pair(values, length, ranks, out, work)
    with when(~is_found.value):
        sort_rows(values, 1, length, out, work)
    with when(is_found.value):
        pivot, placed = out[0], Variable(0)
        for belongs in (
            lambda items: items < pivot,
            lambda items: items.equals(pivot),
            lambda items: ~(items <= pivot),
        ):
            for start in each(0, length, WIDTH):
                items = load(values + start, length - start)
                placed.value += items.store_chosen(belongs(items) & (positions() < length - start), work + placed.value)
        for index in each(length):
            out[index] = work[index]
