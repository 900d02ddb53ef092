"""Rows of X'X/n, formed when they are first needed. A sparse solution touches few of them."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, kernel, subkernel
from mcverify.kernels.numerics.elementary import fence
from mcverify.kernels.numerics.linear import add_rows, copy
from mcverify.kernels.numerics.scratch import aligned_rows

ABSENT = -1


class Gram(NamedTuple):
    """With room for all p rows it may be shared by threads. With less, the oldest rows give way."""

    design: Array  # (n, p)
    rows: Array
    slots: Array  # where each row is in `rows`, or ABSENT
    owners: Array  # the row in each slot; the last entry is the next slot to use
    diagonal: Array
    largest_norm: float  # √(the largest diagonal entry)


@subkernel
def _panel_height(p: int) -> int:
    """Rows are formed in aligned panels, since BLAS gives other bits for other shapes."""
    return 32 if p <= 2048 else 8


@kernel
def new_gram(design: Array, capacity: int) -> Gram:
    n, p = design.shape
    diagonal = np.zeros(p)
    for i in range(n):
        row = design[i]
        for j in range(p):
            diagonal[j] += row[j] * row[j]
    largest = 0.0
    for j in range(p):
        diagonal[j] /= n
        largest = max(largest, diagonal[j])
    capacity = min(p, (capacity + 31) // 32 * 32)
    slots, owners = np.full(p, ABSENT), np.full(capacity + 1, ABSENT)
    owners[capacity] = 0
    return Gram(design, aligned_rows(capacity, p), slots, owners, diagonal, math.sqrt(largest))


@subkernel
def _form_panel(gram: Gram, row: int) -> None:
    n, p = gram.design.shape
    start = row // _panel_height(p) * _panel_height(p)
    columns = np.empty((n, min(_panel_height(p), p - start)))
    for i in range(n):
        copy(gram.design[i, start:], columns[i])
    panel, capacity = np.dot(columns.T, gram.design), len(gram.rows)
    first_slot = start if capacity == p else gram.owners[capacity]
    gram.owners[capacity] = (first_slot + _panel_height(p)) % capacity
    for i in range(_panel_height(p) if capacity < p else 0):
        if gram.owners[first_slot + i] != ABSENT:
            gram.slots[gram.owners[first_slot + i]], gram.owners[first_slot + i] = ABSENT, ABSENT
    for i in range(len(panel)):  # threads that race here write the same values
        target, source = gram.rows[first_slot + i], panel[i]
        for j in range(p):
            target[j] = source[j] / n
        fence()
        gram.slots[start + i], gram.owners[first_slot + i] = first_slot + i, start + i


@subkernel
def row_of(gram: Gram, row: int) -> Array:
    if gram.slots[row] == ABSENT:
        _form_panel(gram, row)
    fence()
    return gram.rows[gram.slots[row], : gram.slots.size]


@kernel
def form_all_rows(gram: Gram) -> None:
    for row in range(len(gram.slots)):
        row_of(gram, row)


@kernel
def correlate(design: Array, y: Array) -> Array:
    """X'y, not divided by n."""
    products = np.zeros(design.shape[1])
    add_rows(products, design, np.arange(y.size), y, 1.0)
    return products
