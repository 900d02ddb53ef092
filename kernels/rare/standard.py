"""The laws whose quantile is a formula, as rising functions of a latent normal.

Each starts from the normal's nearer tail, so it keeps its digits at both ends.
"""

import math

from mcverify.kernels.compiler.jit import Array, brief_routine, inline, wide
from mcverify.kernels.numerics.elementary import exp, log, sin_cos
from mcverify.kernels.numerics.scratch import TILE, stack_tile, whole_vectors
from mcverify.kernels.numerics.truncated import mills_ratio
from mcverify.kernels.random.draws import EXPONENTIAL, UNIFORM

LAPLACE, LOGISTIC, CAUCHY, SIGNED_TAIL = range(UNIFORM + 1, UNIFORM + 5)
_DENSITY_AT_ZERO = 1.0 / math.sqrt(2.0 * math.pi)
_BELOW_ONE = 1.0 - 2.0**-53
_FARTHEST = 37.0  # the tail beyond is 6e-300


@inline
def signed_tail(latent: float) -> float:
    """The chance of a normal beyond this one, on its side of 0, and with its sign."""
    distance = min(abs(latent), _FARTHEST)
    tail = min(mills_ratio(distance) * _DENSITY_AT_ZERO * exp(-0.5 * distance * distance), 0.5)
    return math.copysign(tail, latent)


@inline
def uniform(tail: float) -> float:
    return min(1.0 - tail, _BELOW_ONE) if tail > 0.0 else -tail


@inline
def _exponential(tail: float) -> float:
    survival = tail if tail > 0.0 else 1.0 + tail
    rounded_off = 0.0 if tail > 0.0 else tail - (survival - 1.0)
    return -log(survival) - rounded_off / survival


@inline
def _symmetric(law: int, tail: float) -> float:
    size = abs(tail)
    sine, cosine = sin_cos(0.5 * math.pi * size)
    cotangent = (cosine * cosine - sine * sine) / (2.0 * sine * cosine)
    logarithm = log((0.5 if law == LAPLACE else 1.0 - size) / size)
    return math.copysign(cotangent if law == CAUCHY else logarithm, tail)


@brief_routine
def variate(law: int, latent: float) -> float:
    tail = signed_tail(latent)
    if law == UNIFORM:
        return uniform(tail)
    if law == EXPONENTIAL:
        return _exponential(tail)
    return tail if law == SIGNED_TAIL else _symmetric(law, tail)


@wide
def _transform(law: int, values: Array) -> None:
    for i in range(values.size):
        values[i] = signed_tail(values[i])
    if law == UNIFORM:
        for i in range(values.size):
            values[i] = uniform(values[i])
    elif law == EXPONENTIAL:
        for i in range(values.size):
            values[i] = _exponential(values[i])
    elif law != SIGNED_TAIL:
        for i in range(values.size):
            values[i] = _symmetric(law, values[i])


@brief_routine
def variates(law: int, values: Array) -> None:
    """In place of the latents."""
    tile = stack_tile()
    for done in range(0, values.size, TILE):
        part = values[done : done + TILE]
        lanes = whole_vectors(part.size)
        for i in range(lanes):
            tile[i] = part[i] if i < part.size else 1.0
        _transform(law, tile[:lanes])
        for i in range(part.size):
            part[i] = tile[i]
