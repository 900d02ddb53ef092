"""Binomial and Poisson counts by one look-up in Walker's alias table."""

import math

import numpy as np
from numba import int32

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel
from mcverify.kernels.random.rejection import log_binomial_weight


def _span(variance: float) -> float:
    """How many values around its mean hold all but 1e-18 of a count's law, by Bernstein's inequality."""
    budget = math.log(2e18)
    return 2 * (budget / 3 + math.sqrt(budget**2 / 9 + 2 * budget * variance)) + 3


def table_size(trials: int, probabilities: Array) -> int:
    """A power of two that spans each binomial law."""
    variance = trials * float(np.max(probabilities * (1 - probabilities)))
    return 1 << max(1, math.ceil(math.log2(min(trials + 1, _span(variance)))))


def poisson_table(mean: float) -> tuple[Array, int]:
    """The table, and the count that its first entry stands for."""
    size = 1 << math.ceil(math.log2(_span(mean)))
    lowest = max(0, int(mean) - size // 2 + 1)
    return _poisson_table(mean, lowest, size), lowest


@kernel
def _poisson_table(mean: float, lowest: int, size: int) -> Array:
    weights, table, mode = np.ones(size), np.empty(size, np.uint64), int(mean) - lowest
    for i in range(mode + 1, size):
        weights[i] = weights[i - 1] * mean / (lowest + i)
    for i in range(mode - 1, -1, -1):
        weights[i] = weights[i + 1] * (lowest + i + 1) / mean
    _build(weights, np.empty(size, np.int64), table)
    return table


@kernel
def binomial_tables(trials: int, probabilities: Array, size: int) -> tuple[Array, Array]:
    """A table for each probability, and the count that its first entry stands for.

    An entry packs the chance of keeping its own index above the index that is taken otherwise.
    """
    tables, lowest = np.empty((probabilities.size, size), np.uint64), np.empty(probabilities.size)
    weights, queue = np.empty(size), np.empty(size, np.int64)
    for law, p in enumerate(probabilities):
        lowest[law] = max(0, min(int(trials * p) - size // 2 + 1, trials + 1 - size))
        for i in range(size):
            k = lowest[law] + i
            if p < 1e-200 or p == 1.0 or k > trials:
                weights[i] = k == round(trials * p)
            else:
                weights[i] = math.exp(log_binomial_weight(k, float(trials), p))
        _build(weights, queue, tables[law])
    return tables, lowest


@inline
def _build(weights: Array, queue: Array, table: Array) -> None:
    """Vose's method. Light entries queue from the front, and heavy ones from the back."""
    size, total = weights.size, 0.0
    for weight in weights:
        total += weight
    light, heavy = 0, size
    for i in range(size):
        weights[i] *= size / total
        table[i] = i
        if weights[i] < 1.0:
            queue[light], light = i, light + 1
        else:
            heavy -= 1
            queue[heavy] = i
    served = 0
    while served < heavy < size:
        small, large = queue[served], queue[heavy]
        table[small] = (np.uint64(weights[small] * 2.0**64) & ~np.uint64(size - 1)) | np.uint64(large)
        weights[large] = max(0.0, weights[large] - (1.0 - weights[small]))
        served, heavy = served + 1, heavy + (weights[large] < 1.0)


@inline
def entry_for(table: Array, word: Word) -> Word:
    return table[word & np.uint64(table.size - 1)]


@inline
def choose(entry: Word, word: Word, size: int) -> int:
    """The word's low bits picked the entry; its high bits decide between that index and the alias."""
    mask = np.uint64(size - 1)
    return int32((word if (word | mask) < (entry & ~mask) else entry) & mask)
