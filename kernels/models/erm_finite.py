"""Empirical risk minimisation over M fixed rules.

A rule's losses enter only through their total, and its square for two of the bounds, so independent
losses are drawn as totals: a binomial count, or a scaled chi-square.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int32

from mcverify.kernels.compiler.jit import Array, Word, inline, kernel, routine, shared_routine, wide
from mcverify.kernels.numerics.elementary import as_bits, as_float, fma, log
from mcverify.kernels.numerics.scratch import TILE, aligned_rows, whole_vectors
from mcverify.kernels.random import alias, binomials
from mcverify.kernels.random.rejection import REJECTED, gamma_attempt
from mcverify.kernels.random.streams import exponential, normal_pair, words, words_across

# Rows of the output.
ROWS = (
    "deviation", "excess_risk", "optimism", "winner", "first_deviation", "chosen_deviation", "decomposition_bound",
    "kl_divergence", "bernstein_ratio", "empirical_bernstein_ratio", "rademacher_bound",
)  # fmt: skip
DEVIATION, EXCESS_RISK, OPTIMISM, WINNER, FIRST_DEVIATION, CHOSEN_DEVIATION, DECOMPOSITION_BOUND = range(7)
KL, BERNSTEIN, EMPIRICAL_BERNSTEIN, RADEMACHER_BOUND = range(7, 11)
# How totals arise. Without room for alias tables, binomials come from rejection.
ALIAS, BINOMIAL, CHI_SQUARE, SAMPLED = range(4)
# Rows of the working memory.
_EVEN, _ODD, _TOTAL, _SQUARES, _FIRST, _LEAST, _LEADER, _WORST, _CHOSEN, _CHOSEN_RISK, _RIVALS = range(11)
WORK_ROWS = _RIVALS + 4

RIVALS = 15 << KL
NEEDS_SQUARES = 1 << EMPIRICAL_BERNSTEIN | 1 << RADEMACHER_BOUND
_NEEDS_CHOICE = 1 << EXCESS_RISK | 1 << OPTIMISM | 1 << WINNER | 1 << CHOSEN_DEVIATION


class Model(NamedTuple):
    source: int
    n: int
    eta: float
    alpha: float
    tie: float  # totals this close are equal
    best_risk: float
    risks: Array
    centres: Array  # n × risk, made whole where it is so up to rounding
    variances: Array
    laws: Array  # each rule's alias table
    tables: Array
    lowest: Array
    squares_offset: int  # from a rule's column of a table to that of its squares


@inline
def _chi_square_attempt(key: Word, replicate: int, rule: int, n: int, attempt: int) -> float:
    a, b = words(key, replicate, attempt, rule)
    normal, other = normal_pair(exponential(a), b)
    if n == 1:
        return 0.5 * normal * normal
    spare = words(key, replicate, attempt + (1 << 31), rule)[0]
    return gamma_attempt(0.5 * n, other, exponential(spare))


@routine
def _chi_squares(key: Word, first: int, rule: int, n: int, scale: float, out: Array) -> None:
    for lane in range(out.size):
        out[lane] = _chi_square_attempt(key, first + lane, rule, n, 0)
    for lane in range(out.size):
        attempt = 1
        while out[lane] == REJECTED:
            out[lane], attempt = _chi_square_attempt(key, first + lane, rule, n, attempt), attempt + 1
        out[lane] *= 2.0 * scale


@inline
def draw_totals(key: Word, first: int, rule: int, model: Model, sampled: Array, work: Array, lanes: int) -> None:
    """One rule's total loss in each lane. Rules come in order: two share a call to the generator."""
    totals = work[_TOTAL, :lanes]
    if model.source == ALIAS:
        if rule % 2 == 0:
            words_across(key, first, 0, rule // 2, work[_EVEN, :lanes], work[_ODD, :lanes])
        table, lowest = model.tables[model.laws[rule]], model.lowest[model.laws[rule]]
        source = work[_EVEN + rule % 2]
        for lane in range(lanes):  # by itself, since scattered loads would keep the next loop scalar
            totals[lane] = as_float(alias.entry_for(table, as_bits(source[lane])))
        for lane in range(lanes):
            totals[lane] = lowest + alias.choose(as_bits(totals[lane]), as_bits(source[lane]), table.size)
    elif model.source == BINOMIAL:
        binomials.fill(key, first, rule, model.n, model.risks[rule], totals)
    elif model.source == CHI_SQUARE:
        _chi_squares(key, first, rule, model.n, model.risks[rule], totals)
    else:
        for lane in range(lanes):
            totals[lane] = sampled[lane, rule]


@wide
def _compare(rule: int, centre: float, tie: float, work: Array, lanes: int) -> None:
    totals, least, leader, worst = work[_TOTAL], work[_LEAST], work[_LEADER], work[_WORST]
    for lane in range(lanes):
        # Everything is loaded first: a load under a condition can send LLVM to its scalar loop.
        total, so_far, ahead = totals[lane], least[lane], leader[lane]
        wins = total < so_far - tie
        least[lane], leader[lane] = (total if wins else so_far), (rule if wins else ahead)
        _raise_to(worst, lane, abs(total - centre))


@inline
def _entropy_term(share: float, log_risk: float) -> float:
    return share * (log(share) - log_risk) if share > 0.0 else 0.0


@inline
def _raise_to(values: Array, lane: int, value: float) -> None:
    so_far = values[lane]
    values[lane] = value if value > so_far else so_far


@routine
def _rivals(rule: int, model: Model, wanted: int, sampled: Array, work: Array, lanes: int) -> None:
    """The largest statistic over the rules, for each bound that adapts to the rule."""
    totals, squares, n, centre = work[_TOTAL], work[_SQUARES], float(model.n), model.centres[rule]
    budget, inverse = math.log(2.0 * model.risks.size / model.alpha), 1.0 / model.n
    if wanted >> KL & 1:
        largest, risk = work[_RIVALS], model.risks[rule]
        log_risk, log_rest = math.log(max(risk, 0.0)), math.log(max(1.0 - risk, 0.0))
        for lane in range(lanes):
            share, rest = totals[lane] * inverse, (n - totals[lane]) * inverse
            divergence = _entropy_term(share, log_risk) + _entropy_term(rest, log_rest)
            _raise_to(largest, lane, divergence if min(share, rest) > -1e-12 else np.inf)
    if wanted >> BERNSTEIN & 1:
        largest, scale = (work[_RIVALS + 1], 1.0 / (math.sqrt(2.0 * n * model.variances[rule] * budget) + budget / 3.0))
        for lane in range(lanes):
            _raise_to(largest, lane, abs(totals[lane] - centre) * scale)
    if wanted & NEEDS_SQUARES:
        offset = model.squares_offset
        for lane in range(lanes):
            if model.source == CHI_SQUARE:  # the total does not fix the squares: take what its law expects
                squares[lane] = 3.0 * totals[lane] ** 2 / (n + 2.0)
            else:
                squares[lane] = sampled[lane, rule + offset] if model.source == SAMPLED else totals[lane]
    if wanted >> EMPIRICAL_BERNSTEIN & 1 and model.n > 1:
        largest, weight = work[_RIVALS + 2], (budget + math.log(2.0)) * n / (n - 1.0)
        for lane in range(lanes):
            spread = abs(fma(-totals[lane] * inverse, totals[lane], squares[lane]))
            _raise_to(
                largest, lane, abs(totals[lane] - centre) / (math.sqrt(2.0 * spread * weight) + 7.0 / 3.0 * weight)
            )
    if wanted >> RADEMACHER_BOUND & 1:
        largest = work[_RIVALS + 3]
        for lane in range(lanes):
            _raise_to(largest, lane, squares[lane])


@inline
def _choose_within_eta(key: Word, first: int, model: Model, sampled: Array, work: Array, lanes: int) -> None:
    """The riskiest rule within eta of the least. The totals are drawn again, which is cheaper than storing them."""
    for lane in range(lanes):
        work[_CHOSEN_RISK, lane] = -np.inf
    reach = model.n * model.eta * (1.0 + 1e-12) + model.tie
    totals, least, leader, chosen, risks = (
        work[_TOTAL],
        work[_LEAST],
        work[_LEADER],
        work[_CHOSEN],
        work[_CHOSEN_RISK],
    )
    for rule in range(model.risks.size):
        draw_totals(key, first, rule, model, sampled, work, lanes)
        centre = model.centres[rule]
        for lane in range(lanes):
            if (totals[lane] <= least[lane] + reach) & (centre > risks[lane] + model.tie):
                leader[lane], chosen[lane], risks[lane] = rule, totals[lane], centre
    for lane in range(lanes):
        least[lane] = chosen[lane]


@inline
def _outcome(row: int, model: Model, work: Array, lane: int) -> float:
    n, leader = model.n, np.uint32(int32(work[_LEADER, lane]))
    if row in (DEVIATION, FIRST_DEVIATION):
        return (work[_WORST, lane] if row == DEVIATION else work[_FIRST, lane]) / n
    if row == DECOMPOSITION_BOUND:
        return 2.0 * work[_WORST, lane] / n + model.eta
    if row == WINNER:
        return work[_LEADER, lane]
    if row == EXCESS_RISK:
        return model.risks[leader] - model.best_risk
    optimism = (model.centres[leader] - work[_LEAST, lane]) / n
    return optimism if row == OPTIMISM else abs(optimism)


@inline
def _write(row: int, model: Model, wanted: int, work: Array, out: Array, start: int, stop: int) -> None:
    if wanted >> row & 1:
        column = out[row, start:stop]
        for lane in range(stop - start):
            column[lane] = _outcome(row, model, work, lane)


@shared_routine
def simulate_tile(
    key: Word, first: int, model: Model, wanted: int, sampled: Array, work: Array, lanes: int,
    out: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Replicates first, first + 1, ... into out[:, start:stop].

    For a table, sampled[lane] holds the rules' totals, and their sums of squares if those are needed.
    """
    for lane in range(lanes):
        work[_LEAST, lane], work[_WORST, lane] = np.inf, 0.0
    if wanted & RIVALS:
        for rival in range(4):
            for lane in range(lanes):
                work[_RIVALS + rival, lane] = 0.0
    for rule in range(model.risks.size):
        draw_totals(key, first, rule, model, sampled, work, lanes)
        _compare(rule, model.centres[rule], model.tie, work, lanes)
        if rule == 0 and wanted >> FIRST_DEVIATION & 1:
            for lane in range(lanes):
                work[_FIRST, lane] = work[_WORST, lane]
        if wanted & RIVALS:
            _rivals(rule, model, wanted, sampled, work, lanes)
    if model.eta > 0.0 and wanted & _NEEDS_CHOICE:
        _choose_within_eta(key, first, model, sampled, work, lanes)
    # One call a row, so that each loop is compiled for its own outcome.
    _write(DEVIATION, model, wanted, work, out, start, stop)
    _write(EXCESS_RISK, model, wanted, work, out, start, stop)
    _write(OPTIMISM, model, wanted, work, out, start, stop)
    _write(WINNER, model, wanted, work, out, start, stop)
    _write(FIRST_DEVIATION, model, wanted, work, out, start, stop)
    _write(CHOSEN_DEVIATION, model, wanted, work, out, start, stop)
    _write(DECOMPOSITION_BOUND, model, wanted, work, out, start, stop)
    if wanted >> RADEMACHER_BOUND & 1:
        massart = 2.0 * math.sqrt(2.0 * math.log(float(model.risks.size))) / model.n
        concentration = 3.0 * math.sqrt(math.log(4.0 / model.alpha) / (2.0 * model.n))
        for lane in range(lanes):
            work[_RIVALS + 3, lane] = massart * math.sqrt(work[_RIVALS + 3, lane]) + concentration
    for rival in range(4):
        if wanted >> (KL + rival) & 1:
            column = out[KL + rival, start:stop]
            for lane in range(stop - start):
                column[lane] = work[_RIVALS + rival, lane]


@kernel
def simulate(key: Word, first: int, count: int, model: Model, wanted: int, sampled: Array, out: Array, at: int) -> None:
    """Into out[:, at : at + count]. `sampled` is from `resampling`, or empty if there is no table."""
    work = aligned_rows(WORK_ROWS, TILE)
    for start in range(0, count, TILE):
        size = min(count - start, TILE)
        lanes = size if model.source == SAMPLED or size < 4 else whole_vectors(size)
        simulate_tile(
            key, first + start, model, wanted, sampled[start:], work, lanes, out, at + start, at + start + size
        )


@kernel
def independent_totals(key: Word, replicate: int, model: Model) -> Array:
    work, totals = np.empty((WORK_ROWS, 1)), np.empty(model.risks.size)
    for rule in range(totals.size):
        draw_totals(key, replicate, rule, model, np.empty((0, 0)), work, 1)
        totals[rule] = work[_TOTAL, 0]
    return totals
