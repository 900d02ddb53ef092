"""Sorting by Batcher's bitonic network, eight comparisons at a time and with no branch that depends on the data.

In this form of the network every comparison puts the smaller value first, so those that would reach past the end can
be left out. It compares doubles, whose minima and maxima are single instructions on every processor.
"""

import math

from numba import types
from numba.core import cgutils

from mcverify.kernels.library.emitting.symbols import Native, Reals, Whole, Wholes
from mcverify.kernels.library.emitting.values import (
    Operand,
    Pointer,
    Value,
    Variable,
    as_long_as,
    as_value,
    each,
    larger,
    reinterpreted,
    select,
    site,
    smaller,
    when,
)
from mcverify.kernels.library.native.vectors import (
    WIDTH,
    Register,
    Vector,
    greatest,
    least,
    load,
    positions,
    repeated,
    store,
)

_BLOCK = 64  # values that are sorted without leaving the registers
_LAST = 2**63 - 1
_INFINITY = 0x7FF << 52
_NORMAL = 1 << 61  # with this bit set, smaller integers are the bits of ordinary doubles, in the same order


def padded_length(length: Operand) -> Operand:
    return select(length <= 16, 16, select(length <= 32, 32, (length + (_BLOCK - 1)) & -_BLOCK))


def _compare(vectors: list[Vector], bits: int) -> None:
    """Order each value with the one whose position differs from its own in these bits.

    Positions run down the vectors first, so the short distances, which are the most frequent, need no shuffles.
    """
    within, across = divmod(bits, len(vectors))
    order = [place if place <= place ^ within else place + WIDTH for place in range(WIDTH)]
    for number, vector in enumerate(list(vectors)):
        partner = number ^ across
        if partner >= number:
            other = vectors[partner].swapped(within)
            low, high = least(vector, other), greatest(vector, other)
            vectors[partner] = high.shuffled(order, low).swapped(within)
            vectors[number] = low.shuffled(order, high)


