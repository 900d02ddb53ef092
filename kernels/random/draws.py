"""Runs of draws from the streams, written into arrays."""

import math

import numpy as np
from numba import int32, int64

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, shared_routine, wide
from mcverify.kernels.numerics.elementary import as_bits, as_float, expm1
from mcverify.kernels.numerics.scratch import TILE, stack_tile, whole_vectors
from mcverify.kernels.random.streams import (
    exponential,
    normal_at,
    normal_pair,
    uniform,
    words,
    words_across,
    words_to_normals,
)

NOISES = ("gaussian", "rademacher", "laplace", "student")
GAUSSIAN, RADEMACHER, LAPLACE, STUDENT = range(4)
BITS, NORMAL, EXPONENTIAL, UNIFORM = range(4, 8)  # apart from the noises, so that one given for the other is refused


@wide
def _words_along(
    key: Word, first: int, substream: int, skip: int, pairs: int, offset: int, even: Array, odd: Array
) -> None:
    """Words for positions offset, offset + 1, ... of a matrix that has `pairs` columns and a row a replicate."""
    first += offset // pairs
    offset %= pairs
    if offset + even.size <= pairs:
        for lane in range(even.size):
            a, b = words(key, first, substream, skip + offset + lane)
            even[lane], odd[lane] = as_float(a), as_float(b)
    else:
        inverse = 1.0 / pairs  # integer division has no vector instruction
        for lane in range(even.size):
            row = int64(int32((int32(offset + lane) + 0.5) * inverse))
            a, b = words(key, first + row, substream, skip + offset + lane - row * pairs)
            even[lane], odd[lane] = as_float(a), as_float(b)


@wide
def _transform(law: int, values: Array) -> None:
    if law == EXPONENTIAL:
        for lane in range(values.size):
            values[lane] = exponential(as_bits(values[lane]))
    elif law == UNIFORM:
        for lane in range(values.size):
            values[lane] = uniform(as_bits(values[lane]))


@routine
def _interleave(even: Array, odd: Array, out: Array) -> None:
    for pair in range(out.size // 2):
        out[2 * pair], out[2 * pair + 1] = even[pair], odd[pair]
    if out.size & 1:
        out[out.size - 1] = even[out.size // 2]


@shared_routine
def fill_rows(law: int, key: Word, first: int, substream: int, start: int, width: int, out: Array) -> None:
    """out[r·width + j] = draw start + j of replicate first + r.

    `out` is flat, `start` is even, and `width` is even unless `out` is shorter than it.
    BITS leaves the raw words in the floats' bits.
    """
    even_tile, odd_tile = stack_tile(), stack_tile()
    for done in range(0, out.size, 2 * TILE):
        part = out[done : done + 2 * TILE]
        lanes = whole_vectors((part.size + 1) // 2)
        even, odd = even_tile[:lanes], odd_tile[:lanes]
        _words_along(key, first, substream, start // 2, width // 2, done // 2, even, odd)
        if law == NORMAL:
            words_to_normals(even, odd)
        else:
            _transform(law, even)
            _transform(law, odd)
        _interleave(even, odd, part)


@routine
def fill_firsts(law: int, key: Word, first: int, substream: int, out: Array) -> None:
    """out[r] = the first draw of replicate first + r."""
    unused = stack_tile()
    for done in range(0, out.size, TILE):
        part = out[done : done + TILE]
        words_across(key, first + done, substream, 0, part, unused)
        if law == NORMAL:
            words_to_normals(part, unused)
        else:
            _transform(law, part)


@routine
def fill(law: int, key: Word, replicate: int, substream: int, out: Array) -> None:
    """The first draws of one replicate's substream."""
    fill_rows(law, key, replicate, substream, 0, 1 << 33, out)


@inline
def noise_at(noise: int, df: float, key: Word, replicate: int, substream: int, position: int) -> float:
    """One draw of mean 0 and variance 1 from NOISES[noise]."""
    if noise == GAUSSIAN:
        return normal_at(key, replicate, substream, position)
    a, b = words(key, replicate, substream, position)
    sign = 1.0 if b & np.uint64(1) else -1.0
    if noise == RADEMACHER:
        return sign
    if noise == LAPLACE:
        return sign * math.sqrt(0.5) * exponential(a)
    # Bailey (1994): Student's t is the cosine of a uniform angle times √(df (U^(-2/df) - 1)).
    return normal_pair(0.5 * (df - 2.0) * expm1(2.0 / df * exponential(a)), b)[0]


@wide
def _fill_other_noise(noise: int, df: float, key: Word, replicate: int, substream: int, out: Array) -> None:
    # A loop for each law, so that none computes the others' branches.
    if noise == RADEMACHER:
        for position in range(out.size):
            out[position] = noise_at(RADEMACHER, df, key, replicate, substream, position)
    elif noise == LAPLACE:
        for position in range(out.size):
            out[position] = noise_at(LAPLACE, df, key, replicate, substream, position)
    else:
        for position in range(out.size):
            out[position] = noise_at(STUDENT, df, key, replicate, substream, position)


@inline
def _require_a_substream(substream: int) -> None:
    if not 0 <= substream < 1 << 32:  # it would repeat the draws of another
        raise ValueError("a substream is a whole number from 0, below 2**32")


@kernel
def fill_noise(noise: int, df: float, key: Word, first: int, substream: int, out: Array) -> None:
    """Row r of `out` gets the first draws of replicate first + r."""
    if not GAUSSIAN <= noise <= STUDENT:
        raise ValueError("the noise must be draws.GAUSSIAN, draws.RADEMACHER, draws.LAPLACE or draws.STUDENT")
    if noise == STUDENT and not 2.0 < df < np.inf:
        raise ValueError("df must be finite and above 2, for Student's noise to have a variance of 1")
    _require_a_substream(substream)
    rows, width = out.shape
    if noise == GAUSSIAN and width % 2 == 0 and 0 < width < 1 << 30:
        fill_rows(NORMAL, key, first, substream, 0, width, out.reshape(out.size))
        return
    for row in range(rows):
        values = out[row]
        if noise == GAUSSIAN:
            fill(NORMAL, key, first + row, substream, values)
        else:
            _fill_other_noise(noise, df, key, first + row, substream, values)


@kernel
def draw(law: int, key: Word, replicate: int, substream: int, size: int) -> Array:
    """The first draws of one replicate's substream."""
    if not BITS <= law <= UNIFORM:
        raise ValueError("the law must be draws.UNIFORM, draws.NORMAL or draws.EXPONENTIAL")
    _require_a_substream(substream)
    out = np.empty(size)
    fill(law, key, replicate, substream, out)
    return out
