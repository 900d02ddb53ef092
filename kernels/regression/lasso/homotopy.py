"""The exact lasso path. Between changes of the active set the solution is linear in λ."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.kernels.compiler.jit import Array, inline, kernel, routine, subkernel
from mcverify.kernels.numerics import cholesky
from mcverify.kernels.numerics.elementary import as_bits, as_float, fma
from mcverify.kernels.numerics.linear import EPSILON, add_multiple, add_rows, copy, dot, largest_magnitude
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.kernels.regression.gram import ABSENT, row_of
from mcverify.kernels.regression.lasso.coordinate_descent import TOLERANCE
from mcverify.kernels.regression.training import Training, formed_training_row

_IN_SPAN = 1e-11  # a column with less than this share outside the active ones' span adds nothing
_FLAT = 1e-10  # a gradient that falls this nearly in step with λ never crosses it
_NEVER = np.uint64(0x7FF << 52)  # infinity's bits
_FREE, _ACTIVE, _IN_THE_SPAN = 0.0, 1.0, 2.0


class Path(NamedTuple):
    """The state of the homotopy. The first five arrays are indexed by position in the active set."""

    variables: Array
    slots: Array  # where each one's Gram row is in `rows`; the free slots follow
    signs: Array
    coefficients: Array
    half_solved: Array  # R'⁻¹ · signs, which an entering variable extends by one term
    direction: Array
    factor: Array
    rows: Array
    gradient: Array
    rates: Array  # of the gradient's fall, per unit of λ
    states: Array
    distances: Array


@subkernel
def new_path(n: int, p: int) -> Path:
    capacity = min(n, p) + 1
    short, long = aligned_rows(4, capacity), aligned_rows(4, p)
    return Path(
        variables=np.empty(capacity, np.int64),
        slots=np.arange(capacity),
        signs=short[0],
        coefficients=short[1],
        half_solved=short[2],
        direction=short[3],
        factor=aligned_rows(capacity, capacity),
        rows=aligned_rows(capacity, p),
        gradient=long[0, :p],
        rates=long[1, :p],
        states=long[2, :p],
        distances=long[3, :p],
    )


@inline
def _distance_to_entry(gradient: float, rate: float, lam: float) -> float:
    """How far λ falls before |gradient| meets it."""
    side = math.copysign(1.0, gradient - lam * rate)  # of the gradient at λ = 0, where it would end up
    closing = 1.0 - side * rate
    gap = lam - side * gradient
    return (gap if gap > 0.0 else 0.0) / closing if closing > _FLAT else np.inf


@inline
def _next_entry(path: Path, lam: float) -> tuple[float, int]:
    """Of several that tie, the lowest-numbered."""
    least, gradient, rates, states, distances = _NEVER, path.gradient, path.rates, path.states, path.distances
    for j in range(gradient.size):
        distance = _distance_to_entry(gradient[j], rates[j], lam)
        distances[j] = distance = distance if states[j] == _FREE else np.inf
        least = min(least, as_bits(distance))
    entering = gradient.size
    for j in range(gradient.size):
        entering = min(entering, j if as_bits(distances[j]) == least else gradient.size)
    return as_float(least), entering


@inline
def _next_exit(path: Path, count: int) -> tuple[float, int]:
    least = _NEVER
    for i in range(count):
        distance = abs(path.coefficients[i] / path.direction[i])
        path.distances[i] = distance = distance if path.direction[i] * path.signs[i] < 0.0 else np.inf
        least = min(least, as_bits(distance))
    leaving = count
    for i in range(count):
        leaving = min(leaving, i if as_bits(path.distances[i]) == least else count)
    return as_float(least), leaving


@inline
def _enter(path: Path, training: Training, count: int, j: int, lam: float) -> int:
    row, column = path.rows[path.slots[count], : path.gradient.size], path.distances[:count]
    formed_training_row(training, j, row)
    for i in range(count):
        column[i] = row[np.uint64(path.variables[i])]
    if not cholesky.append(path.factor, column, row[j], _IN_SPAN) or count + 1 == path.slots.size:
        path.states[j] = _IN_THE_SPAN
        return count
    sign = math.copysign(1.0, path.gradient[j] - lam * path.rates[j])
    path.variables[count], path.signs[count], path.coefficients[count], path.states[j] = j, sign, 0.0, _ACTIVE
    path.half_solved[count] = (sign - dot(column, path.half_solved)) * path.factor[count, count]
    return count + 1


@routine
def _leave(path: Path, count: int, position: int) -> int:
    cholesky.remove(path.factor, count, position)
    path.states[path.variables[position]], slot = _FREE, path.slots[position]
    for i in range(position, count - 1):
        path.variables[i], path.slots[i] = path.variables[i + 1], path.slots[i + 1]
        path.signs[i], path.coefficients[i] = path.signs[i + 1], path.coefficients[i + 1]
    path.slots[count - 1] = slot
    for j in range(path.states.size):  # the span has shrunk
        path.states[j] = _FREE if path.states[j] == _IN_THE_SPAN else path.states[j]
    copy(path.signs, path.half_solved[: count - 1])
    cholesky.forward(path.factor, path.half_solved[: count - 1])
    return count - 1


@inline
def _find_direction(path: Path, count: int) -> None:
    copy(path.half_solved, path.direction[:count])
    cholesky.backward(path.factor, path.direction[:count])
    for j in range(path.rates.size):
        path.rates[j] = 0.0
    add_rows(path.rates, path.rows, path.slots[:count], path.direction, 1.0)


@inline
def _record(path: Path, count: int, fall: float, lam: float, largest_norm: float, out: Array) -> bool:
    """The solution after λ has fallen this much further, to `lam`. Returns whether it meets the KKT conditions."""
    gradient, weight, dropped = path.distances, 0.0, 0.0
    for j in range(out.size):
        out[j], gradient[j] = 0.0, fma(-fall, path.rates[j], path.gradient[j])
    worst = largest_magnitude(gradient) - lam
    for i in range(count):
        variable, sign = np.uint64(path.variables[i]), path.signs[i]
        coefficient = fma(fall, path.direction[i], path.coefficients[i])
        out[variable] = kept = coefficient if coefficient * sign > 0.0 else 0.0
        gap = abs(gradient[variable] - lam * sign)
        worst = gap if gap > worst else worst
        weight += abs(coefficient)
        dropped += abs(coefficient - kept)
    worst += dropped * largest_norm * largest_norm  # the gradient knows nothing of what was set to 0
    return worst <= max(0.01 * TOLERANCE * lam, 64.0 * EPSILON * largest_norm * largest_norm * weight)


class _Progress(NamedTuple):
    lam: float
    size: int  # of the active set
    done: int  # of the λs
    steps_left: int  # only cycling among exact ties uses these up
    lacking: int  # the Gram row that the next step needs, or ABSENT


@routine
def _walk(path: Path, training: Training, at: _Progress, lams: Array, out: Array, is_optimal: Array) -> _Progress:
    """To the last λ, or as far as the Gram rows allow. No references are counted here."""
    lam, count, done = at.lam, at.size, at.done
    before = -1 if at.lacking == ABSENT else count  # after a pause, the direction still stands
    for steps_left in range(at.steps_left, -1, -1):
        if count != before:
            _find_direction(path, count)
        to_entry, entering = _next_entry(path, lam)
        to_exit, leaving = _next_exit(path, count)
        fall, reach = min(to_entry, to_exit) if steps_left else np.inf, 0.0
        while done < lams.size and not lams[done] < lam - fall * (1.0 + 1e-14):
            reach = max(lam - lams[done], 0.0)
            is_optimal[done] = _record(path, count, reach, lams[done], training.gram.largest_norm, out[done])
            done += 1
        if done < lams.size and not to_exit <= to_entry and training.gram.slots[entering] == ABSENT:
            return _Progress(lam, count, done, steps_left, entering)
        add_multiple(path.coefficients[:count], reach if done == lams.size else fall, path.direction)
        if done == lams.size:
            break
        add_multiple(path.gradient, -fall, path.rates)
        lam, before = lam - fall, count
        count = _leave(path, count, leaving) if to_exit <= to_entry else _enter(path, training, count, entering, lam)
    return _Progress(lam, count, done, 0, ABSENT)


@kernel
def follow(path: Path, training: Training, lam: float, count: int, lams: Array, out: Array, is_optimal: Array) -> int:
    """Go on from the solution at `lam`, with `count` active variables. Returns how many there are at the end."""
    path.states[:] = _FREE
    for i in range(count):
        path.states[path.variables[i]] = _ACTIVE
    at = _Progress(lam, count, 0, 50 * (path.slots.size + 20), ABSENT)
    while True:
        at = _walk(path, training, at, lams, out, is_optimal)
        if at.lacking == ABSENT:
            return at.size
        row_of(training.gram, at.lacking)