def _straighten(keys: Pointer, size: int) -> None:
    """Put a block's positions in the order of memory, by rounds of interleaving."""
    vectors = [load(keys + start) for start in range(0, size, WIDTH)]
    half = len(vectors) // 2
    zips = [[start + place // 2 + place % 2 * WIDTH for place in range(WIDTH)] for start in (0, WIDTH // 2)]
    for _ in range(half.bit_length()):
        vectors = [vectors[number].shuffled(order, vectors[number + half]) for number in range(half) for order in zips]
    for number, vector in enumerate(vectors):
        store(keys + number * WIDTH, vector)


def _halvings(size: int) -> list[int]:
    return [size >> shift for shift in range(1, size.bit_length())]


def _sorting_stages(size: int) -> list[int]:
    return [*_sorting_stages(size // 2), size - 1, *_halvings(size // 2)] if size > 1 else []


def _run_stages(keys: Pointer, size: int, stages: list[int]) -> None:
    vectors = [load(keys + start) for start in range(0, size, WIDTH)]
    for bits in stages:
        _compare(vectors, bits)
    for number, vector in enumerate(vectors):
        store(keys + number * WIDTH, vector)


def _compare_in_memory(low: Pointer, high: Pointer, within: int) -> None:
    first, second = load(low), load(high).swapped(within)
    store(low, least(first, second))
    store(high, greatest(first, second).swapped(within))


@Native
def sort_keys(keys: Reals, size: Whole) -> None:
    """The size is a padded length, and no key is NaN."""
    for small in (16, 32):
        with when(size == small):
            _run_stages(keys, small, _sorting_stages(small))
            _straighten(keys, small)
    for block in each(0, size & -_BLOCK, _BLOCK):
        _run_stages(keys + block, _BLOCK, _sorting_stages(_BLOCK))
    run = Variable(_BLOCK)
    for _ in as_long_as(lambda: run.value < size):
        for middle in each(run.value, size, 2 * run.value):
            stop = smaller(middle + run.value, size)
            for offset in each(0, stop - middle, WIDTH):
                _compare_in_memory(keys + (middle - WIDTH - offset), keys + (middle + offset), WIDTH - 1)
            # Depth first, so that the short distances are done while their values are in the cache.
            for block in each(middle - run.value, stop, _BLOCK):
                distance = Variable(smaller(run.value, (block | run.value) & -(block | run.value)) >> 1)
                for _ in as_long_as(lambda: distance.value >= _BLOCK):  # noqa: B023 - called at once
                    for high in each(block + distance.value, smaller(block + 2 * distance.value, stop), WIDTH):
                        _compare_in_memory(keys + (high - distance.value), keys + high, 0)
                    distance.value = distance.value >> 1
                _run_stages(keys + block, _BLOCK, _halvings(_BLOCK))
        run.value = 2 * run.value
    for block in each(0, size & -_BLOCK, _BLOCK):
        _straighten(keys + block, _BLOCK)


@Native
def sort_rows(values: Reals, rows: Whole, length: Whole, out: Reals, work: Reals) -> None:
    """NaN goes last. The workspace holds a padded length, and `out` may be the values or the workspace."""
    for row in each(rows):
        missing = Register(0)
        for start in each(0, padded_length(length), WIDTH):
            items = load(values + (row * length + start), length - start, math.inf)
            missing.value += items.is_nan().counted()
            store(work + start, items.is_nan().choose(repeated(math.inf), items))
        sort_keys(work, padded_length(length))
        for index in each(length - missing.value.folded().first, length):
            work[index] = math.nan
        for start in each(0, length, WIDTH):
            store(out + (row * length + start), load(work + start), length - start)


def _write_keys(row: Pointer, length: Operand, is_real: Operand, keys: Pointer) -> None:
    """Integers in the order of the values, with one for both zeros and the last for NaN."""
    for start in each(0, padded_length(length), WIDTH):
        bits = load(row + start, length - start, _LAST)
        magnitude = bits & (is_real * _LAST)
        bits = (magnitude > _INFINITY).choose(repeated(_LAST), bits)
        bits = (magnitude < is_real).choose(repeated(0), bits)
        store(keys + start, bits ^ ((bits >> 63) & (is_real * _LAST)))  # the bits of negative doubles run backwards


def _sort_bits(keys: Pointer, size: Operand) -> None:
    sort_keys(reinterpreted(keys, types.CPointer(types.float64)), size)


def _bit_length(number: Value) -> Operand:
    return 64 - Value(types.int64, site().builder.ctlz(number.llvm, cgutils.false_bit))


@Native
def order_rows(values: Wholes, rows: Whole, length: Whole, is_real: Whole, out: Wholes, work: Wholes) -> None:
    """A stable argsort. The workspace holds three padded lengths.

    The leading bits of each key are sorted with its index below them. Keys that tie in those are sorted by the rest.
    """
    size, index_bits = padded_length(length), _bit_length(length)
    keys, packed, spare = work, work + size, work + 2 * size
    index_mask = (as_value(1) << index_bits) - 1
    for row in each(rows):
        order = out + row * length
        _write_keys(values + row * length, length, is_real, keys)
        low, high = Variable(keys[0]), Variable(keys[0])
        for index in each(length):
            low.value, high.value = smaller(low.value, keys[index]), larger(high.value, keys[index])
        dropped = larger(_bit_length((high.value >> 1) - (low.value >> 1)) + index_bits - 59, 0)
        for start in each(0, size, WIDTH):
            indices = positions() + start
            leading = (load(keys + start) >> dropped) - (low.value >> dropped)
            store(packed + start, (indices < length).choose((leading << index_bits) | indices | _NORMAL, _INFINITY))
        _sort_bits(packed, size)
        ties = Variable(0)
        for index in each(length):
            order[index] = packed[index] & index_mask
        for index in each(1, length):
            ties.value += (packed[index] ^ packed[index - 1]) <= index_mask
        first = Variable(0)
        for stop in each(1, select((dropped > 0) & (ties.value > 0), length + 1, 0)):
            with when((stop == length) | ((packed[stop] ^ packed[stop - 1]) > index_mask)):
                tied, count = order + first.value, stop - first.value
                with when(count > 1):
                    for start in each(0, padded_length(count), WIDTH):
                        store(spare + start, repeated(_INFINITY))
                    for index in each(count):
                        rest = keys[tied[index]] & ((as_value(1) << dropped) - 1)
                        spare[index] = (rest << index_bits) | tied[index] | _NORMAL
                    _sort_bits(spare, padded_length(count))
                    for index in each(count):
                        tied[index] = spare[index] & index_mask
                first.value = stop
