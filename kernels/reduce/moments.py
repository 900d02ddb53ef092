"""Means and sums of squares whose bits do not depend on how the replicates were divided.

The moments of an aligned run of 2^k replicates are defined as the merge of those of its two halves,
down to single replicates. Any set of replicates is then a short list of such runs, called nodes, and
merging neighbours in any order ends in the same list.
"""

import numpy as np

from mcverify.kernels.compiler.jit import Array, brief_kernel, inline, routine
from mcverify.kernels.numerics.elementary import fma

START, SIZE, COUNT, MEAN, SQUARES = range(5)  # the columns of a list of nodes
MAX_NODES = 128  # for one unbroken span: two of each size
Moments = tuple[float, float, float]  # count, mean, sum of squared deviations


@inline
def combine(left: Moments, right: Moments) -> Moments:
    """Chan, Golub and LeVeque's update. An empty side has mean 0."""
    count = left[0] + right[0]
    weight = 0.5 if left[0] == right[0] else right[0] / count
    gap = right[1] - left[1]
    square = fma(gap, gap, 0.0)  # a plain product would be fused with the sum below in some GPU code, but not all
    return count, left[1] + gap * weight, left[2] + right[2] + square * (left[0] * weight)


@inline
def single(value: float) -> Moments:
    """NaN stands for a replicate that does not count."""
    present = value == value
    return (1.0 if present else 0.0), (value if present else 0.0), 0.0


@routine
def push(nodes: Array, used: int, start: float, size: float, moments: Moments) -> int:
    """Append a node, merging it with its sibling as often as it has one. Returns the new length."""
    while used > 0:
        last = nodes[used - 1]
        if last[SIZE] != size or last[START] + size != start or np.int64(last[START]) & np.int64(size):
            break
        moments = combine((last[COUNT], last[MEAN], last[SQUARES]), moments)
        start, size, used = last[START], 2.0 * size, used - 1
    node = nodes[used]
    node[START], node[SIZE] = start, size
    node[COUNT], node[MEAN], node[SQUARES] = moments
    return used + 1


@inline
def _halve(source: Array, target: Array, length: int) -> None:
    counts, means, squares = source[0], source[1], source[2]
    for i in range(length):
        left = (counts[2 * i], means[2 * i], squares[2 * i])
        right = (counts[2 * i + 1], means[2 * i + 1], squares[2 * i + 1])
        target[0, i], target[1, i], target[2, i] = combine(left, right)


@inline
def _complete_run(values: Array, source: Array, target: Array) -> Moments:
    """`_run` where every replicate counts: the same arithmetic, with its divisions known beforehand."""
    length = values.size // 4
    for i in range(length):
        left = combine((1.0, values[4 * i], 0.0), (1.0, values[4 * i + 1], 0.0))
        right = combine((1.0, values[4 * i + 2], 0.0), (1.0, values[4 * i + 3], 0.0))
        _, source[1, i], source[2, i] = combine(left, right)
    count = 4.0
    while length > 1:
        length //= 2
        for i in range(length):
            left = (count, source[1, 2 * i], source[2, 2 * i])
            right = (count, source[1, 2 * i + 1], source[2, 2 * i + 1])
            _, target[1, i], target[2, i] = combine(left, right)
        source, target, count = target, source, 2.0 * count
    return count, source[1, 0], source[2, 0]


@inline
def _run(values: Array, source: Array, target: Array) -> Moments:
    length = values.size
    for i in range(length):
        source[0, i], source[1, i], source[2, i] = single(values[i])
    while length > 1:
        length //= 2
        _halve(source, target, length)
        source, target = target, source
    return source[0, 0], source[1, 0], source[2, 0]


@routine
def add_values(nodes: Array, used: int, first: int, values: Array, complete: bool, work: Array) -> int:
    """Add replicates first, first + 1, ... `work` has six rows as long as `values`."""
    done = 0
    while done < values.size:
        size = 1
        while (first + done) & size == 0 and done + 2 * size <= values.size:
            size *= 2
        run = values[done : done + size]
        moments = _complete_run(run, work[:3], work[3:]) if complete and size >= 4 else _run(run, work[:3], work[3:])
        used = push(nodes, used, float(first + done), float(size), moments)
        done += size
    return used


@brief_kernel
def merge_nodes(left: Array, right: Array) -> Array:
    """The nodes of two disjoint sets of replicates."""
    nodes = np.empty((len(left) + len(right), 5))
    used = i = j = 0
    while i < len(left) or j < len(right):
        if j == len(right) or (i < len(left) and left[i, START] < right[j, START]):
            node, i = left[i], i + 1
        else:
            node, j = right[j], j + 1
        used = push(nodes, used, node[START], node[SIZE], (node[COUNT], node[MEAN], node[SQUARES]))
    return nodes[:used]


@brief_kernel
def total(nodes: Array) -> Moments:
    moments = (0.0, 0.0, 0.0)
    for i in range(len(nodes)):
        moments = combine(moments, (nodes[i, COUNT], nodes[i, MEAN], nodes[i, SQUARES]))
    return moments
