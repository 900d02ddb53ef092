"""Draws whose entries depend on each other: one in each row of `out`. A parameter has one row, or one for each."""

import math

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, brief_routine, inline
from mcverify.kernels.numerics.linear import EPSILON, add_multiple, copy
from mcverify.kernels.random import filling, samplers
from mcverify.kernels.random.buffered import next_variate
from mcverify.kernels.random.draws import UNIFORM
from mcverify.kernels.random.filling import at

SPARSE = 8  # a sample smaller than the population by this factor is drawn without listing the population
_PIVOT_SHARE = 1 / 11  # of the largest; taking the first such pivot keeps the factor continuous in most matrices


@inline
def _row(rows: Array, position: int) -> int:
    return position if len(rows) > 1 else 0


@inline
def _next_pivot(shares: Array) -> int:
    """Each variable has the share of its variance that is left, or −∞ once it has been a pivot."""
    largest = -np.inf
    for share in shares:
        largest = share if share > largest else largest
    for i in range(shares.size):
        if shares[i] >= (largest * _PIVOT_SHARE if largest > 0.0 else largest):
            return i
    return 0


@brief_routine
def factorise(covariances: Array, tolerance: float, shares: Array, out: Array) -> bool:
    """F with F′F = C for each matrix, by Cholesky's method with pivots. False unless all are positive semidefinite."""
    is_valid, size = True, shares.size
    for matrix in range(len(out)):
        c, factor, rank = covariances[matrix], out[matrix], 0
        for i in range(size):
            shares[i] = 1.0 if c[i, i] > 0.0 else 0.0
        for _ in range(size):
            pivot, row = _next_pivot(shares), factor[rank]
            copy(c[pivot], row)
            for earlier in range(rank):
                add_multiple(row, -factor[earlier, pivot], factor[earlier])
            is_new = row[pivot] > size * EPSILON * c[pivot, pivot] > 0.0
            scale = 1.0 / math.sqrt(row[pivot]) if is_new else 0.0
            for i in range(size):
                # A variable that adds nothing must have no covariance left with any other.
                error = abs(c[pivot, i] - c[i, pivot]) + (0.0 if is_new else abs(row[i]))
                is_valid &= error * error <= tolerance * tolerance * abs(c[pivot, pivot] * c[i, i])
                row[i] = row[i] * scale if shares[i] > -np.inf else 0.0
                shares[i] -= row[i] * row[i] / c[i, i] if c[i, i] > 0.0 else 0.0
            shares[pivot], rank = -np.inf, rank + is_new
        for unused in range(rank, size):
            for i in range(size):
                factor[unused, i] = 0.0
    return is_valid


@brief_routine
def dirichlet(address: int, width: int, values: Array) -> None:
    """In place of the parameters, whose rows follow each other."""
    is_safe = True
    for start in range(0, values.size, max(width, 1)):
        large = 0
        for alpha in values[start : start + width]:
            large += alpha >= samplers.SAFE_SHAPE
        is_safe &= large > 0
    if is_safe:
        filling.gamma(address, values, values)
    for start in range(0, values.size, max(width, 1)):
        row, total = values[start : start + width], 0.0
        if not is_safe:
            largest = -np.inf
            for i in range(row.size):
                row[i] = samplers.log_gamma(address, row[i])
                largest = max(largest, row[i])
            for i in range(row.size):
                row[i] = math.exp(row[i] - largest)
        for value in row:
            total += value
        for i in range(row.size):
            row[i] /= total


@inline
def is_overspent(mass: float, categories: int) -> bool:
    """Whether the probability that is left is further below 0 than the rounding of so many subtractions explains."""
    return mass < -1e-12 - categories * EPSILON


@inline
def balls_in(urn: Array, sample: float) -> float:
    """Their number, or −1 if the sample is larger or they are too many."""
    total = 0.0
    for count in urn:
        total += count
    return total if sample <= total < 1e9 else -1.0


@brief_routine
def multinomial(address: int, n: Array, probabilities: Array, out: Array) -> bool:
    """False if the probabilities before the last, which takes what they leave, add up to more than 1."""
    for draw in range(len(out)):
        p, left, mass = probabilities[_row(probabilities, draw)], int64(at(n, draw)), 1.0
        for i in range(p.size - 1):
            count = 0
            if left > 0 and p[i] > 0.0:
                count = samplers.binomial(address, float(left), p[i] / mass if p[i] < mass else 1.0)
            out[draw, i], left, mass = count, left - count, mass - p[i]
        if is_overspent(mass, p.size):
            return False
        out[draw, p.size - 1] = left
    return True


@brief_routine
def multivariate_hypergeometric(address: int, samples: Array, colours: Array, out: Array) -> bool:
    """False if a sample is larger than its urn, or the urn is too large."""
    for draw in range(len(out)):
        balls, left = colours[_row(colours, draw)], at(samples, draw)
        others = balls_in(balls, left)
        if others < 0.0:
            return False
        for i in range(balls.size):
            others -= balls[i]
            out[draw, i] = samplers.hypergeometric(address, balls[i], others, left)
            left -= out[draw, i]
    return True


@brief_routine
def distinct(address: int, population: int, work: Array, out: Array) -> None:
    """Samples without replacement, in random order. `work` holds min(population, SPARSE × the sample's size)."""
    is_listed = work.size == population
    for draw in range(len(out)):
        chosen = out[draw]
        for i in range(work.size):
            work[i] = i if is_listed else -1
        if is_listed:
            for i in range(chosen.size):
                other = np.uint64(samplers.integers(address, i, population - 1))
                chosen[i], work[other] = work[other], work[i]
            continue
        done = 0
        while done < chosen.size:  # `work` is a hash table of the members so far
            member = samplers.integers(address, 0, population - 1)
            slot = min(int64(member * (work.size / population)), work.size - 1)
            while work[slot] >= 0 and work[slot] != member:
                slot = slot + 1 if slot + 1 < work.size else 0
            chosen[done], done = member, done + (work[slot] < 0)
            work[slot] = member


@brief_routine
def weighted(address: int, probabilities: Array, replace: bool, tree: Array, out: Array) -> bool:
    """Samples with unequal chances, by descent through a tree of sums, which has room for 4 × the population.

    False if the probabilities do not sum to 1, or too few are above 0.
    """
    leaves, depth = 1, 0
    while leaves < probabilities.shape[1]:
        leaves, depth = 2 * leaves, depth + 1
    for draw in range(len(out)):
        if draw < len(probabilities) or not replace:
            p = probabilities[_row(probabilities, draw)]
            for i in range(leaves):
                tree[leaves + i] = p[i] if i < p.size else 0.0
            for node in range(leaves - 1, 0, -1):
                tree[node] = tree[2 * node] + tree[2 * node + 1]
            if not abs(tree[1] - 1.0) < 1e-6:  # single precision is near enough
                return False
        for i in range(out.shape[1]):
            if tree[1] == 0.0:
                return False
            target, node = next_variate(address, UNIFORM) * tree[1], 1
            for _ in range(depth):
                left = tree[np.uint64(2 * node)]
                goes_right = (target >= left) & (tree[np.uint64(2 * node + 1)] > 0.0)
                target, node = target - left * goes_right, 2 * node + goes_right
            out[draw, i] = node - leaves
            if not replace:  # summed again, since subtracting would leave the member a rounding error's chance
                tree[node] = 0.0
                for _ in range(depth):
                    node >>= 1
                    tree[node] = tree[2 * node] + tree[2 * node + 1]
    return True
