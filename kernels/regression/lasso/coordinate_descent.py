"""One lasso problem in Gram form: minimise b'Gb/2 − c'b + λ‖b‖₁.

The work is done on a small working set, which the strongest violators of the KKT conditions join
until there are none. Coordinate descent solves it. Where that crawls, as it does on nearly collinear
columns or with a tiny λ, an exact active-set method takes over. With p > n and a nearly exact fit, λ is
approached in steps, or most variables would enter only to leave again. Nothing here allocates, so the GPU
runs the same code: when a Gram row or more room is needed, `advance` returns and can be called again.
"""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, inline, routine, shared_routine
from mcverify.kernels.numerics import cholesky
from mcverify.kernels.numerics.linear import EPSILON, add_multiple, add_rows, copy, count_beyond, largest_magnitude
from mcverify.kernels.regression.gram import ABSENT

TOLERANCE = 1e-6  # of λ: a larger KKT residual is a failure to converge
FINISHED, NEEDS_ROWS, NEEDS_ROOM, HAS_GROWN = range(4)
SIZE, ACTIVE_SIZE, IS_EXACT, WANTED_SIZE = range(4)  # the counters
MEMBERS, ACTIVE, SLOTS = range(3)  # rows of Workspace.indices
COEFFICIENTS, GRADIENT, SIGNS, STEP = range(4)  # rows of Workspace.vectors

_AIM = 1e-8  # of λ
_PIVOT_FLOOR = 1e-14
_CLEAR = 1e-3  # the share of a column outside the span of others, above which it is safe to add many at once
_REFINEMENTS = 3
_CROWDING = 0.25  # of n: a working set past this size may be on its way to fitting the data exactly
_EASING = 0.5  # of the largest gradient: the least λ that a round then aims at
_MOST_EASINGS = 100


class Problem(NamedTuple):
    rows: Array  # of G: see Gram
    slots: Array
    largest_norm: float
    n: int  # the rows of the design
    correlations: Array
    lam: float


class Workspace(NamedTuple):
    """All but `gradient` is indexed by position in the working set, and is as long as the largest one."""

    gradient: Array  # c − Gb
    counters: Array
    indices: Array
    vectors: Array
    gram: Array
    factor: Array


@inline
def start(correlations: Array, space: Workspace, is_exact: bool) -> None:
    copy(correlations, space.gradient)
    space.counters[SIZE], space.counters[ACTIVE_SIZE], space.counters[IS_EXACT] = 0, 0, is_exact


@routine
def copy_working_set(source: Workspace, target: Workspace) -> None:
    """All but the full gradient."""
    size, count = source.counters[SIZE], source.counters[ACTIVE_SIZE]
    copy(source.counters, target.counters)
    for k in range(size):
        target.indices[MEMBERS, k], target.indices[ACTIVE, k] = source.indices[MEMBERS, k], source.indices[ACTIVE, k]
        target.vectors[COEFFICIENTS, k] = source.vectors[COEFFICIENTS, k]
        target.vectors[SIGNS, k] = source.vectors[SIGNS, k]
        copy(source.gram[k], target.gram[k, :size])
    for k in range(count):
        copy(source.factor[k], target.factor[k, :count])


@inline
def residual(problem: Problem, space: Workspace) -> tuple[float, float, float]:
    """The KKT residual, the part of it that is |gradient| beyond λ, and its own rounding error."""
    excess = largest_magnitude(space.gradient) - problem.lam
    worst, weight = (0.0 if excess < 0.0 else excess), 0.0
    for k in range(space.counters[SIZE]):
        coefficient = space.vectors[COEFFICIENTS, k]
        if coefficient != 0.0:
            gap = abs(space.gradient[space.indices[MEMBERS, k]] - math.copysign(problem.lam, coefficient))
            worst, weight = ((gap if gap > worst else worst), weight + abs(coefficient) * math.sqrt(space.gram[k, k]))
    return worst, excess, 2.0 * EPSILON * (problem.lam + problem.largest_norm * weight)


