"""Arrays of draws from the laws of samplers.py. A parameter has one value, or one for each draw."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, brief_routine, inline, wide, without_shortcut
from mcverify.kernels.numerics.elementary import as_bits, exp, expm1, log, log1p
from mcverify.kernels.numerics.scratch import TILE, stack_tile, whole_vectors
from mcverify.kernels.random import samplers
from mcverify.kernels.random.buffered import next_variates
from mcverify.kernels.random.draws import BITS, EXPONENTIAL, NORMAL, UNIFORM
from mcverify.kernels.random.rejection import REJECTED, gamma_attempt
from mcverify.kernels.random.samplers import HALF, LOW_HALF, SAFE_SHAPE

_FEWEST_TOGETHER = 12  # fewer draws are quicker one by one
_gamma_in_full = without_shortcut(gamma_attempt)  # which has no branch


@inline
def at(values: Array, position: int) -> Any:
    return values[np.uint64(position if values.size > 1 else 0)]


@wide
def _gamma_attempts(shapes: Array, exponentials: Array, values: Array) -> None:
    """Normals become gamma variates, with each shape below 1 raised by 1."""
    for i in range(values.size):
        values[i] = _gamma_in_full(shapes[i] + 1.0 if shapes[i] < 1.0 else shapes[i], values[i], exponentials[i])


@wide
def _lower_shapes(shapes: Array, exponentials: Array, values: Array) -> None:
    for i in range(values.size):
        lowered = values[i] * exp(-exponentials[i] / abs(shapes[i]))
        values[i] = lowered if (shapes[i] < 1.0) & (values[i] != REJECTED) else values[i]


@brief_routine
def gamma(address: int, shapes: Array, out: Array) -> None:
    """First attempts are made together, and the few that fail start afresh. `out` may be `shapes`."""
    if shapes.size == 1 and shapes[0] == 1.0:
        next_variates(address, EXPONENTIAL, 0.0, 1.0, out)
        return
    if shapes.size == 1 and shapes[0] == 0.5:
        next_variates(address, NORMAL, 0.0, 1.0, out)
        for i in range(out.size):
            out[i] = 0.5 * out[i] * out[i]
        return
    own_shapes, exponentials, values = stack_tile(), stack_tile(), stack_tile()
    for done in range(0, out.size, TILE):
        part, small = out[done : done + TILE], 0
        lanes, is_together = whole_vectors(part.size), part.size >= _FEWEST_TOGETHER
        for i in range(lanes):
            own_shapes[i], exponentials[i], values[i] = 1.0, 1.0, REJECTED
        for i in range(part.size):
            own_shapes[i] = at(shapes, done + i)
            small += own_shapes[i] < 1.0
        if is_together:
            next_variates(address, NORMAL, 0.0, 1.0, values[: part.size])
            next_variates(address, EXPONENTIAL, 0.0, 1.0, exponentials[: part.size])
            _gamma_attempts(own_shapes, exponentials, values[:lanes])
        if is_together and small:
            next_variates(address, EXPONENTIAL, 0.0, 1.0, exponentials[: part.size])
            _lower_shapes(own_shapes, exponentials, values[:lanes])
        for i in range(part.size):
            part[i] = samplers.gamma(address, own_shapes[i]) if values[i] == REJECTED else values[i]


@brief_routine
def beta(address: int, a: Array, b: Array, out: Array) -> None:
    unsafe = 0
    for i in range(max(a.size, b.size) if out.size else 0):
        unsafe += (at(a, i) < SAFE_SHAPE) & (at(b, i) < SAFE_SHAPE)
    if unsafe:
        for i in range(out.size):
            out[i] = samplers.beta(address, at(a, i), at(b, i))
        return
    gamma(address, a, out)
    others = stack_tile()
    for done in range(0, out.size, TILE):
        part = out[done : done + TILE]
        gamma(address, b[done : done + TILE] if b.size > 1 else b, others[: part.size])
        for i in range(part.size):
            part[i] /= part[i] + others[i]


@brief_routine
def binomial(address: int, n: Array, p: Array, out: Array) -> None:
    if n.size == 1 and n[0] == 1.0:
        uniforms = stack_tile()
        for done in range(0, out.size, TILE):
            part = out[done : done + TILE]
            next_variates(address, UNIFORM, 0.0, 1.0, uniforms[: part.size])
            for i in range(part.size):
                part[i] = uniforms[i] < at(p, done + i)
    elif n.size == 1 and p.size == 1:
        trials, chance = n[0], p[0]  # so that the set-up leaves the loop
        for i in range(out.size):
            out[i] = samplers.binomial(address, trials, chance)
    else:
        for i in range(out.size):
            out[i] = samplers.binomial(address, at(n, i), at(p, i))


@brief_routine
def poisson(address: int, means: Array, out: Array) -> None:
    if means.size == 1:
        mean = means[0]  # so that the set-up leaves the loop
        for i in range(out.size):
            out[i] = samplers.poisson(address, mean)
    else:
        for i in range(out.size):
            out[i] = samplers.poisson(address, means[i])


@brief_routine
def integers(address: int, low: Array, last: Array, out: Array) -> None:
    """From one range below 2³², each word gives two draws."""
    if out.size == 0:
        return
    least, span = low[0], np.uint64(last[0]) - np.uint64(low[0])
    if low.size > 1 or last.size > 1 or span >= LOW_HALF or out.size == 1:
        for i in range(out.size):
            out[i] = samplers.integers(address, at(low, i), at(last, i))
        return
    size, words = (span + np.uint64(1)) & LOW_HALF, stack_tile()
    threshold = (LOW_HALF - span) % size
    for done in range(0, out.size, 2 * TILE):
        part, biased = out[done : done + 2 * TILE], 0
        count = (part.size + 1) // 2
        next_variates(address, BITS, 0.0, 1.0, words[:count])
        for half in range(2):
            run, shift = part[half * count : (half + 1) * count], HALF * np.uint64(1 - half)
            for i in range(run.size):
                product = ((as_bits(words[i]) >> shift) & LOW_HALF) * size
                is_biased = int64(product & LOW_HALF) < int64(threshold)
                run[i] = least + (-1 if is_biased else int64(product >> HALF))
                biased += is_biased
        for i in range(part.size if biased else 0):
            if np.uint64(part[i]) - np.uint64(least) > span:
                part[i] = samplers.integers(address, least, last[0])


@brief_routine
def hypergeometric(address: int, good: Array, bad: Array, sample: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = samplers.hypergeometric(address, at(good, i), at(bad, i), at(sample, i))


@brief_routine
def zipf(address: int, a: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = samplers.zipf(address, at(a, i))


@brief_routine
def vonmises(address: int, mu: Array, kappa: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = samplers.vonmises(address, at(mu, i), at(kappa, i))


class Law(NamedTuple):
    """The kernels for one draw and for an array of them, and the types of their parameters and values."""

    one: Callable[..., Any]
    many: Callable[..., None]
    takes: type = float
    gives: type = float


GAMMA = Law(samplers.gamma, gamma)
BETA = Law(samplers.beta, beta)
VONMISES = Law(samplers.vonmises, vonmises)
BINOMIAL = Law(samplers.binomial, binomial, gives=int)
POISSON = Law(samplers.poisson, poisson, gives=int)
HYPERGEOMETRIC = Law(samplers.hypergeometric, hypergeometric, gives=int)
ZIPF = Law(samplers.zipf, zipf, gives=int)
INTEGERS = Law(samplers.integers, integers, takes=int, gives=int)

VECTORISED = (np.exp, np.expm1, np.log, np.log1p)
_EXP, _EXPM1, _LOG, _LOG1P = range(4)


@inline
def _is_ordinary(function: int, x: float) -> bool:
    """Whether our polynomial covers this argument."""
    lowest = 1e-300 if function == _LOG else -1.0 if function == _LOG1P else -700.0
    return (x > lowest) & (x < (1e300 if function >= _LOG else 700.0))


@wide
def _polynomials(function: int, values: Array, out: Array) -> None:
    if function == _EXP:
        for i in range(out.size):
            out[i] = exp(values[i])
    elif function == _EXPM1:
        for i in range(out.size):
            out[i] = expm1(values[i])
    elif function == _LOG:
        for i in range(out.size):
            out[i] = log(values[i])
    else:
        for i in range(out.size):
            out[i] = log1p(values[i])


@brief_routine
def evaluate(function: int, values: Array, out: Array) -> None:
    """VECTORISED[function] of each value, several times faster than the C library's."""
    _polynomials(function, values, out)
    unusual = 0
    for i in range(out.size):
        unusual += not _is_ordinary(function, values[i])
    for i in range(out.size if unusual else 0):
        x = values[i]
        if not _is_ordinary(function, x):
            out[i] = (np.exp(x), np.expm1(x), np.log(x), np.log1p(x))[function]
