"""Whole numbers and joint laws from latent normals, one for each value. Latents are overwritten.

The joint laws take the arguments of their namesakes in kernels.random.joint, after the latents.
"""

import math

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, brief_routine, inline
from mcverify.kernels.numerics.elementary import as_bits, as_float
from mcverify.kernels.random import buffered, joint
from mcverify.kernels.random.draws import BITS, UNIFORM
from mcverify.kernels.random.filling import at
from mcverify.kernels.rare import standard
from mcverify.kernels.rare.quantiles import BINOMIAL, HYPERGEOMETRIC, LOG_GAMMA, MIXER, quantile
from mcverify.kernels.rare.standard import SIGNED_TAIL

_TRUSTED = 2.0**40  # a tail has the digits to choose among this many numbers


@inline
def _integer(tail: float, low: int, last: int) -> int:
    """Counted from the nearer end. In a vast range, the digits that the tail lacks are a hash of it."""
    position = abs(tail) * (float(np.uint64(last) - np.uint64(low)) + 1.0)
    offset = np.uint64(position)
    if position >= _TRUSTED:
        offset ^= ((as_bits(tail) * MIXER) >> np.uint64(32)) % np.uint64(position / _TRUSTED + 1.0)
    return int64(np.uint64(last) - offset if tail > 0.0 else np.uint64(low) + offset)


@brief_routine
def integer(latent: float, low: int, last: int) -> int:
    return _integer(standard.variate(SIGNED_TAIL, latent), low, last)


@brief_routine
def integers(latents: Array, low: Array, last: Array, out: Array) -> None:
    standard.variates(SIGNED_TAIL, latents)
    if low.size == 1 and last.size == 1 and np.uint64(last[0]) - np.uint64(low[0]) < _TRUSTED:
        least, most = low[0], last[0]
        size = float(most - least + 1)
        for i in range(out.size):  # the usual case, in a form that vectorises
            offset = int64(abs(latents[i]) * size)
            out[i] = most - offset if latents[i] > 0.0 else least + offset
        return
    for i in range(out.size):
        out[i] = _integer(latents[i], at(low, i), at(last, i))


@inline
def _slot(table: Array, position: int) -> int:
    """Where a hash table of (position, member) pairs holds this position, after entering it if it did not."""
    slot = 2 * (position % (table.size // 2))
    while table[slot] >= 0 and table[slot] != position:
        slot = (slot + 2) % table.size
    if table[slot] < 0:
        table[slot] = table[slot + 1] = position
    return slot + 1


@brief_routine
def distinct(latents: Array, address: int, population: int, work: Array, out: Array) -> None:
    """Fisher and Yates's shuffle, in which one new latent moves only a few members."""
    standard.variates(SIGNED_TAIL, latents)
    is_listed, count = work.size == population, out.shape[1]
    for draw in range(len(out)):
        for i in range(work.size):
            work[i] = i if is_listed else -1
        for i in range(count):
            own, other = i, _integer(latents[draw * count + i], i, population - 1)
            if not is_listed:
                own, other = _slot(work, own), _slot(work, other)
            out[draw, i], work[other] = work[other], work[own]


@brief_routine
def weighted(latents: Array, address: int, probabilities: Array, replace: bool, tree: Array, out: Array) -> bool:
    """The plain sampler inverts one uniform for each value, so it is only given ours."""
    standard.variates(UNIFORM, latents)
    for i in range(latents.size):
        latents[i] = as_float(np.uint64(latents[i] * 2.0**64))
    buffered.serve(address, BITS, (int64(latents.ctypes.data) - address) // 8, latents.size)
    return joint.weighted(address, probabilities, replace, tree, out)


@brief_routine
def dirichlet(latents: Array, address: int, width: int, values: Array) -> None:
    for start in range(0, values.size, max(width, 1)):
        row, largest, total = values[start : start + width], -np.inf, 0.0
        for i in range(width):
            row[i] = quantile(address, LOG_GAMMA, latents[start + i], row[i], 0.0, 0.0, False)
            largest = max(largest, row[i])
        for i in range(width):
            row[i] = math.exp(row[i] - largest)
            total += row[i]
        for i in range(width):
            row[i] /= total


@brief_routine
def multinomial(latents: Array, address: int, n: Array, probabilities: Array, out: Array) -> bool:
    for draw in range(len(out)):
        p, left, mass = probabilities[draw % len(probabilities)], at(n, draw), 1.0
        for i in range(p.size - 1):
            chance = 0.0 if p[i] == 0.0 else p[i] / mass if p[i] < mass else 1.0
            count = quantile(address, BINOMIAL, latents[draw * p.size + i], left, chance, 0.0, False)
            out[draw, i], left, mass = count, left - count, mass - p[i]
        if joint.is_overspent(mass, p.size):
            return False
        out[draw, p.size - 1] = left
    return True


@brief_routine
def multivariate_hypergeometric(latents: Array, address: int, samples: Array, colours: Array, out: Array) -> bool:
    for draw in range(len(out)):
        balls, left = colours[draw % len(colours)], at(samples, draw)
        others = joint.balls_in(balls, left)
        if others < 0.0:
            return False
        for i in range(balls.size):
            others -= balls[i]
            out[draw, i] = quantile(
                address, HYPERGEOMETRIC, latents[draw * balls.size + i], balls[i], others, left, False
            )
            left -= out[draw, i]
    return True