@inline
def _enlist(space: Workspace, low: float, high: float) -> int:
    """List the strongest of the violators between these two sizes of gradient. Returns the size wanted."""
    size, members, gradient = space.counters[SIZE], space.indices[MEMBERS], space.gradient
    limit, cutoff = max(12, size // 2), low
    for attempt in range(12):  # bisect for a cutoff that a fair number pass
        count = count_beyond(gradient, cutoff)
        if count <= limit and (attempt == 0 or 3 * count >= limit):
            break
        low, high = (cutoff, high) if count > limit else (low, cutoff)
        cutoff = 0.5 * (low + high)
    grown = size
    for first in range(0, gradient.size, 32):  # most stretches hold none, which one vector test shows
        stretch = gradient[first : first + 32]
        for j in range(stretch.size if count_beyond(stretch, cutoff) else 0):
            if abs(stretch[j]) >= cutoff and grown < size + limit and not _is_among(members[:size], first + j):
                if grown == members.size:
                    return grown + 1
                members[grown], grown = first + j, grown + 1
    return grown


@inline
def _is_among(values: Array, value: int) -> bool:
    matches = 0
    for k in range(values.size):
        matches += values[k] == value
    return matches > 0


@inline
def _admit(problem: Problem, space: Workspace, grown: int) -> None:
    members = space.indices[MEMBERS]
    for k in range(space.counters[SIZE], grown):
        row, own, column = problem.rows[problem.slots[members[k]]], space.gram[k], space.gram[:, k]
        for other in range(k + 1):
            own[other] = column[other] = row[np.uint64(members[other])]
        space.vectors[COEFFICIENTS, k] = 0.0
    space.counters[SIZE] = grown


@inline
def _descend(space: Workspace, lam: float, tolerance: float, largest_norm: float) -> bool:
    """Coordinate descent, for as long as it promises to beat the exact method. Returns whether it converged."""
    size = space.counters[SIZE]
    coefficients, gradient, inverses = (
        space.vectors[COEFFICIENTS],
        space.vectors[GRADIENT, :size],
        space.vectors[STEP],
    )
    for k in range(size):
        inverses[k] = 1.0 / space.gram[k, k]
    moved, goal = np.inf, tolerance / (largest_norm * largest_norm)
    for sweeps_left in range(7 + size // 8, -1, -1):
        before, moved = moved, 0.0  # bounds how far any gradient has drifted since its own update
        for k in range(size):
            old = coefficients[k]
            pull = gradient[k] + old * space.gram[k, k]
            new = math.copysign(abs(pull) - lam, pull) * inverses[k] if abs(pull) > lam else 0.0
            if new != old:
                coefficients[k], moved = new, moved + abs(new - old)
                add_multiple(gradient, old - new, space.gram[k])
        if moved <= goal:
            return True
        if moved * (moved / before) ** sweeps_left > goal:
            break
    return False


@inline
def _worst_inactive(space: Workspace, cutoff: float) -> int:
    found = ABSENT
    for k in range(space.counters[SIZE]):
        if abs(space.vectors[GRADIENT, k]) > cutoff and space.vectors[COEFFICIENTS, k] == 0.0:
            found, cutoff = k, abs(space.vectors[GRADIENT, k])
    return found


@routine
def _newton_step(space: Workspace, lam: float, count: int) -> int:
    """Move towards the optimum for the present signs, and drop what reaches 0. Returns the new count."""
    active, signs, step = space.indices[ACTIVE], space.vectors[SIGNS], space.vectors[STEP, :count]
    coefficients, gradient = space.vectors[COEFFICIENTS], space.vectors[GRADIENT, : space.counters[SIZE]]
    for i in range(count):
        step[i] = gradient[active[i]] - lam * signs[i]
    cholesky.solve(space.factor, step)
    length, blocker = 1.0, ABSENT
    for i in range(count):
        if (coefficients[active[i]] + length * step[i]) * signs[i] < 0.0:
            length, blocker = -coefficients[active[i]] / step[i], i
    add_rows(gradient, space.gram, active[:count], step, -length)
    for i in range(count - 1, -1, -1):
        coefficients[active[i]] += length * step[i]
        if i == blocker or (coefficients[active[i]] * signs[i] <= 0.0 and step[i] * signs[i] <= 0.0):
            coefficients[active[i]] = 0.0
            cholesky.remove(space.factor, count, i)
            count -= 1
            for later in range(i, count):
                active[later], signs[later] = active[later + 1], signs[later + 1]
    return count


@routine
def _activate(space: Workspace, count: int, k: int, sign: float, floor: float) -> bool:
    """Put member k in place `count` of the active set. Returns whether it is clear of the others' span."""
    active, column, products = space.indices[ACTIVE], space.vectors[STEP, :count], space.gram[k]
    for i in range(count):
        column[i] = products[np.uint64(active[i])]
    active[count], space.vectors[SIGNS, count] = k, math.copysign(1.0, sign)
    return cholesky.append(space.factor, column, products[k], floor)


@inline
def _adopt_descent(space: Workspace) -> None:
    """Start the exact method from where descent stopped, less any columns that nearly repeat others."""
    coefficients, count = space.vectors[COEFFICIENTS], 0
    for k in range(space.counters[SIZE]):
        if coefficients[k] != 0.0 and _activate(space, count, k, coefficients[k], _CLEAR):
            count += 1
        elif coefficients[k] != 0.0:
            add_multiple(space.vectors[GRADIENT, : space.counters[SIZE]], coefficients[k], space.gram[k])
            coefficients[k] = 0.0
    space.counters[ACTIVE_SIZE], space.counters[IS_EXACT] = count, True


@inline
def _activate_violators(space: Workspace, count: int, worst: int, cutoff: float) -> int:
    """The worst, whatever its column; then, since one step serves them all, others until one is not clear."""
    gradient = space.vectors[GRADIENT]
    is_clear, count = _activate(space, count, worst, gradient[worst], _PIVOT_FLOOR), count + 1
    for k in range(space.counters[SIZE] if is_clear else 0):
        if abs(gradient[k]) > cutoff and space.vectors[COEFFICIENTS, k] == 0.0 and k != worst:
            if not _activate(space, count, k, gradient[k], _CLEAR):
                break
            count += 1
    return count


@routine
def _solve_exactly(space: Workspace, lam: float, tolerance: float) -> None:
    """The active-set method. A column in the span of the others enters with a tiny pivot: the Newton
    step then runs along the direction that changes no fitted value, until some coefficient reaches 0."""
    active, signs, gradient = space.indices[ACTIVE], space.vectors[SIGNS], space.vectors[GRADIENT]
    count, repeats = space.counters[ACTIVE_SIZE], 0
    for _ in range(100 + 30 * space.counters[SIZE]):
        error = 0.0
        for i in range(count):
            error = max(error, abs(gradient[active[i]] - lam * signs[i]))
        if error <= tolerance or repeats >= _REFINEMENTS:
            entering = _worst_inactive(space, lam + tolerance)
            if entering == ABSENT:
                break
            cutoff = lam + max(tolerance, 0.1 * (abs(gradient[entering]) - lam))
            count, repeats = _activate_violators(space, count, entering, cutoff), 0
        remaining = _newton_step(space, lam, count)
        count, repeats = remaining, repeats + 1 if remaining == count else 0
    space.counters[ACTIVE_SIZE] = count


@inline
def _solve_working_set(problem: Problem, space: Workspace, lam: float, tolerance: float) -> None:
    size, members = space.counters[SIZE], space.indices[MEMBERS]
    coefficients, gradient = space.vectors[COEFFICIENTS], space.vectors[GRADIENT]
    for k in range(size):
        gradient[k] = space.gradient[members[k]]
    if not space.counters[IS_EXACT] and not _descend(space, lam, tolerance, problem.largest_norm):
        _adopt_descent(space)
    if space.counters[IS_EXACT]:
        _solve_exactly(space, lam, tolerance)
    slots, weights, nonzero = space.indices[SLOTS], space.vectors[STEP], 0
    for k in range(size):
        if coefficients[k] != 0.0:
            slots[nonzero], weights[nonzero], nonzero = (problem.slots[members[k]], coefficients[k], nonzero + 1)
    copy(problem.correlations, space.gradient)  # afresh, so that no rounding builds up
    add_rows(space.gradient, problem.rows, slots[:nonzero], weights, -1.0)


@shared_routine
def advance(problem: Problem, space: Workspace, has_moved: bool, pauses: bool) -> tuple[int, float, bool]:
    """Solve as far as the rows and the room allow. Returns why it stopped, the residual, and whether that
    meets TOLERANCE even with its rounding error added.

    If the correlations have moved since the last solution, the gradient need be right only on the working set.
    If it `pauses`, it stops whenever that set has grown, so that the caller can correct the newcomers' correlations.
    """
    stalls = easings = 0
    lam, tolerance = problem.lam, _AIM * problem.lam
    while True:
        if has_moved:
            _solve_working_set(problem, space, lam, tolerance)
        worst, excess, rounding = residual(problem, space)
        tolerance = max(_AIM * problem.lam, rounding)
        if not worst > 2.0 * tolerance or stalls > _REFINEMENTS:
            return FINISHED, worst, worst + rounding <= TOLERANCE * problem.lam
        size = grown = space.counters[SIZE]
        lam, largest = problem.lam, problem.lam + excess
        if _CROWDING * problem.n < size and problem.n < space.gradient.size and easings < _MOST_EASINGS:
            lam = max(lam, _EASING * largest)
        if excess > 1.5 * tolerance:
            grown = space.counters[WANTED_SIZE] = _enlist(space, lam + 1.5 * tolerance, largest)
        if grown > space.indices.shape[1]:
            return NEEDS_ROOM, worst, False
        for k in range(grown):
            if problem.slots[space.indices[MEMBERS, k]] == ABSENT:
                return NEEDS_ROWS, worst, False
        if grown == size:
            stalls, easings = stalls + (lam == problem.lam), easings + 1
        _admit(problem, space, grown)
        if pauses and grown > size and lam == problem.lam:
            return HAS_GROWN, worst, False
        has_moved = True
