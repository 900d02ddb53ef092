"""A mergeable quantile sketch.

Values that share a sign, an exponent and ten bits of mantissa share a bucket, which keeps their count
and the largest of them. A quantile is thus a value that occurred, at most 0.1% above the true one, and
exact where values are more than 0.1% apart. While it is filled, a sketch is a set of pages, one for
each sign and exponent that occurs; afterwards it is two sorted arrays.
"""

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, brief_kernel, inline, kernel, routine, subkernel
from mcverify.kernels.numerics.elementary import as_bits, as_float

BUCKET_SHIFT = 42
PAGE = 1024  # buckets
PAGES = 4096
RESOLUTION = 1.0 / PAGE
HIGHEST = np.iinfo(np.int64).max  # above infinity's rank; it stands for a replicate that does not count
LOWEST = np.iinfo(np.int64).min

_GROUP = 32  # buckets that one vector test can show to be empty


@inline
def _flip(bits: int) -> int:
    return bits ^ ((bits >> 63) & HIGHEST)


@inline
def rank_of(value: float) -> int:
    """An integer that sorts as the value does. Integer maxima vectorise; those of floats do not."""
    return _flip(int64(as_bits(value + 0.0)))


@inline
def value_at(rank: int) -> float:
    return as_float(np.uint64(_flip(rank)))


@inline
def page_of(rank: int) -> int:
    return (rank >> 52) + PAGES // 2


def empty_pool(pages: int) -> Array:
    pool = np.empty(8 + 2 * PAGE * pages, np.int64)
    pool[0] = 8
    return pool


@routine
def _add_until_new_page(ranks: Array, weight: int, offsets: Array, pool: Array) -> int:
    for i in range(ranks.size):
        rank = ranks[i]
        offset = offsets[np.uint64(page_of(rank))]
        if offset == 0:
            return i
        slot = np.uint64(offset + ((rank >> (BUCKET_SHIFT - 1)) & (2 * PAGE - 2)))
        pool[slot] += weight
        if rank > pool[slot + np.uint64(1)]:  # soon rare, so cheaper than always storing the maximum
            pool[slot + np.uint64(1)] = rank
    return ranks.size


@subkernel
def add_ranks(ranks: Array, weight: int, offsets: Array, pool: Array) -> Array:
    """Count each rank `weight` times, and return the pool, which may have moved.

    `offsets` says where each page starts in the pool, or is 0. pool[0] is where the next one will.
    """
    done = _add_until_new_page(ranks, weight, offsets, pool)
    while done < ranks.size:
        start = pool[0]
        if start + 2 * PAGE > pool.size:
            larger = np.empty(2 * pool.size + 2 * PAGE, np.int64)
            for i in range(start):
                larger[i] = pool[i]
            pool = larger
        page = pool[start : start + 2 * PAGE]
        for bucket in range(PAGE):
            page[2 * bucket], page[2 * bucket + 1] = 0, LOWEST
        offsets[page_of(ranks[done])], pool[0] = start, start + 2 * PAGE
        done += _add_until_new_page(ranks[done:], weight, offsets, pool)
    return pool


@inline
def _is_empty(buckets: Array) -> bool:
    found = 0
    for i in range(buckets.size):
        found |= buckets[i]
    return found == LOWEST


@brief_kernel
def collect(offsets: Array, pool: Array, ranks: Array) -> tuple[Array, Array, Array, Array]:
    """Several sketches, each given by its lowest and highest rank and by a row of offsets. One with no row is empty.

    Returns those two as values; the largest value and the count of each bucket that is not empty, in
    order, one sketch after another; and where each sketch's buckets start.
    """
    extremes, starts = np.empty((len(ranks), 2)), np.zeros(len(ranks) + 1, np.int64)
    values, counts, used = np.empty(pool[0] // 2), np.empty(pool[0] // 2, np.int64), np.uint64(0)
    for s in range(len(ranks)):
        low, high = ranks[s, 0], ranks[s, 1]
        extremes[s, 0], extremes[s, 1] = (value_at(low), value_at(high)) if low <= high else (np.inf, -np.inf)
        for page in range(page_of(low), page_of(high) + 1 if s < len(offsets) else 0):
            offset = offsets[s, page]
            for start in range(offset, offset + 2 * PAGE if offset else 0, 2 * _GROUP):
                group = pool[start : start + 2 * _GROUP]
                for i in range(0 if _is_empty(group) else _GROUP):  # no branch, which would be mispredicted
                    counts[used], values[used] = group[2 * i], value_at(group[2 * i + 1])
                    used += np.uint64((group[2 * i] != 0) & (group[2 * i + 1] != HIGHEST))
        starts[s + 1] = used
    return extremes, values[:used].copy(), counts[:used].copy(), starts


@kernel
def merge_sketches(values: Array, counts: Array, more_values: Array, more_counts: Array) -> tuple[Array, Array]:
    size = values.size + more_values.size
    merged_values, merged_counts = np.empty(size), np.empty(size, np.int64)
    used = i = j = 0
    previous = HIGHEST
    for _ in range(size):
        if j == more_values.size or (i < values.size and values[i] <= more_values[j]):
            value, count, i = values[i], counts[i], i + 1
        else:
            value, count, j = more_values[j], more_counts[j], j + 1
        bucket = rank_of(value) >> BUCKET_SHIFT
        if bucket == previous:
            used -= 1
            count += merged_counts[used]
        merged_values[used], merged_counts[used] = value, count
        used, previous = used + 1, bucket
    return merged_values[:used].copy(), merged_counts[:used].copy()


@brief_kernel
def order_statistics(values: Array, counts: Array, orders: Array) -> Array:
    """The values at these increasing positions, counted from 1; infinite beyond either end."""
    found = np.empty(len(orders))
    bucket, seen = 0, 0
    for i in range(len(orders)):
        while seen < orders[i] and bucket < counts.size:
            seen, bucket = seen + counts[bucket], bucket + 1
        found[i] = -np.inf if orders[i] < 1 else np.inf if seen < orders[i] else values[bucket - 1]
    return found
