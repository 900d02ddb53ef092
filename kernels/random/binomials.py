"""Binomial counts with no table to build first, one for each of consecutive replicates."""

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, by_device, routine, wide, without_shortcut
from mcverify.kernels.numerics.elementary import as_bits, as_float
from mcverify.kernels.numerics.scratch import stack_tile, whole_vectors
from mcverify.kernels.random.rejection import (
    REJECTED,
    binomial_attempt,
    binomial_walk,
    is_inverted,
    transformed_squeeze,
)
from mcverify.kernels.random.squeezes import invert_across
from mcverify.kernels.random.streams import uniform, words

_attempt = without_shortcut(binomial_attempt)  # the same values, and less to compile


@routine
def _in_full(key: Word, replicate: int, index: int, n: int, p: float) -> float:
    count, attempt = REJECTED, 0
    while count == REJECTED:
        a, b = words(key, replicate, attempt, index)
        count, attempt = _attempt(float(n), min(p, 1.0 - p), uniform(a), uniform(b)), attempt + 1
    return n - count if p > 0.5 else count


def _one_by_one(key: Word, first: int, index: int, n: int, p: float, out: Array) -> None:
    for lane in range(out.size):
        out[lane] = _in_full(key, first + lane, index, n, p)


@wide
def _uniforms(key: Word, first: int, attempt: int, index: int, lanes: Array, us: Array, vs: Array) -> None:
    for i in range(us.size):
        a, b = words(key, first + int64(as_bits(lanes[i])), attempt, index)
        us[i], vs[i] = uniform(a), uniform(b)


@wide
def _attempts(trials: float, p: float, us: Array, vs: Array) -> None:
    """Overwrites `vs` with what `binomial_attempt` gives, or with NaN."""
    if not is_inverted(trials * p):
        for i in range(us.size):
            vs[i] = transformed_squeeze(trials, p, us[i], vs[i], False)
        return
    mass, numerator, decline = binomial_walk(trials, p)
    invert_across(us, mass, numerator, decline, vs)


def _together(key: Word, first: int, index: int, n: int, p: float, out: Array) -> None:
    """For at most a tile. Each attempt is a vector loop over the lanes that are still without a count."""
    pending, us, vs = stack_tile(), stack_tile(), stack_tile()
    for lane in range(whole_vectors(out.size)):
        pending[lane] = as_float(np.uint64(lane))
    left, attempt = out.size, 0
    while left > 0:
        size = whole_vectors(left)
        _uniforms(key, first, attempt, index, pending, us[:size], vs[:size])
        _attempts(float(n), min(p, 1.0 - p), us[:size], vs[:size])
        rejected = np.uint64(0)
        for i in range(left):
            lane, count = as_bits(pending[i]), vs[i]
            out[lane], pending[rejected] = (n - count if p > 0.5 else count), as_float(lane)
            rejected += np.uint64(count == REJECTED)
            if count != count:
                out[lane] = _in_full(key, first + int64(lane), index, n, p)
        left, attempt = int64(rejected), attempt + 1


fill = by_device(routine, _together, _one_by_one)
